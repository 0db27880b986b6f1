package etcd

import (
	"context"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/lock"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/membership"
	"github.com/rvobserver/rvobserver/versioner"
)

// ReadLock is part of tier.LockStore. It looks for the Lease too, which is all that a caller without this tier writes.
func (t *Tier) ReadLock(ctx context.Context) (key tier.StoredLock, err error) {
	if key, err = t.stores[""].readLock(ctx, tier.LockKey); err != nil {
		return key, err
	}
	s := t.storeOf(tier.Claim{Resolved: leases})
	lease, err := s.readLock(ctx, resource.StorageKey(s.storagePrefix, leases, tier.LockNamespace, tier.LockLease))
	if key.LeaseExists = lease.Version != 0; key.Version != 0 && lock.IsForbidden(err) {
		err = nil // The key says enough.
	}
	return key, err
}

func (s *store) readLock(ctx context.Context, key string) (tier.StoredLock, error) {
	voter, err := s.currentSession(ctx, key)
	if err != nil {
		return tier.StoredLock{}, err
	}
	return voter.Source.ReadLock(ctx, key)
}

// SwapLock is part of tier.LockStore.
func (t *Tier) SwapLock(ctx context.Context, old versioner.Version, record []byte) (bool, error) {
	voter, err := t.stores[""].currentSession(ctx, tier.LockKey)
	if err != nil {
		return false, err
	}
	return voter.Source.SwapLock(ctx, old, record)
}

// Processes is part of tier.Backend.
func (t *Tier) Processes(ctx context.Context) tier.Processes {
	roster := t.stores[""].Roster()
	all := async.Map(roster.Listed, func(m *membership.Member) tier.Process {
		s, why := m.Session()
		if s == nil {
			return tier.Process{Identity: m.Identity, Untried: why.State == tier.StatePending}
		}
		return tier.Process{Identity: m.Identity, Up: true, Started: s.Source.Started(ctx)}
	})
	return tier.Processes{All: all, Registered: true, Unknown: roster.Unknown}
}
