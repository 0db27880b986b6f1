package observer

import (
	"context"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// storeCheck holds the replicas of one question to using one store, which is also that of the etcd tier.
type storeCheck struct {
	*Observer
	// since is how old a comparison may be.
	since time.Time
	// etcd is the part that the etcd tier has in it.
	etcd role
}

// role is how much a verdict depends on a party.
type role int

const (
	ignored  role = iota
	compared      // nobody waits for it, since it has no yes to give so far
	heard         // it gets one try, since it may be down
	needed
)

func roleOf(state State) role {
	switch state {
	case StateObserved, StateEqual, StateMismatch, StateExpired:
		return needed
	case StateStopping:
		return heard
	case StateUnreachable, StateDenied, StateDuplicate:
		return ignored
	}
	return compared
}

func (f fanout) storeCheck() storeCheck {
	s := storeCheck{Observer: f.Observer}
	if f.q.strict() {
		s.since = f.start
	} else if f.q.Latest {
		s.since = f.start.Add(-storesLast)
	}
	if indexOf(f.tiers, Etcd) >= 0 {
		s.etcd = needed
	} else if f.etcd != nil && f.q.WaitAll {
		s.etcd = heard // The status asks each tier by itself.
	}
	return s
}

// applyTo is apply for whichever of the tiers has the replicas. It leaves the members that it was given as they are.
func (s storeCheck) applyTo(states []tierState) (wanted []pair) {
	i := slices.IndexFunc(states, func(b tierState) bool { return b.tier == APIServer })
	if i < 0 {
		return nil
	}
	answers := func(n memberState) bool { return roleOf(n.Evidence.State) == needed }
	if etcd := states[len(states)-1-i]; etcd.tier == Etcd && !slices.ContainsFunc(etcd.members, answers) {
		s.etcd = compared // The replicas are not to blame for its silence.
	}
	states[i].members = slices.Clone(states[i].members)
	return s.apply(&states[i])
}

// apply holds back the answer of each replica that has yet to be compared, and marks those that use another store.
// It returns the pairs to compare.
func (s storeCheck) apply(b *tierState) (wanted []pair) {
	roles := make([]role, len(b.members))
	for i := range b.members {
		roles[i] = roleOf(b.members[i].Evidence.State)
	}
	for i := range b.members {
		n := &b.members[i]
		// Each is held against the others, and in its own place against the etcd tier.
		for j, otherRole := range roles {
			other, untested := partyOf(b.members[j].Identity), cause.StoresUntested
			if j == i {
				other, otherRole, untested = party{isEtcd: true}, s.etcd, cause.TiersUntested
			}
			if roles[i] == ignored || roles[i] == heard || otherRole == ignored {
				continue
			}
			p, e := pairOf(partyOf(n.Identity), other), &n.Evidence
			last := s.stores.result(p, s.since)
			// A try that this replica failed itself was not the other's one try.
			wasted := otherRole == heard && roles[i] == needed && slices.Contains(last.silent, partyOf(n.Identity))
			outcome, retried := last.outcome, otherRole == needed || wasted
			awaited := outcome == storesUnheard && otherRole >= heard || outcome == storesFailed && retried
			if awaited || outcome == storesUnheard {
				wanted = append(wanted, p)
			}
			switch {
			case outcome == storesDiffer && j == i:
				e.Mark(StateDiverged, cause.NotOfEndpoints)
			case outcome == storesDiffer && otherRole == heard && s.etcd == needed:
				// The other is to be stopped, and the etcd tier tells which of the two is wrong.
			case outcome == storesDiffer && e.Cause != cause.NotOfEndpoints:
				e.Mark(StateDiverged, cause.OtherStore(b.members[j].Name))
			case outcome == storesUntested && !slices.Contains(b.roster.Narrowed, untested):
				b.roster.Narrowed = append(slices.Clip(b.roster.Narrowed), untested)
			case awaited && roleOf(e.State) == needed:
				e.Mark(tier.StateBehind, cause.StoreUnconfirmed)
			}
		}
	}
	return wanted
}

// compare brings the record of a pair up to date. After a failure it pauses, so that it can be called in a loop.
func (s storeCheck) compare(ctx context.Context, p pair) {
	timeout := storeTimeout
	if s.stores.result(p, s.since).outcome == storesFailed {
		timeout = storeRetryTimeout
		async.Pause(ctx, storeRetryPause)
	}
	if s.stores.result(p, s.since).outcome > storesFailed {
		return
	}
	s.stores.update(ctx, p, func() storeResult {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return s.compareStores(ctx, p)
	})
}

// compareStoresOf starts the comparisons that are wanted and not under way. The end of each leads to another count.
func (c *collector) compareStoresOf(ctx context.Context, wanted []pair) {
	for _, p := range wanted {
		if _, started := c.comparing.LoadOrStore(p, true); !started {
			c.running.Go(func() {
				c.storeCheck().compare(ctx, p)
				c.comparing.Delete(p)
				async.Signal(c.wake)
			})
		}
	}
}

// markOtherStores applies the check to the replicas of a diff.
func (o *Observer) markOtherStores(ctx context.Context, r *DiffReport) {
	var all DiffScope
	check := storeCheck{Observer: o, since: time.Now()}
	for _, scope := range r.Scopes {
		if scope.Tier == APIServer {
			absorb(&all, scope)
		} else if len(named(scope, StateEqual)) > 0 {
			check.etcd = needed
		}
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout+storeRetryTimeout)
	defer cancel()
	var b tierState
	for {
		b = tierState{tier: APIServer}
		for _, m := range all.Members {
			b.members = append(b.members, memberState{Identity: m.Identity, Evidence: tier.Evidence{State: m.State}})
		}
		wanted := check.apply(&b)
		if len(wanted) == 0 || ctx.Err() != nil {
			break
		}
		async.Map(wanted, func(p pair) bool { check.compare(ctx, p); return true })
	}
	r.narrowed = append(r.narrowed, b.roster.Narrowed...)
	for _, scope := range r.Scopes {
		for i, m := range scope.Members {
			j := slices.IndexFunc(b.members, func(n memberState) bool { return n.Name == m.Name && n.Evidence.Cause != nil })
			if scope.Tier == APIServer && j >= 0 {
				scope.Members[i].Set(b.members[j].Evidence.State, b.members[j].Evidence.Cause)
			}
		}
	}
}
