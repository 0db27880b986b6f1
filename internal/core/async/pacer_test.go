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
				err := p.Poll(ctx, func() (bool, error) {
					polls.Add(1)
					return time.Since(start) >= time.Second, nil
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		// The first poll of each fails, and nine more. Then all fifty pass, one straight after another.
		if waiting.Wait(); polls.Load() != 50+9+50 || time.Since(start) != time.Second {
			t.Errorf("%d polls in %v", polls.Load(), time.Since(start))
		}
	})
}
