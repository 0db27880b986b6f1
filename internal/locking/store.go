package locking

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/lock"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// read returns the lock and the members, once every tier has shown both.
func (l *Locker) read(ctx context.Context, deadline time.Time) (lock.State, cluster, error) {
	ctx, cancel := context.WithDeadline(ctx, later(deadline, shortestQuestion))
	defer cancel()
	for {
		state, now := lock.Read(ctx, l.Tiers), l.look(ctx)
		var why error = now.unknown()
		switch {
		case state.Refused != nil:
			return state, now, state.Refused
		case state.Unread != nil:
			why = state.Unread
		case now.unknown() == nil:
			return state, now, nil
		}
		if lock.IsForbidden(why) || !async.Pause(ctx, pollEvery) {
			return state, now, cause.LockNotRead(cause.Of(why))
		}
	}
}

// lacksTier refuses a record that is also kept in a tier which is off: we could not check that, nor clear it.
func (l *Locker) lacksTier(state lock.State) error {
	for _, r := range state.Records {
		for name := range r.Voters {
			if !l.has(name) {
				return tier.Invalidf("tier", "%s was locked with the %s tier on: give the same connection flags", r.Holder(), name)
			}
		}
	}
	return nil
}

// later returns the deadline, or the end of a least time if that is later.
func later(deadline time.Time, least time.Duration) time.Time {
	return time.Now().Add(max(time.Until(deadline), least))
}

// errNotOurs says that a tier holds a record which we may not replace, or none where ours should be.
var errNotOurs = errors.New("the lock is not ours")

// write has a tier hold a record, or with nil none. It tries until ctx ends, and reads first each time, since a
// write without an answer may have been made.
func write(ctx context.Context, t tier.Backend, record []byte, replaceable func(stored []byte) bool) error {
	try := func() (final bool, _ error) {
		ctx, cancel := context.WithTimeout(ctx, lock.TryTimeout)
		defer cancel()
		switch stored, err := t.ReadLock(ctx); {
		case err != nil:
			return false, err
		case bytes.Equal(stored.Record, record):
			return true, nil
		case !replaceable(stored.Record):
			return true, errNotOurs
		default:
			swapped, err := t.SwapLock(ctx, stored.Version, record)
			if err == nil && !swapped {
				err = cause.New("it changed as we wrote") // Only the next read tells whose it is.
			}
			return false, err
		}
	}
	for {
		if final, err := try(); final || err == nil || lock.IsForbidden(err) || !async.Pause(ctx, pollEvery) {
			return err
		}
	}
}

// takenBy picks the stored records of those takers.
func takenBy(records ...*lock.Record) func(stored []byte) bool {
	return func(stored []byte) bool {
		r, _ := lock.Parse(stored, "") // One that is not understood is nobody's.
		return r != nil && slices.ContainsFunc(records, func(own *lock.Record) bool { return own.Taker == r.Taker })
	}
}

// unchanged picks those very records, and so none that has been renewed since.
func unchanged(state lock.State) func(stored []byte) bool {
	return func(stored []byte) bool {
		for _, read := range state.Stored {
			if bytes.Equal(read.Record, stored) {
				return takenBy(state.Records...)(stored)
			}
		}
		return false
	}
}
