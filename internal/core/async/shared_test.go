package async

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestSharedGivesNoEarlierRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Shared[string, int]
		reads := 0
		read := func(context.Context) (int, error) {
			reads++
			time.Sleep(time.Second)
			return reads, nil
		}
		var callers sync.WaitGroup
		for i := range 10 {
			callers.Go(func() {
				if got, _ := s.Do(t.Context(), t.Context(), "key", read); got != min(i+1, 2) {
					t.Errorf("caller %d got read %d", i, got)
				}
			})
			synctest.Wait()
		}
		callers.Wait()
		if synctest.Wait(); reads != 2 || len(s.next) > 0 {
			t.Errorf("%d reads, and %d keys are left", reads, len(s.next))
		}
	})
}

func TestSharedOutlivesItsFirstCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Shared[string, bool]
		read := func(ctx context.Context) (bool, error) {
			time.Sleep(time.Second)
			return ctx.Err() == nil, ctx.Err()
		}
		impatient, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		for _, ctx := range []context.Context{t.Context(), impatient} {
			go func() { _, _ = s.Do(ctx, t.Context(), "key", read) }()
			synctest.Wait()
		}
		if ok, err := s.Do(t.Context(), t.Context(), "key", read); !ok {
			t.Error(err)
		}
	})
}
