package replicas

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
)

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestDialsAreRepeatedOnlyWhileOneHangs(t *testing.T) {
	refused := errors.New("refused")
	for name, test := range map[string]struct {
		first, later func(context.Context) error
		dials        int64
		took         time.Duration
		err          error
	}{
		"a refusal is final":    {func(context.Context) error { return refused }, hang, 1, 0, refused},
		"a later one passes":    {hang, func(context.Context) error { return nil }, 3, redialAfter, nil},
		"they are not unending": {hang, hang, mostRedials, time.Minute, context.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				var dials atomic.Int64
				start := time.Now()
				_, err := hedgeDials(ctx, func(ctx context.Context) (struct{}, error) {
					if dials.Add(1) == 1 {
						return struct{}{}, test.first(ctx)
					}
					return struct{}{}, test.later(ctx)
				})
				if !errors.Is(err, test.err) || dials.Load() != test.dials || time.Since(start) != test.took {
					t.Errorf("got %v after %d dials and %v", err, dials.Load(), time.Since(start))
				}
			})
		})
	}
}

func TestATimeoutAfterQueueingBlamesNoReplica(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		slots, first := make(Slots, 1), make(chan error)
		go func() { first <- slots.do(ctx, func() error { return hang(ctx) }) }()
		synctest.Wait()
		if err := slots.do(ctx, func() error { return hang(ctx) }); !errors.Is(err, cause.StillQueued) {
			t.Errorf("the request that waited got %v", err)
		}
		if err := <-first; !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the request that had the slot got %v", err)
		}
	})
}
