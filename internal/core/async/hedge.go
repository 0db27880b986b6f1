package async

import (
	"context"
	"sync"
	"time"
)

// A Try is one of several ways to the same answer.
type Try[T any] func(context.Context) (T, error)

// Hedge returns the first success of the tries that next hands out, or their errors once none is running.
// It calls next at the start, each time that the answer is overdue, and after a failure.
func Hedge[T any](ctx context.Context, every time.Duration, next func(overdue bool) []Try[T]) (none T, errs []error) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	type outcome struct {
		value T
		err   error
	}
	outcomes, over := make(chan outcome), make(chan struct{})
	defer close(over)
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for begun, overdue := 0, true; ; {
		for _, try := range next(overdue) {
			begun++
			running.Go(func() {
				value, err := try(ctx)
				select {
				case outcomes <- outcome{value, err}:
				case <-over:
				}
			})
		}
		if len(errs) == begun {
			return none, errs
		}
		select {
		case <-ticker.C:
			overdue = true
		case o := <-outcomes:
			if o.err == nil {
				return o.value, nil
			}
			errs, overdue = append(errs, o.err), false
		}
	}
}
