package compare

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// lookEvery is how often those who wait for a turn look at the progress of its holder.
const lookEvery = 100 * time.Millisecond

// Turn lets one comparison run at a time. Those that wait hear of its progress, so that they do not seem to hang.
type Turn struct {
	held     chan struct{}
	progress atomic.Pointer[tier.DiffProgress]
}

// NewTurn returns one that is free.
func NewTurn() *Turn { return &Turn{held: make(chan struct{}, 1)} }

// Take waits for the turn, and meanwhile calls advanced whenever its holder has got further.
func (t *Turn) Take(ctx context.Context, advanced func(tier.DiffProgress)) error {
	for seen := t.progress.Load(); ctx.Err() == nil; {
		select {
		case t.held <- struct{}{}:
			return nil
		case <-ctx.Done():
		case <-time.After(lookEvery):
			if now := t.progress.Load(); now != seen {
				seen = now
				advanced(*now)
			}
		}
	}
	return ctx.Err()
}

// Advance is for the holder.
func (t *Turn) Advance(p tier.DiffProgress) { t.progress.Store(&p) }

// Release ends the turn.
func (t *Turn) Release() { <-t.held }
