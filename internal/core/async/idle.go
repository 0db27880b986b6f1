package async

import (
	"context"
	"time"
)

type idleKey struct{}

// WithIdleTimeout returns a context that ends d after since, or d after the last call of Advance.
func WithIdleTimeout(parent context.Context, since time.Time, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	timer := time.AfterFunc(time.Until(since.Add(d)), cancel)
	advance := func() {
		timer.Reset(d)
		Advance(parent)
	}
	return context.WithValue(ctx, idleKey{}, advance), func() { timer.Stop(); cancel() }
}

// Advance restarts every idle timeout that ctx is under, so that a caller's watchdog gives the same time.
func Advance(ctx context.Context) {
	if advance, ok := ctx.Value(idleKey{}).(func()); ok && ctx.Err() == nil {
		advance()
	}
}
