package observer

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// timedRuns is how many runs of one question earn time of their own. A member that comes late takes a second.
const timedRuns = 3

// comparison holds the members of one tier to having the same data. It runs again if a member turns up that it has missed.
type comparison struct {
	progress
	// ended holds the result of a run until the collector takes it.
	ended atomic.Pointer[outcome]
	// The rest belongs to the collector.
	last    *outcome
	running bool
	runs    int
}

// outcome is the result of one run.
type outcome struct {
	tier.Comparison
	// members holds each once, with its worst state.
	members []MemberReport
	took    time.Duration
}

func newOutcome(result tier.Comparison, took time.Duration) *outcome {
	c := &outcome{Comparison: result, took: took}
	for _, scope := range result.Scopes {
		for _, m := range scope.Members {
			switch known := c.find(scope.Tier, m.Identity); {
			case m.State == StateDuplicate:
			case known == nil:
				c.members = append(c.members, m)
			case tier.Worse(m.State, known.State):
				*known = m
			}
		}
	}
	return c
}

// find goes by the id on etcd, whose members may share a URL. Replicas may share an id.
func (c *outcome) find(name TierName, who Identity) *MemberReport {
	for i := range c.members {
		m := &c.members[i]
		if byID := name == Etcd && who.ID != "" && m.ID != ""; byID && m.ID == who.ID ||
			!byID && m.Endpoint == who.Endpoint && m.Instance == who.Instance {
			return m
		}
	}
	return nil
}

// apply keeps a member's yes only if it was found equal, and reports whether a voter needs another run for that.
// While too few are current, there is no yes to hold back, and reading them would only add to the trouble.
func (c *comparison) apply(b *tierState) (wanted bool) {
	current := b.tally(false).verdict == VerdictObserved
	last := c.last
	if last == nil || slices.ContainsFunc(last.Broken, async.Closed) {
		last = new(outcome)
	}
	b.roster.Warnings = slices.Concat(b.roster.Warnings, last.Warnings)
	b.roster.Narrowed = slices.Concat(b.roster.Narrowed, last.Narrowed)
	for i := range b.members {
		n := &b.members[i]
		e, who := &n.Evidence, n.Identity
		who.ID = n.id()
		switch found := last.find(b.tier, who); {
		case e.State == StateStopping || e.State == StateDiverged:
		case found != nil && found.State == StateDiverged:
			e.Mark(StateDiverged, found.Cause.Within("%s (rvobserver diff names what differs)"))
		case !current || e.State != StateObserved || !n.Voting || found != nil && found.State == StateEqual:
		case found != nil && found.State == StateDenied:
			e.Mark(StateDenied, found.Cause.Within("%s; for positions alone, use {hash=false}"))
		case found != nil && found.State != StatePending && c.runs > 1:
			// In the first run it may only have come late.
			e.Mark(found.State, found.Cause)
			wanted = true
		default:
			e.Mark(StatePending, cause.BeingCompared)
			wanted = true
		}
	}
	return wanted
}

// toCompare returns the members that are current, and those to be stopped, which may break a tie or hold what the rest lack.
func (b tierState) toCompare() (among []Identity) {
	for i := range b.members {
		if n := &b.members[i]; n.Evidence.State == StateObserved || n.Evidence.State == StateStopping {
			among = append(among, n.Identity)
		}
	}
	return among
}

// compare starts a run on tier i, unless one is under way.
func (c *collector) compare(ctx context.Context, i int, among []Identity) {
	comp := c.comparisons[i]
	if comp.running || ctx.Err() != nil {
		return
	}
	var rest time.Duration
	if comp.runs > 1 {
		rest = max(comp.last.took, time.Second) // so that the reads do not add to a member's trouble
	}
	if comp.runs < timedRuns {
		comp.reset()
	}
	comp.running = true
	name := c.states[i].tier
	opts, within := c.q.comparisonOf(name)
	opts.Among = among
	opts.Stopping = slices.DeleteFunc(slices.Clone(among), func(who Identity) bool {
		return !slices.ContainsFunc(c.q.Stopping, func(name string) bool { return goesBy(who, name) })
	})
	c.running.Go(func() {
		async.Pause(ctx, rest)
		start := time.Now()
		// The members' own evidence gives the cause of an error.
		result, _ := c.compareTier(ctx, name, comp.follow(ctx, opts), within)
		if ctx.Err() == nil {
			comp.ended.Store(newOutcome(result, time.Since(start)))
			async.Signal(c.wake)
		}
	})
}

// takeComparisons takes in the runs that have ended, and reports whether the last of them just has.
func (c *collector) takeComparisons() (allEnded bool) {
	for _, comp := range c.comparisons {
		if result := comp.ended.Swap(nil); result != nil {
			comp.last, comp.running, allEnded = result, false, true
			comp.runs++
		}
	}
	return allEnded && !slices.ContainsFunc(c.comparisons, func(comp *comparison) bool { return comp.running })
}

// unfinished says how far each comparison has got that a member is waiting for.
func (c *collector) unfinished(tallies []tally, late bool) (clauses []*cause.Cause) {
	for i, comp := range c.comparisons {
		switch name := tallies[i].Tier; {
		case !slices.ContainsFunc(tallies[i].Members, func(m MemberReport) bool { return m.Cause == cause.BeingCompared }):
		case late:
			clauses = append(clauses, comp.cutShort(name))
		default:
			clauses = append(clauses, cause.ComparedSoFar(name.Members(), comp.percent()))
		}
	}
	return clauses
}

// comparisonOf gives the depth and the scope of a question's comparison on one tier.
func (q *Question) comparisonOf(name TierName) (opts DiffOptions, within []Claim) {
	opts = DiffOptions{Tier: q.Tier, Depth: tier.Versions, Timeout: q.Timeout, OpenEnded: q.OpenEnded, Limit: 1}
	stopping := len(q.Stopping) > 0
	if stopping {
		opts.Depth = tier.Values
	}
	// A member that stops takes its copy of every key with it.
	if name == APIServer || !stopping && q.Name == "" && q.Resolved.Plural != "" {
		within = []Claim{q.Claim}
	}
	return opts, within
}
