package observer

import (
	"cmp"
	"context"
	"slices"
	"sync"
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
	// shared, if set, makes the runs.
	shared *sharedRuns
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

func (c *outcome) find(name TierName, who Identity) *MemberReport {
	for i := range c.members {
		if name.SameMember(c.members[i].Identity, who) {
			return &c.members[i]
		}
	}
	return nil
}

// holdUncompared keeps only the yes of members whose data has been compared, by the question itself or by the service.
// It reports whether a comparison is awaited.
func (c *collector) holdUncompared(ctx context.Context, states []tierState) (waiting bool) {
	for i, comp := range c.comparisons {
		if result := comp.ended.Swap(nil); result != nil {
			comp.last, comp.running = result, false
			comp.runs++
		}
		// Those to be stopped may break a tie, or hold what the rest lack.
		among := states[i].inState(StateObserved, StateStopping)
		if comp.apply(&states[i]) {
			c.compare(ctx, i, among, states[i].inState(StateStopping))
		}
		waiting = waiting || comp.running
	}
	c.awaitMonitor(states)
	return waiting || len(c.awaited) > 0
}

// holdBack replaces the yes of each voter that whyNot gives a cause for, and reports whether it has.
// While too few are current there is no yes to hold back, and their count says more.
func (b *tierState) holdBack(whyNot func(*memberState) (State, *cause.Cause)) (held bool) {
	current := sync.OnceValue(func() bool { return b.tally(false).verdict == VerdictObserved })
	for i := range b.members {
		if n := &b.members[i]; n.Evidence.State == StateObserved && n.Voting {
			if state, why := whyNot(n); why != nil && current() {
				n.Evidence.Mark(state, why)
				held = true
			}
		}
	}
	return held
}

// apply keeps a member's yes only if it was found equal, and reports whether a voter needs another run for that.
func (c *comparison) apply(b *tierState) (wanted bool) {
	last := c.last
	if last == nil || slices.ContainsFunc(last.Broken, async.Closed) {
		last = new(outcome)
	}
	b.roster.Warnings = slices.Concat(b.roster.Warnings, last.Warnings)
	b.roster.Narrowed = slices.Concat(b.roster.Narrowed, last.Narrowed)
	resultOf := func(n *memberState) MemberReport {
		who := n.Identity
		who.ID = n.id()
		return *cmp.Or(last.find(b.tier, who), &MemberReport{State: StatePending})
	}
	for i := range b.members {
		e, found := &b.members[i].Evidence, resultOf(&b.members[i])
		if e.State == StateStopping {
			e = &b.members[i].own
		}
		if found.State == StateDiverged && e.State != StateDiverged {
			e.Mark(StateDiverged, cause.FoundDifferent(found.Cause))
		} else if found.Cause == cause.LeftUncompared && e.State == StateObserved {
			e.Mark(StatePending, found.Cause)
		}
	}
	held := b.holdBack(func(n *memberState) (State, *cause.Cause) {
		found := resultOf(n)
		switch found.State {
		case StateEqual:
			return StateObserved, nil
		case StateDenied:
			return StateDenied, cause.ComparisonDenied(found.Cause)
		}
		// In the first run it may only have come late.
		if wanted = true; found.State == StatePending || found.Cause == nil || c.runs <= 1 {
			return StatePending, cause.BeingCompared
		}
		return found.State, found.Cause
	})
	return wanted && held
}

// compare starts a run on tier i, unless one is under way.
func (c *collector) compare(ctx context.Context, i int, among, stopping []Identity) {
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
	comp.running, c.waited = true, true
	name := c.states[i].tier
	opts, within := c.q.comparisonOf(name)
	if opts.Among, opts.Stopping = among, stopping; comp.runs == 0 {
		opts.AskedAt = c.start // A later run may follow a restore.
	}
	run := func(opts DiffOptions, within []Claim) *outcome {
		start := time.Now()
		result, _ := c.compareTier(ctx, name, opts, within) // The members' own evidence gives the cause of an error.
		return newOutcome(result, time.Since(start))
	}
	last := comp.last
	c.running.Go(func() {
		async.Pause(ctx, rest)
		var result *outcome
		if opts := comp.follow(ctx, opts); comp.shared != nil {
			result = comp.shared.next(ctx, last, opts, func(opts DiffOptions) *outcome { return run(opts, nil) })
		} else {
			result = run(opts, within)
		}
		if ctx.Err() == nil {
			comp.ended.Store(result)
			async.Signal(c.wake)
		}
	})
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
	stopping := q.strict()
	// A repair goes on beside other faults, so it must know them all.
	opts.UntilWrong = !q.WaitAll && !stopping
	if stopping {
		opts.Depth = tier.Values
	}
	// A member that stops takes its copy of every key with it.
	if name == APIServer || !stopping && q.Name == "" && q.Resolved.Plural != "" {
		within = []Claim{q.Claim}
	}
	return opts, within
}
