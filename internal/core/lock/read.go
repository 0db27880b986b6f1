package lock

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/hosts"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// TryTimeout bounds one read or write, so that a member which has gone silent costs only a try.
const TryTimeout = 5 * time.Second

// State is the lock as some tiers hold it. Their records differ only after a race or a crash, and each counts.
type State struct {
	// Stored has an entry for each tier that could be read.
	Stored  map[tier.Name]tier.StoredLock
	Records []*Record
	// Unread says why a tier could not be read, and Refused why its record was not understood.
	Unread, Refused error
}

// Read reads the lock from each of the tiers.
func Read(ctx context.Context, tiers []tier.Backend) State {
	ctx, cancel := context.WithTimeout(ctx, TryTimeout)
	defer cancel()
	type reading struct {
		tier.StoredLock
		err error
	}
	s := State{Stored: map[tier.Name]tier.StoredLock{}}
	for i, read := range async.Map(tiers, func(t tier.Backend) (r reading) {
		r.StoredLock, r.err = t.ReadLock(ctx)
		return r
	}) {
		if read.err != nil {
			// A missing right is final, so it must not hide a tier that is worth another try.
			if s.Unread == nil || IsForbidden(s.Unread) {
				s.Unread = read.err
			}
			continue
		}
		name := tiers[i].Name()
		if s.Stored[name] = read.StoredLock; read.Version == 0 {
			continue
		}
		r, err := Parse(read.Record, name)
		if s.Refused = cmp.Or(s.Refused, err); r != nil {
			s.Records = append(s.Records, r)
		}
	}
	return s
}

// IsForbidden reports whether an error of a tier.LockStore is a missing right.
func IsForbidden(err error) bool {
	why, ok := errors.AsType[*cause.Cause](err)
	return ok && why.Reason == cause.Forbidden
}

// HeldAgainst says who holds the lock, unless that is nobody or the host of those names.
func (s State) HeldAgainst(names []string, all []hosts.Member) *cause.Cause {
	for _, r := range s.Records {
		if !r.IsFor(names, all) {
			return r.Held()
		}
	}
	return s.HeldUnseen()
}

// HeldUnseen says so if etcd shows the Lease, and no record that was read accounts for it.
func (s State) HeldUnseen() *cause.Cause {
	_, leaseRead := s.Stored[tier.APIServer]
	inLease := func(r *Record) bool { return r.Voters[tier.APIServer] > 0 }
	if s.Stored[tier.Etcd].LeaseExists && !leaseRead && !slices.ContainsFunc(s.Records, inLease) {
		return cause.LeaseHeld(lease)
	}
	return nil
}
