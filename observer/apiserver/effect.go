package apiserver

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/effect"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// policyRefresh is how long after its cache a replica has loaded an admission policy. It looks for changes once a second.
const policyRefresh = 1500 * time.Millisecond

// ifServed holds back a finding that may count as a yes, until the replica also acts on what the question is about.
// It comes after that finding, so that the definition which it reads is no older than the claim's.
func (a *attempt) ifServed(ctx context.Context, e tier.Evidence) (tier.Evidence, error) {
	if !a.served || e.State != tier.StateObserved && e.State != tier.StateExpired {
		return e, nil
	}
	if !a.scope.DefinesResources() {
		a.heldSince = cmp.Or(a.heldSince, time.Now())
		a.behind(cause.PoliciesUnloaded)
		async.Pause(ctx, time.Until(a.heldSince.Add(policyRefresh)))
		return e, ctx.Err()
	}
	about := a.claim
	about.Resolved, about.Name = a.scope.Resource, cmp.Or(about.Name, about.Deleted.Name, a.written)
	if about.Name == "" {
		return e, nil // Its version has expired, or is only to be reached.
	}
	a.awaiting(cause.DiscoveryUnanswered)
	found, err := effect.AwaitServed(ctx, effect.Replica{Do: a.cache.Do, Polls: a.cache.Polls(), Waiting: a.behind}, about)
	if found.State == tier.StateObserved {
		e.Narrowed = found.Narrowed
		return e, nil
	}
	found.Conditions.CurrentTo = forever
	return found, err
}

// dryRunner is the tier.Member for one replica's admission of a sample. It needs no cache, and no right to list.
type dryRunner struct {
	set      *replicas.Set
	host     *replicas.Host
	identity tier.Identity
}

func (t *Tier) dryRunners(view *replicas.View, discovered bool) (members []tier.Member) {
	for _, r := range view.Replicas {
		identity := r.Identity()
		if discovered {
			identity.ID = "" // As in addMembers.
		}
		members = append(members, dryRunner{t.replicas, r.Host, identity})
	}
	return members
}

func (m dryRunner) Describe() tier.Identity { return m.identity }

func (dryRunner) Recall(tier.Claim) (tier.Evidence, bool) { return tier.Evidence{}, false }

func (m dryRunner) Observe(ctx context.Context, c tier.Claim, report func(tier.Evidence)) {
	for {
		link, err := m.host.Verified(ctx)
		if err == nil {
			err = m.observeOn(ctx, link, c, report)
		}
		failure := wire.Explain(err)
		report(failure.Evidence())
		if failure.State == tier.StateDenied || m.host.Polls.Wait(ctx) != nil || !wire.IsBroken(err) && wire.StatusOf(err).Code == 0 && !async.Pause(ctx, retryPause) {
			return
		}
	}
}

// observeOn returns why the connection is of no further use. A replica that has restarted must show the effect again.
func (m dryRunner) observeOn(ctx context.Context, link *replicas.Link, c tier.Claim, report func(tier.Evidence)) error {
	deliver := func(e tier.Evidence) {
		e.Conditions.SameCluster, e.Recheck = &link.OtherCluster, func(e tier.Evidence) tier.Evidence { return m.whileAlive(link, e) }
		report(e)
	}
	deliver(tier.Evidence{State: tier.StatePending, Cause: cause.DryRunUnanswered, Conditions: tier.Conditions{SlowAfter: time.Now().Add(slowAfter)}})
	e, err := effect.AwaitAdmission(ctx, effect.Replica{
		Do: link.Do, Polls: m.host.Polls,
		Waiting: func(why *cause.Cause) { deliver(tier.Evidence{State: tier.StateBehind, Cause: why}) },
	}, c)
	if err != nil {
		return err
	}
	if e.State == tier.StateObserved {
		e.ID = m.host.Voter(link)
	}
	deliver(e)
	select {
	case <-link.Life().Done():
		return context.Cause(link.Life())
	case <-ctx.Done():
		return ctx.Err()
	}
}

// whileAlive takes the place of a session's conditions, by the replica's own heartbeat.
func (m dryRunner) whileAlive(link *replicas.Link, e tier.Evidence) tier.Evidence {
	fault, all := context.Cause(link.Life()), m.set.View().Replicas
	if i := slices.IndexFunc(all, func(r replicas.Replica) bool { return r.Host == m.host }); fault == nil && i >= 0 {
		fault = all[i].Fault
	}
	if fault != nil && wire.Explain(fault).State == tier.StateUnreachable {
		return wire.Explain(fault).Evidence()
	}
	return e
}

// AwaitGone reads an object from etcd for as long as it is being deleted. terminating says that it still was
// when ctx ended.
func (t *Tier) AwaitGone(ctx context.Context, c tier.Claim) (gone, terminating bool) {
	for {
		m, err := replicas.Retry(ctx, t.replicas, func(conn *wire.Conn, ctx context.Context) (wire.Metadata, error) {
			return conn.Stored(ctx, wire.Scope{Resource: c.Resolved}.Within(c.Namespace), c.Name)
		})
		if err != nil {
			return false, terminating && ctx.Err() != nil
		}
		if terminating = !m.Deleted.IsZero(); !terminating {
			t.deletions.Passed()
			return m.Version == 0, false
		}
		if t.deletions.Wait(ctx) != nil {
			return false, true
		}
	}
}
