package apiserver

import (
	"cmp"
	"context"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/effect"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

// policyRefresh is how long after its cache a replica has loaded an admission policy.
// It looks for changes once a second.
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
		if a.route != nil {
			err = a.route.awaitEffect(ctx, about, effect.AwaitServed, a.report)
		}
		e.Narrowed = cmp.Or(found.Narrowed, e.Narrowed)
		return e, err
	}
	found.Conditions.CurrentTo = forever
	return found, err
}

// dryRunner is the tier.Member for one replica's admission of a sample. It needs no cache, and no right to list.
type dryRunner struct {
	set *replicas.Set
	row
}

func (t *Tier) dryRunners(view *replicas.View, discovered bool) (members []tier.Member) {
	for _, r := range t.rows(view) {
		if discovered {
			r.identity.ID = "" // As in addMembers.
		}
		members = append(members, dryRunner{t.replicas, r})
	}
	return members
}

func (m dryRunner) Describe() tier.Identity { return m.identity }

func (dryRunner) Recall(tier.Claim) (tier.Evidence, bool) { return tier.Evidence{}, false }

func (m dryRunner) Observe(ctx context.Context, c tier.Claim, report func(tier.Evidence)) {
	for ctx.Err() == nil {
		link, err := m.host.Verified(ctx)
		if err == nil {
			err = m.observeOn(ctx, link, c, report)
		}
		failure := wire.Explain(err)
		report(failure.Evidence())
		if failure.State == tier.StateDenied || m.host.Polls.Wait(ctx) != nil {
			return
		}
		if unreachable := !wire.IsBroken(err) && wire.StatusOf(err).Code == 0; unreachable {
			async.Pause(ctx, retryPause)
		}
	}
}

// observeOn returns why the connection is of no further use. A replica that has restarted must show the effect again.
func (m dryRunner) observeOn(ctx context.Context, link *replicas.Link, c tier.Claim, report func(tier.Evidence)) error {
	deliver := func(e tier.Evidence) {
		e.Conditions.SameCluster, e.Conditions.SessionLive = &link.OtherCluster, dryRunSession{m, link}
		report(e)
	}
	slow := tier.Conditions{SlowAfter: time.Now().Add(slowAfter)}
	deliver(tier.Evidence{State: tier.StatePending, Cause: cause.DryRunUnanswered, Conditions: slow})
	e, err := effect.AwaitAdmission(ctx, effect.Replica{
		Do: link.Do, Polls: m.host.Polls,
		Waiting: func(why *cause.Cause) { deliver(tier.Evidence{State: tier.StateBehind, Cause: why}) },
	}, c)
	if e.State == tier.StateObserved && m.route != nil {
		err = m.route.awaitEffect(ctx, c, effect.AwaitAdmission, deliver)
	}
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

// dryRunSession is the tier.Session of a connection that has no watch.
type dryRunSession struct {
	dryRunner
	link *replicas.Link
}

// Heard leaves it to the replica's heartbeat to tell silence.
func (s dryRunSession) Heard() (_ versioner.Version, last time.Time, ended *cause.Cause) {
	if broken := context.Cause(s.link.Life()); broken != nil {
		return 0, last, wire.Explain(broken).Cause
	}
	for _, r := range s.set.View().Replicas {
		if r.Host == s.host && r.Fault != nil && wire.Explain(r.Fault).State == tier.StateUnreachable {
			return 0, last, wire.Explain(r.Fault).Cause
		}
	}
	return 0, time.Now(), nil
}

// AwaitGone reads an object from etcd for as long as it is being deleted. terminating says that it still was
// when ctx ended.
func (t *Tier) AwaitGone(ctx context.Context, c tier.Claim) (gone, terminating bool) {
	// After a failed read it is not known to be gone, which is all that the caller asks.
	_ = t.deletions.Poll(ctx, func() (bool, error) {
		m, err := t.readStored(ctx, c)
		if err != nil {
			return false, err
		}
		gone, terminating = m.Version == 0, !m.Deleted.IsZero()
		return !terminating, nil
	})
	return gone, terminating && ctx.Err() != nil
}
