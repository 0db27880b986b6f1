package apiserver

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// advanceWithin is how long a quiet cache gets to reach a version. From Kubernetes 1.31, a blocked read makes it ask etcd for progress.
	advanceWithin = 300 * time.Millisecond
	// catchUpPause spaces out the tries of a replica that is short of the target.
	catchUpPause = 100 * time.Millisecond
	// listPatience is how long a replica waits for another's list from etcd before it makes its own.
	listPatience = 2 * time.Second
	// blockedAfter is a little under the 3 s for which a consistent read waits for a stale cache.
	blockedAfter = 2500 * time.Millisecond
	// forever is the CurrentTo of an answer that no later target can change.
	forever versioner.Version = math.MaxInt64
)

// round is what the replicas of one question share about one resource.
type round struct {
	target tier.Target

	mu sync.Mutex
	// stored is of a consistent list that began after the question; listing is open while the first is made.
	stored  wire.ListDigest
	listing chan struct{}
}

// storedDigest returns that of a consistent list, one of at least v if there is such. Usually one replica makes it for all.
func (r *round) storedDigest(ctx context.Context, v versioner.Version, list func(context.Context) (wire.ListDigest, error)) (wire.ListDigest, error) {
	r.mu.Lock()
	others := r.listing
	if others == nil {
		r.listing = make(chan struct{})
		defer close(r.listing)
	}
	r.mu.Unlock()
	if others != nil {
		select {
		case <-others:
		case <-time.After(listPatience):
		case <-ctx.Done():
		}
	}

	r.mu.Lock()
	stored := r.stored
	r.mu.Unlock()
	if stored.Version >= v {
		return stored, nil
	}
	stored, err := list(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil && stored.Version > r.stored.Version {
		r.stored = stored
	}
	return stored, err
}

// observeLatest keeps the replica at the target, which rises as the consistent reads of the others come in.
// find returns an answer, and the version up to which it shows the replica to be current.
func (a *attempt) observeLatest(ctx context.Context, find func(context.Context) (tier.Evidence, versioner.Version, error)) error {
	for {
		e, currentTo, err := find(ctx)
		if err != nil {
			return err
		}
		if currentTo < a.round.target.Version() {
			// In a busy cluster the next try gets there. With an etcd that lacks writes, none does.
			a.behind(nil)
			if !async.Pause(ctx, catchUpPause) {
				return ctx.Err()
			}
			continue
		}
		e.Conditions.CurrentTo = currentTo
		if err := a.conclude(ctx, e); err != nil {
			return err
		}
		if err := a.round.target.AwaitAbove(ctx, currentTo); err != nil {
			return err
		}
	}
}

// join adds this replica's first consistent read to the target. Later ones would keep it rising for ever.
func (a *attempt) join(v versioner.Version) {
	if !a.joined {
		a.joined = true
		a.round.target.Raise(v)
	}
}

// currentForScope waits for the cache to reach the target.
func (a *attempt) currentForScope(ctx context.Context) (tier.Evidence, versioner.Version, error) {
	if !a.joined {
		a.awaiting(cause.NoConsistentRead)
		v, err := a.cursor.Latest(ctx)
		if err != nil {
			return tier.Evidence{}, 0, err
		}
		a.join(v)
	}
	e, currentTo, err := a.catchUp(ctx, a.round.target.Version())
	if err != nil || a.claim.Deleted.UID == "" {
		return e, currentTo, err
	}
	held, err := a.cache.CachedUID(ctx, a.scope, a.claim.Deleted.Name, a.claim.Deleted.UID)
	if err != nil || held.Version == 0 {
		return e, currentTo, err
	}
	// The cache has told us the namespace, so the object can be asked about by name.
	named := *a
	named.scope, named.claim.Name, named.claim.UID, named.claim.Expect = a.scope.Within(held.Namespace), held.Name, held.UID, tier.ExpectDelete
	if about, to, err := named.currentForObject(ctx); err != nil || about.State != tier.StateObserved {
		return about, to, err
	}
	return e, currentTo, nil
}

// advance reports whether the cache reaches v within advanceWithin.
func (a *attempt) advance(ctx context.Context, v versioner.Version) bool {
	ctx, cancel := context.WithTimeout(ctx, advanceWithin)
	defer cancel()
	return a.awaitPosition(ctx, v) == nil
}

// catchUp returns once the cache has reached v, or holds just what etcd held at v or later.
func (a *attempt) catchUp(ctx context.Context, v versioner.Version) (tier.Evidence, versioner.Version, error) {
	if a.advance(ctx, v) {
		return byPosition(), a.cursor.Position(), nil
	}
	// The comparison may take long, and is of no use once the cache has got there.
	compareCtx, cancel := context.WithCancel(ctx)
	arrived := make(chan error, 1)
	go func() {
		defer cancel()
		arrived <- a.cursor.AwaitPosition(compareCtx, v)
	}()
	currentTo, err := a.compare(compareCtx, v)
	cancel()
	if <-arrived == nil {
		return byPosition(), a.cursor.Position(), nil
	}
	e := byPosition()
	e.Cause = cause.QuietCache
	return e, currentTo, err
}

// compare waits until the cache equals a consistent list of v or later, and returns that one's version.
func (a *attempt) compare(ctx context.Context, v versioner.Version) (versioner.Version, error) {
	if err := a.awaitUnpulled(ctx, v); err != nil {
		return 0, err
	}
	reference, err := a.round.storedDigest(ctx, v, a.cache.StoredDigest)
	if err != nil {
		return 0, err
	}
	if reference.Version < v {
		return 0, wire.Behind(cause.EtcdBehind(reference.Version))
	}
	for {
		cached, err := a.cache.CachedDigest(ctx)
		if err != nil || cached.Sum == reference.Sum {
			return reference.Version, err
		}
		if err := a.cursor.AwaitPosition(ctx, cached.Version+1); err != nil {
			return 0, err
		}
		// A cache that is catching up moves with every event.
		async.Pause(ctx, advanceWithin)
	}
}

// awaitUnpulled returns once the cache is known to be below v only because its server cannot pull it forward.
// Nothing else is worth a list from etcd, which would hit a cluster hardest when a cache is stale.
func (a *attempt) awaitUnpulled(ctx context.Context, v versioner.Version) error {
	for {
		start, event := time.Now(), versioner.Version(0)
		if a.watch != nil {
			event = a.watch.Source.PeersEvent()
		}
		stored, err := a.cursor.Latest(ctx)
		if err != nil {
			return err
		}
		// A server that pulls its caches has now either pulled this one, or waited for it in vain.
		if stored >= v && time.Since(start) < blockedAfter {
			if err := a.cache.Confirm(ctx, a.cursor); err != nil {
				return err
			}
			// A peer's event that this cache lacks shows it stale, unless its etcd lacks that too.
			if position := a.cursor.Position(); position < v && (event <= position || event > stored) {
				return nil
			}
			if err := a.cursor.AwaitPosition(ctx, min(event, v)); err != nil {
				return err
			}
		}
		if !async.Pause(ctx, advanceWithin) {
			return ctx.Err()
		}
	}
}

// currentForObject compares one object in the cache with etcd.
func (a *attempt) currentForObject(ctx context.Context) (tier.Evidence, versioner.Version, error) {
	a.awaiting(cause.NoConsistentRead)
	stored, e, err := a.readStored(ctx)
	switch {
	case err != nil || e.State == tier.StateMismatch:
		return e, forever, err
	case stored.Version == 0:
		return a.currentForAbsence(ctx, wire.Metadata{})
	}
	a.join(stored.Version)
	if err := a.awaitPosition(ctx, stored.Version); err != nil {
		return e, 0, err
	}
	cached, position, err := a.cached(ctx)
	if err != nil || cached.Digest() == stored.Digest() {
		e.Basis = tier.ByState
		return e, position, err
	}
	// Either the object has been written again, or the cache is wrong about it.
	again, err := a.cache.Stored(ctx, a.scope, a.claim.Name)
	if err == nil && again.Version == stored.Version && position >= stored.Version {
		return tier.Evidence{State: tier.StateDiverged, Cause: cause.WrongObject}, forever, nil
	}
	return e, position, err
}

// currentForAbsence waits for the cache to lack an object that etcd lacks.
// held is what the cache held before etcd was found to lack it, if that is known.
func (a *attempt) currentForAbsence(ctx context.Context, held wire.Metadata) (e tier.Evidence, _ versioner.Version, _ error) {
	// A cache may lack the object because it has not even seen it made, so it is advanced first.
	v, err := a.cursor.Latest(ctx)
	if err != nil {
		return e, 0, err
	}
	a.join(v)
	a.advance(ctx, v)
	cached, position, err := a.cached(ctx)
	if err != nil {
		return e, 0, err
	}
	switch {
	case cached.Version != 0 && position < v:
		a.behind(cause.StillCached)
		return e, 0, a.cursor.AwaitPosition(ctx, position+1)
	case cached.Version != 0 && cached.Digest() == held.Digest():
		// The delete came before v, and the cache has passed v without it.
		return tier.Evidence{State: tier.StateDiverged, Cause: cause.WrongObject}, forever, nil
	case cached.Version != 0 || position < v:
		// The object may have been made again since etcd was read.
		if stored, err := a.cache.Stored(ctx, a.scope, a.claim.Name); err != nil || stored.Version != 0 {
			return e, 0, err
		}
	}
	if cached.Version != 0 {
		return a.currentForAbsence(ctx, cached)
	}
	return tier.Evidence{State: tier.StateObserved, Basis: tier.ByState, Cause: cause.IsAbsent}, max(position, v), nil
}
