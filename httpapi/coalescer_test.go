package httpapi_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/httpapi"
)

func TestACrowdSharesOneFanOutAndNothingElse(t *testing.T) {
	onFakeClock(t, httpapi.Config{}, func(t *testing.T, s *service, _ *pipes) {
		const filler = 300
		background := later(func() answer { return s.post("/v1/observe?timeout=60s", list(held, filler)) })
		ask := func(ctx context.Context, query string) <-chan answer {
			synctest.Wait()
			defer synctest.Wait()
			return later(func() answer { return s.do(ctx, http.MethodGet, gate+query, nil) })
		}
		fanOuts := func(want int64) {
			t.Helper()
			if synctest.Wait(); s.tier.waiting.Load()-filler != want {
				t.Errorf("%d fan-outs, want %d", s.tier.waiting.Load()-filler, want)
			}
		}

		ctx, hangUp := context.WithCancel(t.Context())
		first := ask(ctx, held+"&timeout=60s")
		brief := ask(t.Context(), held+"&timeout=10s")
		fanOuts(1)
		hangUp()
		<-first
		var patient []<-chan answer
		for range 5 {
			patient = append(patient, ask(t.Context(), held+"&timeout=60s"))
		}
		fanOuts(1)

		// Each keeps its own deadline, whether it leads or follows.
		takes(t, 3*time.Second, func() { s.get(gate+held+"&timeout=3s").want(504, "m2 is behind", `"elapsedSeconds":3`) })
		takes(t, 7*time.Second, func() { (<-brief).want(504) })
		fanOuts(1)

		takes(t, 0, func() { s.get(gate+held+"&stopping=m1").want(400, "needs the version latest") })
		takes(t, 0, func() { s.get(gate+held+"&quorum=majority").want(200, "(2 needed)") })
		patient = append(patient,
			ask(t.Context(), held+"&key=/a"), ask(t.Context(), held+"&expect=any"), ask(t.Context(), "latest"), ask(t.Context(), "latest"))
		fanOuts(5)

		s.tier.release()
		for _, answers := range append(patient, background) {
			(<-answers).want(200)
		}
	})
}
