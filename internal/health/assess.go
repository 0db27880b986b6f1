package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/quorum"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// refresh brings the groups up to date with the tiers' feeds.
func (m *Monitor) refresh() {
	m.refreshing.Lock()
	defer m.refreshing.Unlock()
	var feeds []tier.FeedStatus
	for _, t := range m.tiers {
		feeds = append(feeds, t.Feeds()...)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	for _, g := range m.groups {
		for _, who := range g.members {
			who.listed = false
		}
	}
	for _, st := range feeds {
		m.group(groupOf(st.FeedID)).saw(st)
	}
	now := time.Now()
	for id, g := range m.groups {
		if d, found := g.update(now); found {
			m.divergences = keep(m.divergences, d)
		}
		if len(g.members) == 0 {
			delete(m.groups, id)
			if g.comparedAt.After(m.unwatched[id]) {
				m.unwatched[id] = g.comparedAt
			}
		}
	}
	maps.DeleteFunc(m.unwatched, func(_ groupID, at time.Time) bool { return now.Sub(at) >= restartEvery })
	m.dropFindingsOfFormerMembers()
	for i, d := range m.divergences {
		if g := m.groups[d.group]; g != nil && d.Repaired.IsZero() && g.hasRepaired(d) {
			m.divergences[i].Repaired = now
		}
	}
	m.publishCoverage()
	async.Signal(m.refreshed)
}

// dropFindingsOfFormerMembers ends the findings that rest on a member which has left. That shows only
// once another answers: until then, as after a reload, the members are merely not known.
func (m *Monitor) dropFindingsOfFormerMembers() {
	for _, f := range m.record.All() {
		for _, s := range append(slices.Clip(f.TiedWith), f.Subject) {
			var listed, known bool
			for _, g := range m.groups {
				for _, who := range g.members {
					if who.listed && g.tier == s.Tier && g.store == s.Store {
						listed = listed || who.subject == s
						known = known || who.feed.Up && m.awaited[g.tier] == 0
					}
				}
			}
			if known && !listed {
				m.record.Left(s)
			}
		}
	}
}

// Status reads memory only.
func (m *Monitor) Status() Status {
	m.refresh()
	m.mu.Lock()
	defer m.mu.Unlock()
	s := Status{
		Cluster: m.cfg.Cluster, Time: time.Now(), Healthy: len(m.tiers) > 0,
		MaxLagSeconds: m.settings.MaxLag.Seconds(), LagStepSeconds: plotStep.Seconds(), Tiers: []TierStatus{},
		FailedChecks: append([]FailedCheck{}, m.failures...), Divergences: []Divergence{},
	}
	for _, d := range m.divergences {
		s.Divergences = append(s.Divergences, d.Divergence)
	}
	for _, n := range m.notes {
		s.Warnings, s.Narrowed = append(s.Warnings, n.warnings...), append(s.Narrowed, cause.Texts(n.narrowed)...)
	}
	if s.Lock = m.lock; m.lockRefused != nil {
		s.Narrowed = append(s.Narrowed, m.lockRefused.Error())
	}
	if m.canary != nil {
		s.Canary = new(*m.canary)
	}
	if m.scrub != nil {
		s.Scrub = new(*m.scrub)
	}
	var leftOut []*cause.Cause
	for _, backend := range m.tiers {
		for _, g := range m.groupsToShow(backend.Name()) {
			t, data := m.assess(g, s.Time)
			if leftOut = append(leftOut, data.narrowed...); data.enough {
				leftOut = append(leftOut, data.gaps...)
			} else {
				s.Uncompared, s.Healthy = append(s.Uncompared, cause.Texts(data.gaps)...), false
			}
			s.Tiers = append(s.Tiers, t)
			s.Healthy = s.Healthy && t.Healthy && !slices.ContainsFunc(t.Members, func(m MemberStatus) bool { return m.State == observer.StateDiverged })
		}
	}
	if m.positionsAlone {
		leftOut = []*cause.Cause{cause.PositionsAlone}
	}
	s.Narrowed = sortedSet(append(s.Narrowed, cause.Texts(cause.Gist(leftOut))...))
	s.Warnings, s.Uncompared = sortedSet(s.Warnings), sortedSet(s.Uncompared)
	return s
}

// groupsToShow never returns none: a tier without members must show as unhealthy.
func (m *Monitor) groupsToShow(name observer.TierName) []*group {
	var shown, starting []*group
	for _, g := range m.groups {
		switch {
		case g.tier != name || !slices.ContainsFunc(g.members, func(m *member) bool { return m.listed }):
		case m.forCallers(g.resource, g.namespace) && !slices.ContainsFunc(g.members, g.diverged):
		case g.resource == "" || g.tried:
			shown = append(shown, g)
		default:
			// A caller's first question about a resource must not make the tier look sick.
			starting = append(starting, g)
		}
	}
	if len(shown) == 0 {
		shown = starting
	}
	if len(shown) == 0 {
		shown = []*group{{groupID: groupID{tier: name}}}
	}
	// A label has one row, since it names series. A caller's scope gets that only to show a divergence.
	rank := func(g *group) int {
		if slices.ContainsFunc(g.members, g.diverged) {
			return 0
		}
		return 1
	}
	slices.SortFunc(shown, func(a, b *group) int {
		return cmp.Or(strings.Compare(a.label(), b.label()), rank(a)-rank(b), strings.Compare(a.namespace, b.namespace))
	})
	return slices.CompactFunc(shown, func(a, b *group) bool { return a.label() == b.label() })
}

func (g *group) label() string { return cmp.Or(g.resource, g.store) }

// dataStatus is what the comparisons have covered of a group's current members.
type dataStatus struct {
	narrowed, gaps []*cause.Cause
	// enough is false if the quorum rests on a member that has yet to be compared.
	enough bool
}

func (m *Monitor) assess(g *group, now time.Time) (t TierStatus, data dataStatus) {
	t = TierStatus{Tier: g.tier, Resource: g.label(), DivergedRevisions: g.divergedRevisions, Members: []MemberStatus{}}
	var votes quorum.Tally
	var uncompared, group int
	for _, who := range g.members {
		if !who.listed {
			continue
		}
		lag := g.lag(who, now)
		group = max(group, who.feed.Voters)
		s := MemberStatus{
			Identity: who.feed.Member, Up: who.feed.Up, ResourceVersion: who.feed.Position, LastHeard: who.feed.LastHeard,
			LagSeconds: seconds(lag), RecentLagSeconds: who.recentLag.add(seconds(lag), now),
			Watch: WatchStats{Events: who.feed.Events, Restarts: who.feed.Restarts, Propagation: who.propagation},
		}
		s.Name, t.Alarms = who.name(), append(t.Alarms, who.feed.Alarms...)
		if s.Up && s.ResourceVersion == 0 {
			s.ResourceVersion = who.probe.position // It has no watch.
		}
		state, why := m.stateOf(g, who, lag, now)
		if m.forCallers(g.resource, g.namespace) {
			why = why.For(cause.Public)
		}
		s.set(state, why)
		if s.State == observer.StateDuplicate {
			// The gate counts a duplicate that the operator listed as a missing vote.
			s.Voting = who.probe.last.State == observer.StateDuplicate && who.probe.last.Voting
		}
		if s.Voting && s.State == StateCurrent {
			votes.Add(quorum.Yes)
			data.narrowed = append(data.narrowed, who.compared.Narrowed...)
			if gap := who.compared.gap(s.Name, g.tier); gap != nil {
				data.gaps = append(data.gaps, gap)
			}
			// Only what is configured is probed. A caller's first question about a resource must not make the tier look sick.
			if !who.compared.Recent() && who.probe.passed && !m.positionsAlone {
				uncompared++
			}
		} else if s.Voting {
			votes.Add(quorum.No)
		}
		t.Members = append(t.Members, s)
	}
	slices.SortStableFunc(t.Members, func(a, b MemberStatus) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Endpoint, b.Endpoint))
	})

	rules := quorum.Rules{Quorum: quorum.Quorum(m.settings.Quorum.For(g.tier))}
	if g.store == "" {
		rules.Minimum = m.cfg.MinMembers[g.tier]
	}
	result := votes.Result(rules)
	t.Current, t.Required, t.Total, t.Healthy = votes.Yes, result.Required, result.Total, result.Met && len(t.Alarms) == 0
	if t.Alarms = sortedSet(t.Alarms); g.tier == observer.Etcd {
		t.Spare = new(max(t.Current-quorum.Majority.Of(max(t.Total, group)), 0))
	}
	for range result.Missing {
		missing := tier.Missing(rules.Minimum)
		s := MemberStatus{Identity: missing.Identity, RecentLagSeconds: []float64{}}
		s.set(missing.State, missing.Cause)
		t.Members = append(t.Members, s)
	}
	makeNamesUnique(t.Members)
	if !result.Met {
		data.gaps = nil // Their count says more.
	}
	data.enough = !result.Met || votes.Yes-uncompared >= result.Required
	return t, data
}

func (s *MemberStatus) set(state observer.State, why *cause.Cause) {
	s.State, s.Message = state, why.Error()
	if state != StateCurrent {
		s.Reason = why.ReasonOr(string(state))
	}
}

// makeNamesUnique numbers equal names, since they label series: "m", "m #2".
func makeNamesUnique(members []MemberStatus) {
	taken := make(map[string]bool, len(members))
	for i := range members {
		name := members[i].Name
		for n := 2; taken[members[i].Name]; n++ {
			members[i].Name = fmt.Sprintf("%s #%d", name, n)
		}
		taken[members[i].Name] = true
	}
}

func sortedSet(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

// seconds rounds to a millisecond, which keeps the JSON short.
func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1e3 }
