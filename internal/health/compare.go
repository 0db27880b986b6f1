package health

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

const (
	// gatherFor is how long the first members to answer wait for the rest, so that one comparison serves them all.
	gatherFor = time.Second
	// stalledAfter ends a comparison that gets no further.
	stalledAfter = time.Minute
	// resourcesAtOnce are compared side by side.
	resourcesAtOnce = 4
)

// need is a reason to compare. Each gives way to those before it.
type need int

const (
	forMember   need = iota // an etcd member is new to us, or has restarted, which has the caches compared again
	forCache                // a cache is new to us, or has restarted
	forRepair               // a finding may no longer be true
	forStopping             // an etcd member's values are still to be compared
	forScrub
)

// keepComparing makes all of the service's comparisons, so that a member gets one at a time. No question starts one.
func (m *Monitor) keepComparing(ctx context.Context) {
	scrub := &scrubber{Monitor: m}
	for ctx.Err() == nil {
		if jobs, why := m.nextJobs(forScrub, true); len(jobs) > 0 {
			m.untilNeeded(ctx, why, func(ctx context.Context) {
				async.Map(jobs, func(j *job) bool {
					// It would wait for one that has left, and the next try would wait as long again.
					runUntil(ctx, func() bool { return m.hasLostMember(j) }, func(ctx context.Context) { m.run(ctx, j) })
					return true
				})
			})
			continue
		}
		if scrub.due() {
			m.untilNeeded(ctx, forScrub, scrub.run)
		}
		select {
		case <-m.refreshed:
		case <-ctx.Done():
		}
	}
}

// untilNeeded runs work, and cancels it for anything that is more urgent than why.
func (m *Monitor) untilNeeded(ctx context.Context, why need, work func(context.Context)) {
	runUntil(ctx, func() bool {
		// A comparison that keeps failing must not keep a question waiting for ever.
		jobs, _ := m.nextJobs(why, why == forRepair || why == forScrub)
		return len(jobs) > 0
	}, work)
}

// runUntil runs work, and cancels it at the first tick at which it is pointless.
func runUntil(ctx context.Context, pointless func() bool, work func(context.Context)) {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watching.Go(func() {
		for async.Pause(ctx, tick) {
			if pointless() {
				cancel()
			}
		}
	})
	work(ctx)
}

// nextJobs returns those of the most urgent need before a given one. etcd comes first, and alone.
func (m *Monitor) nextJobs(before need, retries bool) (jobs []*job, why need) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for why = range before {
		for _, name := range []observer.TierName{observer.Etcd, observer.APIServer} {
			for _, g := range m.groups {
				if g.tier != name || len(jobs) == resourcesAtOnce || name == observer.Etcd && len(jobs) > 0 {
					continue
				}
				if depth, needed := m.depthFor(g, why, retries); needed {
					jobs = append(jobs, m.jobFor(g, depth))
				}
			}
			if len(jobs) > 0 {
				return jobs, why
			}
		}
	}
	return nil, before
}

// depthFor says whether a group has that need, and how much must be read for it.
func (m *Monitor) depthFor(g *group, why need, retries bool) (_ tier.Depth, needed bool) {
	if g.tier == observer.APIServer && g.resource == "" {
		return 0, false // Nothing is watched yet.
	}
	if _, lately := m.unwatched[g.groupID]; lately {
		return 0, false // Or callers who ask about more resources than can be watched would set the pace.
	}
	first := forCache
	if g.tier == observer.Etcd {
		first = forMember
	}
	for _, who := range g.members {
		c := &who.compared
		switch {
		case !retries && c.retry.tries+who.recheck.tries > 0:
		case why != forRepair && g.isLearner(who): // No question waits for it.
		case why == first && c.due(findings.Versions) && m.comparable(g, who):
			return tier.Versions, time.Since(g.since) >= gatherFor || !m.awaitsMember(g)
		case why == forStopping && c.Coverage == findings.Versions && c.due(findings.Values) && m.comparable(g, who):
			return tier.Values, true
		case why == forRepair && who.recheck.due():
			switch f, found := m.toSettle(who.subject); {
			case !found || f.Confirmed || !m.comparable(g, who):
			case g.isLearner(who):
				return tier.Everything, true
			default:
				return depthToSettle(f), true
			}
		}
	}
	return 0, false
}

// isLearner is true of a member that only a comparison of everything reads.
func (g *group) isLearner(who *member) bool {
	return g.tier == observer.Etcd && !who.feed.Member.Voting
}

// comparable is true of a member that answers and keeps up. A comparison would wait for any other.
func (m *Monitor) comparable(g *group, who *member) bool {
	connected := who.listed && who.feed.Up && !who.feed.Reconnecting && (who.live || who.brokeAt.IsZero())
	if !connected {
		return false
	}
	now := time.Now()
	state, _ := m.stateOf(g, who, g.lag(who, now), now)
	// Questions may count either address of a replica. They know an etcd member by its id.
	return keepsUp(state) || state == observer.StateDuplicate && g.tier == observer.APIServer
}

func keepsUp(state observer.State) bool {
	return state == StateCurrent || state == observer.StateDiverged || state == observer.StateUnready
}

// awaitsMember reports whether one has yet to be heard for the first time.
func (m *Monitor) awaitsMember(g *group) bool {
	return slices.ContainsFunc(g.members, func(who *member) bool {
		state, _ := m.stateOf(g, who, 0, time.Now())
		return who.listed && state == observer.StatePending
	})
}

// jobFor covers one watch of the replicas, or every etcd cluster.
func (m *Monitor) jobFor(g *group, depth tier.Depth) *job {
	j := m.newJob(g.tier, func(other *group) bool { return other == g || g.tier == observer.Etcd && other.tier == g.tier })
	j.opts.Depth, j.opts.Timeout, j.opts.OpenEnded = depth, stalledAfter, true
	j.opts.Rate, j.opts.Limit = observer.DefaultDiffRate, observer.DefaultDiffLimit
	if g.tier == observer.APIServer {
		j.opts.Resources, j.opts.Namespace = []string{g.resource}, g.namespace
	}
	return j
}
