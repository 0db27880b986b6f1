package observer

import (
	"cmp"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/findings"
)

// awaitMonitor holds back the yes of each member that the service has yet to compare.
func (c *collector) awaitMonitor(states []tierState) {
	if !c.monitored || !c.q.aboutData() || c.q.SkipHash {
		return
	}
	compared := c.findings.Comparisons()
	c.awaited = nil
	for i := range states {
		states[i].findings = c.findings.All()
		c.awaited = append(c.awaited, states[i].awaitComparisons(compared, c.q.Namespace)...)
	}
}

// awaitComparisons keeps a voter's yes only if its data has been compared, and says what the others are waiting for.
func (b *tierState) awaitComparisons(compared []findings.Comparison, namespace string) (awaited []*cause.Cause) {
	var narrowed []*cause.Cause
	held := b.holdBack(func(n *memberState) (state State, why *cause.Cause) {
		var wait *cause.Cause
		for _, c := range b.comparisonsOf(n, compared, namespace) {
			switch {
			case c.Coverage == findings.Values || c.Recent() && !b.rules.Stopping:
				if narrowed = append(narrowed, c.Narrowed...); c.Coverage == findings.Outdated {
					narrowed = append(narrowed, cause.ComparedBeforeRestart(n.Name))
				}
			case c.State == StateDenied:
				state, why = StateDenied, cause.ComparisonDenied(c.Cause)
			case state == StateDenied:
			case c.PutOff():
				wait = cause.ComparisonPutOff(n.Name, time.Until(c.NotBefore).Truncate(time.Second)+time.Second)
				state, why = StatePending, wait
			case c.Cause == nil:
				state, why, wait = StatePending, cause.BeingCompared, cause.ServiceComparing(b.tier.Members())
			case c.State == StatePending:
				state, why, wait = StatePending, cause.BeingCompared, cause.NotCompared(n.Name, c.Cause)
			default:
				state, why, wait = c.State, c.Cause, cause.NotYetCompared(b.tier.Members())
			}
		}
		if wait != nil && !slices.ContainsFunc(awaited, wait.Equal) {
			awaited = append(awaited, wait)
		}
		return state, why
	})
	b.roster.Narrowed = slices.Concat(b.roster.Narrowed, cause.Gist(narrowed))
	if !held && len(awaited) > 0 {
		return []*cause.Cause{cause.NotYetCompared(b.tier.Members())}
	}
	return awaited
}

// comparisonsOf returns one for an etcd member, and for a replica one for each resource of the question.
func (b *tierState) comparisonsOf(n *memberState, compared []findings.Comparison, namespace string) []findings.Comparison {
	byResource := map[string]findings.Comparison{}
	for _, c := range compared {
		if !b.isSubject(n, c.Subject) || c.Namespace != "" && c.Namespace != namespace {
			continue
		}
		// A cache may be watched in one namespace and in all. An etcd member that has moved is listed twice for a moment.
		best := byResource[c.Resource]
		if cmp.Or(cmp.Compare(c.Coverage, best.Coverage), cmp.Compare(c.Namespace, best.Namespace)) >= 0 {
			byResource[c.Resource] = c
		}
	}
	if b.tier == Etcd || len(b.roster.Resources) == 0 {
		return []findings.Comparison{byResource[""]}
	}
	var all []findings.Comparison
	for _, resource := range b.roster.Resources {
		all = append(all, byResource[resource])
	}
	return all
}
