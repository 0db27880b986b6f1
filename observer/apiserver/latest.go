package apiserver

import (
	"context"
	"math"
	"time"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// pullTakes is how long a probe is given to pull a quiet cache forward, where it can.
	pullTakes = 300 * time.Millisecond
	// anyLevel is the level of an answer that no later target can change.
	anyLevel versioner.Version = math.MaxInt64

	noConsistentRead = "it has not finished a consistent read"
)

// leveller finds an answer, and the level: the version up to which the replica is shown to be current.
type leveller func(context.Context) (observer.Evidence, versioner.Version, error)

// pursue keeps the replica at the target, which rises as the consistent reads of the others come in.
func (a *asking) pursue(ctx context.Context, find leveller) error {
	for {
		e, level, err := find(ctx)
		if err != nil {
			return err
		}
		if level < a.goal.target() {
			// In a busy cluster the next round gets there. With an etcd that lacks writes, none does.
			if a.behind(""); !feed.Pause(ctx, retryEvery) {
				return ctx.Err()
			}
			continue
		}
		e.Recheck = func(e observer.Evidence) observer.Evidence {
			if e.Target = a.goal.target(); level < e.Target {
				return observer.Evidence{State: observer.StateBehind, Target: e.Target}
			}
			return e
		}
		if err := a.conclude(ctx, e); err != nil {
			return err
		}
		if err := a.goal.awaitAbove(ctx, level); err != nil {
			return err
		}
	}
}

// aim adds this replica's first consistent read to the goal. Later ones would keep it rising for ever.
func (a *asking) aim(v versioner.Version) {
	if !a.aimed {
		a.aimed = true
		a.goal.raise(v)
	}
}

func (a *asking) levelOfLatest(ctx context.Context) (observer.Evidence, versioner.Version, error) {
	if !a.aimed {
		a.awaiting(noConsistentRead)
		v, err := a.session.Latest(ctx)
		if err != nil {
			return observer.Evidence{}, 0, err
		}
		a.aim(v)
	}
	return a.catchUp(ctx, a.goal.target())
}

func (a *asking) reached(ctx context.Context) error {
	if a.session.Position() >= a.claim.Version {
		return a.concludeFromWatch(ctx, byPosition())
	}
	e, _, err := a.catchUp(ctx, a.claim.Version)
	if err != nil {
		return err
	}
	return a.conclude(ctx, e)
}

// pull reports whether the cache reaches v in the time that it takes to pull it there.
func (a *asking) pull(ctx context.Context, v versioner.Version) bool {
	ctx, cancel := context.WithTimeout(ctx, pullTakes)
	defer cancel()
	return a.awaitPosition(ctx, v) == nil
}

// catchUp returns once the cache has reached v, or holds just what etcd held at v or later.
func (a *asking) catchUp(ctx context.Context, v versioner.Version) (observer.Evidence, versioner.Version, error) {
	if a.pull(ctx, v) {
		return byPosition(), a.session.Position(), nil
	}
	// The comparison may take long, and is of no use once the cache has got there.
	compareCtx, cancel := context.WithCancel(ctx)
	arrived := make(chan error, 1)
	go func() {
		defer cancel()
		arrived <- a.session.AwaitPosition(compareCtx, v)
	}()
	level, err := a.compare(compareCtx, v)
	cancel()
	if <-arrived == nil {
		return byPosition(), a.session.Position(), nil
	}
	e := byPosition()
	e.Message = "its cache rests at an older version, and holds the same objects as etcd"
	return e, level, err
}

// compare waits until the cache equals a consistent census of v or later, and returns that one's version.
func (a *asking) compare(ctx context.Context, v versioner.Version) (versioner.Version, error) {
	// No list is worth making while v lies in the future.
	for stored := a.goal.target(); stored < v; {
		var err error
		if stored, err = a.session.Latest(ctx); err != nil {
			return 0, err
		}
		if stored < v && !feed.Pause(ctx, pullTakes) {
			return 0, ctx.Err()
		}
	}
	reference, err := a.goal.census(ctx, v, a.src.storedCensus.Do)
	if err != nil {
		return 0, err
	}
	if reference.version < v {
		return 0, &feed.Break{State: observer.StateBehind, Message: "its etcd is at " + reference.version.String()}
	}
	for {
		cached, err := a.src.cachedCensus.Do(ctx)
		if err != nil || cached.sum == reference.sum {
			return reference.version, err
		}
		if err := a.session.AwaitPosition(ctx, cached.version+1); err != nil {
			return 0, err
		}
		// A cache that is catching up moves with every event.
		feed.Pause(ctx, pullTakes)
	}
}

// levelOfObject holds the cache to one object as etcd has it now.
func (a *asking) levelOfObject(ctx context.Context) (e observer.Evidence, _ versioner.Version, _ error) {
	a.awaiting(noConsistentRead)
	stored, err := a.src.stored(ctx, a.scope, a.claim.Name)
	if err != nil {
		return e, 0, err
	}
	if stored.Version == 0 {
		return a.levelOfAbsence(ctx)
	}
	if why := objection(stored, a.claim); why != "" {
		return observer.Evidence{State: observer.StateMismatch, Message: why}, anyLevel, nil
	}
	a.aim(stored.Version)
	if err := a.awaitPosition(ctx, stored.Version); err != nil {
		return e, 0, err
	}
	cached, position, err := a.src.cached(ctx, a.scope, a.claim.Name)
	if err != nil || cached.digest() == stored.digest() {
		return observer.Evidence{State: observer.StateObserved, Basis: observer.ByState}, position, err
	}
	// Either the object has been written again, or the cache is wrong about it.
	again, err := a.src.stored(ctx, a.scope, a.claim.Name)
	if err == nil && again.Version == stored.Version && position >= stored.Version {
		return observer.Evidence{State: observer.StateDiverged, Message: "its cache holds something else for that object than its etcd: restart this replica"}, anyLevel, nil
	}
	return byPosition(), position, err
}

// objection says why the object that etcd holds is not what a claim of latest expects.
func objection(stored metadata, c observer.Claim) string {
	same := c.UID == "" || c.UID == stored.UID
	switch {
	case c.Expect != observer.ExpectDelete && !same:
		return "the object with that name has another uid"
	case c.Expect != observer.ExpectDelete || !same:
		return ""
	case !stored.Deleted.IsZero():
		return "the object is still there, waiting for its finalizers or grace period; ask again once it is gone"
	}
	return "the object still exists"
}

// levelOfAbsence waits for the cache to lack an object that etcd lacks.
func (a *asking) levelOfAbsence(ctx context.Context) (e observer.Evidence, _ versioner.Version, _ error) {
	// A cache may lack the object because it has not even seen it made, so it is pulled forward first.
	v, err := a.session.Latest(ctx)
	if err != nil {
		return e, 0, err
	}
	a.aim(v)
	a.pull(ctx, v)
	cached, position, err := a.src.cached(ctx, a.scope, a.claim.Name)
	if err != nil {
		return e, 0, err
	}
	if cached.Version != 0 {
		a.behind("its cache still holds the object")
		if position < v {
			err = a.session.AwaitPosition(ctx, position+1)
		}
		return e, 0, err
	}
	if position < v {
		// The absence stands for v only if etcd still lacks the object.
		if stored, err := a.src.stored(ctx, a.scope, a.claim.Name); err != nil || stored.Version != 0 {
			return e, 0, err
		}
	}
	return observer.Evidence{State: observer.StateObserved, Basis: observer.ByState}, max(position, v), nil
}
