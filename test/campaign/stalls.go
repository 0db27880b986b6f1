package main

import (
	"context"
	"errors"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/link"
)

// A tick of stallTick that overruns by more than stallAfter is a stall. A gate
// that takes longer than hung is stuck rather than short of CPU, so that is no stall.
const stallTick, stallAfter, hung = 20 * time.Millisecond, 30 * time.Millisecond, 3 * time.Second

// watchForStalls records when this process or the gate got no CPU. Each tick is a
// sleep and a request for /livez, which does no work and waits on no member.
func (l *workload) watchForStalls(ctx context.Context, livez string) {
	for {
		due := l.rec.now() + stallTick
		if link.Sleep(ctx, stallTick) != nil {
			return
		}
		probe, cancel := context.WithTimeout(ctx, hung)
		_, _, err := get(probe, l.client, livez)
		cancel()
		if l.rec.now() > due+stallAfter && !errors.Is(err, context.DeadlineExceeded) {
			note(l.rec, &l.rec.history.Stalls, l.rec.since(due))
		}
	}
}
