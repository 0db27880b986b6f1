package async_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
)

func TestPacer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := async.NewPacer(100*time.Millisecond), time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var polls atomic.Int64
		var waiting sync.WaitGroup
		for range 50 {
			waiting.Go(func() {
				for p.Wait(ctx) == nil {
					if polls.Add(1); time.Since(start) >= time.Second {
						p.Passed()
						return
					}
				}
			})
		}
		// Nine polls fail. Then all fifty pass, one straight after another.
		if waiting.Wait(); polls.Load() != 9+50 || time.Since(start) != time.Second {
			t.Errorf("%d polls in %v", polls.Load(), time.Since(start))
		}
	})
}
