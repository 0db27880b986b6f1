package replicas

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
)

const (
	// redialAfter is well over the three round trips of a new connection to a server far away.
	redialAfter = time.Second
	mostRedials = 15
)

// hedgeDials repeats a try beside itself for as long as it hangs:
// through a balancer, each dial lands on a replica by chance.
func hedgeDials[T any](ctx context.Context, dial async.Try[T]) (T, error) {
	begun := 0
	value, errs := async.Hedge(ctx, redialAfter, func(overdue bool) []async.Try[T] {
		if !overdue {
			return nil
		}
		more := min(begun+1, mostRedials-begun)
		begun += more
		return slices.Repeat([]async.Try[T]{dial}, more)
	})
	return value, cmp.Or(errs...)
}
