package apiserver

import (
	"context"
	"math"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// catchUpPause spaces out the tries of a replica that is short of the target.
	catchUpPause = 100 * time.Millisecond
	// forever is the CurrentTo of an answer that no later target can change.
	forever versioner.Version = math.MaxInt64
)

// observeLatest keeps the replica at the target, which rises as the consistent reads of the others come in.
// Both of its proofs return an answer, and the version up to which that shows the replica to be current.
func (a *attempt) observeLatest(ctx context.Context) error {
	find := a.currentForScope
	if a.claim.Name != "" {
		find = a.currentForObject
	}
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
		if a.route != nil {
			currentTo = min(currentTo, a.round.target.Version()) // A sample is held to no more than that.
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
	named.scope = a.scope.Within(held.Namespace)
	named.claim.Name, named.claim.UID, named.claim.Expect = held.Name, held.UID, tier.ExpectDelete
	if about, to, err := named.currentForObject(ctx); err != nil || about.State != tier.StateObserved {
		return about, to, err
	}
	return e, currentTo, nil
}
