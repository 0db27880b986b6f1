package replicas

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// redialAfter is well over the three round trips of a new connection to a server far away.
	redialAfter = time.Second
	mostRedials = 15
)

// A try is one of several ways to the same answer.
type try[T any] func(context.Context) (T, error)

// hedge returns the first success of the tries that next hands out, or their errors once none is running.
// It calls next at the start, each time that the answer is overdue, and after a failure.
func hedge[T any](ctx context.Context, every time.Duration, next func(overdue bool) []try[T]) (none T, errs []error) {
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

// hedgeDials repeats a try beside itself for as long as it hangs:
// through a balancer, each dial lands on a replica by chance.
func hedgeDials[T any](ctx context.Context, dial try[T]) (T, error) {
	begun := 0
	value, errs := hedge(ctx, redialAfter, func(overdue bool) []try[T] {
		if !overdue {
			return nil
		}
		more := min(begun+1, mostRedials-begun)
		begun += more
		return slices.Repeat([]try[T]{dial}, more)
	})
	return value, cmp.Or(errs...)
}
