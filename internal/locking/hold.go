package locking

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/lock"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

const (
	renewEvery = 3 * time.Second
	// abandonedAfter allows for a renewal that is late by two tries.
	abandonedAfter = renewEvery + 2*lock.TryTimeout + 2*time.Second
	// tidyTimeout is the least time for a write that must be made even after an interrupt or the deadline.
	tidyTimeout = 15 * time.Second
)

// Hold is a lock that has been taken. Its record is renewed until Finish or GiveBack.
type Hold struct {
	*Locker
	Record lock.Record
	// before is what it has replaced. refused names a tier that has refused the record.
	before  lock.State
	refused tier.Name

	stopRenewing context.CancelFunc
	renewing     sync.WaitGroup
}

// startRenewing renews each tier by itself, since the command may take one of them down.
func (h *Hold) startRenewing(ctx context.Context) {
	ctx, h.stopRenewing = context.WithCancel(context.WithoutCancel(ctx))
	for _, t := range h.Tiers {
		r := h.Record
		h.renewing.Go(func() {
			for async.Pause(ctx, renewEvery) {
				r.Renewed = time.Now().UTC().Round(time.Millisecond)
				if errors.Is(write(ctx, t, r.Encode(), takenBy(&r)), errNotOurs) {
					h.Say(cause.LockLost(string(t.Name())))
					return
				}
			}
		})
	}
}

// replace ends the renewals, and has each tier that still has our record hold another.
func (h *Hold) replace(ctx context.Context, deadline time.Time, recordFor func(tier.Name) []byte) error {
	if h.stopRenewing != nil {
		h.stopRenewing()
	}
	h.renewing.Wait()
	tidying, cancel := context.WithDeadline(context.WithoutCancel(ctx), later(deadline, tidyTimeout))
	defer cancel()
	defer context.AfterFunc(ctx, func() { async.Pause(tidying, tidyTimeout); cancel() })()
	// A tier that is down must not use up the other's time.
	return cmp.Or(async.Map(h.Tiers, func(t tier.Backend) error {
		if t.Name() == h.refused {
			return nil
		}
		if err := write(tidying, t, recordFor(t.Name()), takenBy(&h.Record)); !errors.Is(err, errNotOurs) {
			return err
		}
		return nil
	})...)
}

// GiveBack leaves the lock as it was before, for a command that never ran.
func (h *Hold) GiveBack(ctx context.Context) error { return h.giveBack(ctx, time.Now()) }

func (h *Hold) giveBack(ctx context.Context, deadline time.Time) error {
	if err := h.replace(ctx, deadline, func(name tier.Name) []byte { return h.before.Stored[name].Record }); err != nil {
		return cause.LockMayBeLeft(h.host(), cause.Of(err))
	}
	return nil
}

// Finish keeps the lock, and records that its command no longer runs.
// If that cannot be written, the next taker finds it out by the lack of renewals.
func (h *Hold) Finish(ctx context.Context) {
	finished := h.Record
	finished.Renewed = time.Time{}
	_ = h.replace(ctx, time.Now(), func(tier.Name) []byte { return finished.Encode() })
}
