package main

import (
	"context"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/link"
)

// A tick of stallTick that overruns by more than stallAfter is a stall.
const stallTick, stallAfter = 20 * time.Millisecond, 30 * time.Millisecond

// watchForStalls records when this process got no CPU. It does not ask the gate, whose own slowness is no excuse.
func (l *workload) watchForStalls(ctx context.Context) {
	for {
		due := l.rec.now() + stallTick
		if link.Sleep(ctx, stallTick) != nil {
			return
		}
		if l.rec.now() > due+stallAfter {
			note(l.rec, &l.rec.history.Stalls, l.rec.since(due))
		}
	}
}
