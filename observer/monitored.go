package observer

import (
	"context"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// CompareTier is one tier's part of Diff, for this module's monitor only. unfinished says why it ended early, if it did.
func (o *Observer) CompareTier(ctx context.Context, name TierName, opts DiffOptions) (_ tier.Comparison, unfinished *cause.Cause) {
	got := progress{began: time.Now()}
	ctx, cancel := async.WithIdleTimeout(ctx, got.began, opts.Timeout)
	defer cancel()
	var result tier.Comparison
	within, err := o.resolveAll(ctx, opts)
	if err == nil {
		result, err = o.compareTier(ctx, name, got.follow(ctx, opts), within)
	}
	switch {
	case ctx.Err() != nil:
		return result, got.cutShort(name)
	case err != nil:
		return result, cause.New("%s", err)
	}
	return result, nil
}

// awaitMonitor holds back the yes of each member that the service has yet to compare.
func (c *collector) awaitMonitor(states []tierState) {
	if !c.monitored || !c.q.aboutData() || c.q.SkipHash {
		return
	}
	compared, waited := c.findings.Comparisons(), len(c.awaited) > 0
	c.awaited = nil
	for i := range states {
		states[i].findings = c.findings.All()
		c.awaited = append(c.awaited, states[i].holdUncompared(compared)...)
	}
	// A question about stopping is about now, and its evidence is from before the wait.
	if c.outdated = c.outdated || waited && len(c.awaited) == 0 && len(c.q.Stopping) > 0; c.outdated {
		async.Signal(c.wake)
		for i := range states {
			states[i].holdUncompared(nil)
		}
	}
}

// holdUncompared keeps a voter's yes only if its data has been compared, and says what the others are waiting for.
// While too few are current there is no yes to hold back, and their count says more.
func (b *tierState) holdUncompared(compared []findings.Comparison) (awaited []*cause.Cause) {
	current := b.tally(false).verdict == VerdictObserved
	var narrowed []*cause.Cause
	for i := range b.members {
		n := &b.members[i]
		if n.Evidence.State != StateObserved || !n.Voting {
			continue
		}
		state, why, wait := StateObserved, (*cause.Cause)(nil), (*cause.Cause)(nil)
		for _, c := range b.comparisonsOf(n, compared) {
			switch {
			case slices.Contains(b.roster.Unmonitored, c.Resource):
				state, why = StateDenied, cause.NotMonitored(c.Resource)
			case c.Coverage == findings.Values || c.Coverage == findings.Versions && !b.rules.Stopping:
				narrowed = append(narrowed, c.Narrowed...)
			case c.PutOff() && !b.rules.Stopping:
				narrowed = append(append(narrowed, c.Narrowed...), cause.ComparedBeforeRestart(n.Name))
			case c.State == StateDenied:
				state, why = StateDenied, c.Cause.Within("%s; for positions alone, use {hash=false}")
			case state == StateDenied:
			case c.PutOff():
				state, why = StatePending, cause.BeingCompared
				wait = cause.ComparisonPutOff(n.Name, time.Until(c.NotBefore).Truncate(time.Second)+time.Second)
			case c.Cause == nil:
				state, why, wait = StatePending, cause.BeingCompared, cause.ServiceComparing(b.tier.Members())
			case c.State == StatePending:
				state, why, wait = StatePending, cause.BeingCompared, cause.NotCompared(n.Name, c.Cause)
			default:
				state, why, wait = c.State, c.Cause, cause.NotYetCompared(b.tier.Members())
			}
		}
		if wait != nil && !current {
			wait = cause.NotYetCompared(b.tier.Members())
		}
		if wait != nil && !slices.ContainsFunc(awaited, wait.Equal) {
			awaited = append(awaited, wait)
		}
		if current && why != nil {
			n.Evidence.Mark(state, why)
		}
	}
	b.roster.Narrowed = slices.Concat(b.roster.Narrowed, cause.Gist(narrowed))
	return awaited
}

// comparisonsOf returns one for an etcd member, and for a replica one for each resource of the question.
func (b *tierState) comparisonsOf(n *memberState, compared []findings.Comparison) (all []findings.Comparison) {
	byResource := map[string]findings.Comparison{}
	for _, c := range compared {
		// An etcd member that has moved is listed twice for a moment.
		if b.isSubject(n, c.Subject) && c.Coverage >= byResource[c.Resource].Coverage {
			byResource[c.Resource] = c
		}
	}
	if b.tier == Etcd || len(b.roster.Resources) == 0 {
		return []findings.Comparison{byResource[""]}
	}
	for _, resource := range b.roster.Resources {
		c := byResource[resource]
		c.Resource = resource
		all = append(all, c)
	}
	return all
}
