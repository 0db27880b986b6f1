package health

import (
	"context"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// A probe is a periodic latest. It finds what the feeds cannot: a member cut off
// from an idle cluster, members that are all stuck, and a lost write.

// A replica may block a read for 3 s before it says how far it has got.
const etcdProbeTimeout, replicaProbeTimeout = 2 * time.Second, 5 * time.Second

// probeResult is what the probes have found out about one member.
type probeResult struct {
	// passed is set once any probe has found it current.
	passed bool
	// failingSince is the start of the first probe that it has failed since, and last how it failed.
	failingSince time.Time
	last         observer.MemberReport
	// position is where the last one found it.
	position versioner.Version
	// shortOf is a version that it was found to lack, in a probe begun at shortSince.
	shortOf    versioner.Version
	shortSince time.Time
}

// spellingsOf names what a tier is probed on: each resource of the replicas, or each etcd cluster.
// The empty one is the main cluster, or the replicas' default resource.
func (m *Monitor) spellingsOf(t tier.Backend) []string {
	if t.Name() == observer.APIServer && len(m.cfg.Resources) > 0 {
		return m.cfg.Resources
	}
	stores := []string{""}
	for _, st := range t.Feeds() {
		stores = append(stores, st.Store)
	}
	return sortedSet(stores)
}

func (m *Monitor) probes() (probes []observer.Question) {
	for _, t := range m.tiers {
		for _, spelling := range m.spellingsOf(t) {
			q := observer.Question{Tier: t.Name(), SkipHash: true, SkipServed: true, WaitAll: true, Timeout: etcdProbeTimeout}
			q.Latest, q.Resource = true, spelling
			if t.Name() == observer.APIServer {
				if q.Timeout = replicaProbeTimeout; spelling == "" {
					q.Claim = m.watchDefault()
				}
			}
			probes = append(probes, q)
		}
	}
	return probes
}

func (m *Monitor) watchDefault() observer.Claim {
	c := m.replicas.WatchDefault()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.defaultClaim = c
	return c
}

// forCallers is true of a watch that is compared, but neither probed nor scrubbed: each resource is measured in one
// scope, which is all namespaces or that of the default claim. The caller holds m.mu.
func (m *Monitor) forCallers(resource, namespace string) bool {
	if resource == m.defaultClaim.Resource {
		return namespace != m.defaultClaim.Namespace
	}
	return namespace != ""
}

// expand returns the resources that q stands for, which may be just its own, and notes those that are left out.
func (m *Monitor) expand(ctx context.Context, q observer.Question) (resources []string) {
	if q.Tier == observer.APIServer {
		ctx, cancel := context.WithTimeout(ctx, q.Timeout/2)
		defer cancel()
		var leftOut []*cause.Cause
		resources, leftOut = m.replicas.Expand(ctx, q.Resource)
		m.note(probeID{tier: q.Tier, spelling: q.Resource}, notes{narrowed: leftOut})
	}
	if len(resources) == 0 {
		return []string{q.Resource}
	}
	return resources
}

// probeAll is the first probe of each resource that q stands for, all at once. It returns those that passed.
func (m *Monitor) probeAll(ctx context.Context, q observer.Question) (passed map[string]bool) {
	deadline := time.Now().Add(q.Timeout)
	resources := m.expand(ctx, q)
	results := async.Map(resources, func(resource string) bool {
		one := q
		one.Resource, one.Timeout = resource, max(time.Until(deadline), time.Millisecond)
		return m.probe(ctx, one, probeID{q.Tier, q.Resource, resource})
	})
	if ctx.Err() != nil {
		return nil
	}
	if len(resources) > 1 {
		m.expand(ctx, q) // The probes have shown which of them we may not read.
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.awaited[q.Tier]--
	passed = map[string]bool{}
	for i, resource := range resources {
		passed[resource] = results[i]
	}
	return passed
}

// probeID names the probes of one resource that a setting stands for. Without a resource it names the setting.
type probeID struct {
	tier               observer.TierName
	spelling, resource string
}

// notes are what an answer says beside its verdict.
type notes struct {
	warnings []string
	narrowed []*cause.Cause
}

func (m *Monitor) note(id probeID, n notes) {
	// The other etcd clusters have probes of their own, and health is about no write's effect.
	beside := []*cause.Cause{cause.OnlyMainEtcd, cause.PositionsAlone, cause.EffectSkipped, cause.NoDefinitionNamed}
	n.narrowed = slices.DeleteFunc(slices.Clone(n.narrowed), func(c *cause.Cause) bool { return slices.Contains(beside, c) })
	m.mu.Lock()
	defer m.mu.Unlock()
	m.notes[id] = n
}

// probe asks about one resource, and reports whether it passed.
func (m *Monitor) probe(ctx context.Context, q observer.Question, id probeID) bool {
	start := time.Now()
	// A member that has passed need not wait for the timeout of one that is down.
	q.Progress = func(r observer.Report) {
		m.eachMember(r, func(who *member, _ observer.TierReport, said observer.MemberReport) {
			if said.State == observer.StateObserved && !m.forCallers(who.subject.Resource, who.subject.Namespace) {
				who.probe = probeResult{passed: true}
			}
		})
	}
	report := m.observer.Observe(ctx, q)
	if ctx.Err() != nil {
		return false
	}
	m.note(id, notes{report.Warnings, report.Narrowed})
	// The refresh makes an entry for any member that is new.
	m.refresh()
	m.eachMember(report, func(who *member, t observer.TierReport, said observer.MemberReport) {
		switch {
		case m.forCallers(who.subject.Resource, who.subject.Namespace):
			return
		case said.Reason == string(cause.KnownDiverged):
			return // That came from the record. Taking it back in would keep it there for good.
		case said.State == observer.StateDiverged:
			m.record.Add(findings.Finding{Subject: who.subject, Source: findings.Probe, Version: t.ResourceVersion, Cause: said.Cause})
		case said.State == observer.StateObserved:
			m.record.Clear(who.subject, findings.Probe)
		}
		who.probe.take(said, t.ResourceVersion, start)
		who.probe.position = said.ResourceVersion
	})
	return report.OK
}

// take notes what a probe, begun at start, said in the end. target is what latest came to mean.
func (p *probeResult) take(said observer.MemberReport, target versioner.Version, start time.Time) {
	switch said.State {
	case observer.StateObserved:
		*p = probeResult{passed: true}
		return
	case observer.StatePending, observer.StateBehind:
		if !said.Voting {
			// No verdict waits for a learner, so only its lag can tell.
			*p = probeResult{passed: true}
			return
		}
		if said.State == observer.StatePending {
			return // The verdict came before its turn.
		}
		if at := said.ResourceVersion; at != 0 && at < target && at >= p.shortOf {
			p.shortOf, p.shortSince = target, start
		}
	}
	p.failingSince, p.last = earlier(p.failingSince, start), said
}

// eachMember calls do, under the lock, for each member of a report that has a feed.
func (m *Monitor) eachMember(r observer.Report, do func(*member, observer.TierReport, observer.MemberReport)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, t := range r.Tiers {
		for _, g := range m.groups {
			if !g.answers(t) {
				continue
			}
			for _, who := range g.members {
				for _, said := range t.Members {
					if g.is(who, said) {
						do(who, t, said)
					}
				}
			}
		}
	}
}

// is reports whether said is about that feed. A member may have several, and members of etcd may advertise one URL.
func (g *group) is(who *member, said observer.MemberReport) bool {
	return said.SameAddress(who.identity()) && g.tier.SameMember(said.Identity, who.identity())
}

// answers reports whether the group's members may be among those of t.
func (g *group) answers(t observer.TierReport) bool {
	return g.tier == t.Tier && (g.tier == observer.Etcd || g.resource == t.Resource || g.resource == resource.Every)
}
