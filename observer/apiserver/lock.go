package apiserver

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

// ReadLock is part of tier.LockStore.
func (t *Tier) ReadLock(ctx context.Context) (tier.StoredLock, error) {
	lock, err := replicas.AskAny(ctx, t.replicas, (*wire.Conn).ReadLock)
	return lock, explained(err)
}

// SwapLock is part of tier.LockStore. Where two replicas are asked, one may report the other's write as a lost race.
func (t *Tier) SwapLock(ctx context.Context, old versioner.Version, record []byte) (bool, error) {
	swapped, err := replicas.AskAny(ctx, t.replicas, func(c *wire.Conn, ctx context.Context) (bool, error) {
		return c.SwapLock(ctx, old, record)
	})
	return swapped, explained(err)
}

// explained gives the cause of the failure that says most.
func explained(err error) error {
	if failure, ok := errors.AsType[replicas.Failure](err); ok {
		return wire.Explain(failure.Err).Cause
	}
	return err
}

// Processes is part of tier.Backend.
func (t *Tier) Processes(context.Context) tier.Processes {
	view := t.replicas.View()
	now := tier.Processes{Gone: view.Gone, Registered: view.ByNodes, Unknown: cmp.Or(view.Unknown, view.Uncounted)}
	for _, r := range view.Replicas {
		p := tier.Process{Identity: r.Identity(), Up: r.Tried && r.Fault == nil, Untried: !r.Tried}
		if p.Up && r.Process.Started != 0 {
			p.Started = time.UnixMilli(r.Process.Started)
		}
		now.All = append(now.All, p)
	}
	for _, a := range slices.Concat(view.Absent, view.Stopped) {
		now.All = append(now.All, tier.Process{Identity: a.Identity})
	}
	return now
}
