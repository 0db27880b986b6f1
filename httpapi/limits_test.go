package httpapi_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/rvobserver/rvobserver/httpapi"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

const mebibyte = 1 << 20

func list(version string, n int) string {
	return "[" + strings.Repeat(version+",", n-1) + version + "]"
}

func padded(body string, size int) string { return body + strings.Repeat(" ", size-len(body)) }

func TestSizeLimits(t *testing.T) {
	s := start(t, httpapi.Config{})
	s.post("/v1/observe", list("42", 1000)).want(200, "1000 of 1000")
	s.post("/v1/observe", list("42", 1001)).want(413, "1000 items")
	s.post("/v1/observe", padded("[42]", 4*mebibyte)).want(200)
	over := padded("[42]", 4*mebibyte+1)
	s.post("/v1/observe", over, "Expect: 100-continue").want(413, "4 MiB")
	unknownLength := io.MultiReader(strings.NewReader(over))
	s.do(t.Context(), http.MethodPost, "/v1/observe", unknownLength).want(413, "4 MiB")
	s.get(gate+"42", "Padding: "+strings.Repeat("x", 48<<10)).want(431)
}

func TestTheWaitingRoomCountsItemsAndBulk(t *testing.T) {
	s := start(t, httpapi.Config{MaxWaiting: 10})
	const patient = "/v1/observe?timeout=60s"
	s.post(patient, list("42", 11)).want(413, "--max-waiting")
	s.post(patient, padded("[42]", mebibyte)).want(413, "--max-waiting")
	s.post(patient+"&key="+strings.Repeat("k", 25<<10), list("42", 10)).want(413, "--max-waiting")

	nine := later(func() answer { return s.post(patient, list(held, 9)) })
	s.awaitWaiting(9)
	s.post(patient, list("42", 2)).want(429, "10 (--max-waiting)")
	one := later(func() answer { return s.get(patient + "&resourceVersion=" + held) })
	s.awaitWaiting(10)
	s.get(gate+held).want(429, "10 (--max-waiting)")
	s.get(gate + "42").want(200)
	for _, path := range []string{"/readyz", "/metrics", "/v1/status"} {
		s.get(path).want(200)
	}

	s.tier.release()
	(<-nine).want(200)
	(<-one).want(200)
	sandboxtest.Eventually(t, func() error { return s.post(patient, list("42", 10)).is(200) })
}

const alice, bob = "Authorization: Bearer a", "Authorization: Bearer b"

func twoUsers(t *testing.T, cfg httpapi.Config) httpapi.Config {
	cfg.Auth.TokenFile = filepath.Join(t.TempDir(), "tokens.csv")
	sandboxtest.Must(t, os.WriteFile(cfg.Auth.TokenFile, []byte("a,alice,1\nb,bob,2\n"), 0o600))
	return cfg
}

func TestACallerGetsItsShareOfTheWaitingRoom(t *testing.T) {
	onFakeClock(t, twoUsers(t, httpapi.Config{MaxWaiting: 10}), func(t *testing.T, s *service, _ *pipes) {
		ask := func(user string, items int) <-chan answer {
			defer synctest.Wait()
			return later(func() answer { return s.post("/v1/observe?timeout=60s", list(held, items), user) })
		}
		oldest, older, newest := ask(alice, 4), ask(alice, 3), ask(alice, 3)
		s.get(gate+"42", bob).want(200)
		if synctest.Wait(); len(newest) > 0 {
			t.Error("a yes from memory evicted a question")
		}
		first := ask(bob, 3)
		(<-newest).want(429, "has its share")
		second := ask(bob, 2)
		(<-older).want(429, "has its share")
		(<-ask(bob, 2)).want(429, "has its share")
		s.tier.release()
		for _, waited := range []<-chan answer{oldest, first, second} {
			(<-waited).want(200)
		}
		if failures := s.monitor.failures(); len(failures) > 0 {
			t.Errorf("the cluster is blamed: %v", failures)
		}
	})
}

func TestStalledUploadsGiveWayToAnotherCaller(t *testing.T) {
	for _, tc := range []struct{ uploads, size int }{{8, 4 * mebibyte}, {300, 10}} {
		onFakeClock(t, twoUsers(t, httpapi.Config{MaxWaiting: 300}), func(t *testing.T, s *service, p *pipes) {
			var newest net.Conn
			for range tc.uploads {
				head := fmt.Sprintf("POST /v1/observe HTTP/1.1\r\nHost: localhost\r\n%s\r\nContent-Length: %d\r\n\r\n", alice, tc.size)
				newest = p.send(t, head+padded("[42]", tc.size-1))
				defer newest.Close()
				synctest.Wait()
			}
			takes(t, 0, func() {
				s.post("/v1/observe", padded("[42]", mebibyte), bob).want(200)
				if got, _ := io.ReadAll(newest); !strings.HasPrefix(string(got), "HTTP/1.1 429") {
					t.Errorf("the newest of %d uploads got %q", tc.uploads, got)
				}
			})
		})
	}
}

func TestStalledUploadsStarveOnlyLargeBodies(t *testing.T) {
	onFakeClock(t, httpapi.Config{}, func(t *testing.T, s *service, p *pipes) {
		var uploads []net.Conn
		for range 8 {
			head := fmt.Sprintf("POST /v1/observe HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", 4*mebibyte)
			upload := p.send(t, head+padded("[42]", 4*mebibyte-1))
			defer upload.Close()
			uploads = append(uploads, upload)
		}
		// The server must have counted every byte. Otherwise the next body may take the room of an
		// upload, which is then refused in its place.
		synctest.Wait()
		s.post("/v1/observe", padded("[42]", 200<<10)).want(429, "32 MiB")
		s.get(gate + "42").want(200)
		s.post("/v1/observe", "[42]").want(200)

		for _, upload := range uploads {
			upload.Close()
		}
		synctest.Wait()
		s.post("/v1/observe", padded("[42]", 4*mebibyte)).want(200)
	})
}
