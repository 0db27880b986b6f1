package health

import (
	"slices"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/quorum"
	"github.com/rvobserver/rvobserver/versioner"
)

// settleAfter gives the other members time to take a side, and each a heartbeat. Only a member heard after
// a conflict began takes part in it, so that a dead session from before a restore does not.
const settleAfter = time.Second

// conflict is a version at which two watches showed different things.
type conflict struct {
	version versioner.Version
	at      time.Time
}

func (g *group) diverged(m *member) bool {
	_, found := g.record.Of(m.subject)
	return found
}

// outvoted reports whether m has been found wrong at a past version, and not in a tie.
func (g *group) outvoted(m *member) bool {
	f, found := g.record.Of(m.subject)
	return found && f.Source == findings.Past && len(f.TiedWith) == 0
}

func (g *group) addConflict(e event) {
	i, known := slices.BinarySearchFunc(g.conflicts, e.version, func(c conflict, v versioner.Version) int { return c.version.Compare(v) })
	if !known && len(g.conflicts) < maxEvents {
		g.conflicts = slices.Insert(g.conflicts, i, conflict{e.version, e.at()})
	}
}

// settleConflicts reports whether any that was due blamed a member.
func (g *group) settleConflicts(now time.Time) (blamed bool) {
	g.conflicts = slices.DeleteFunc(g.conflicts, func(c conflict) bool {
		due := now.Sub(c.at) >= settleAfter
		if due && g.settle(c) {
			blamed = true
			if c.version > g.counted {
				g.counted = c.version
				g.divergedRevisions++
			}
		}
		return due
	})
	return blamed
}

// settle records each member that quorum.Blame blames, and reports whether there was one.
func (g *group) settle(c conflict) (blamed bool) {
	sides := make([]quorum.Side[uint64], len(g.members))
	for i, m := range g.members {
		if e, ok := m.events.at(c.version); ok && m.listed && m.feed.LastHeard.After(c.at) && !m.duplicate {
			sides[i] = quorum.Side[uint64]{Shown: e.digest, Voting: m.feed.Member.Voting && !g.outvoted(m)}
		}
	}
	for i, m := range g.members {
		against, outvoted := quorum.Blame(sides, i)
		blamed = blamed || len(against) > 0
		won := len(against) == 0 && slices.ContainsFunc(sides, func(s quorum.Side[uint64]) bool { return s.Voting && s.Shown != sides[i].Shown })
		if sides[i].Shown == 0 {
			continue
		}
		if g.outvoted(m) {
			if len(against) > 0 {
				g.record.Add(findings.Finding{Subject: m.subject, Source: findings.Past, Version: c.version})
			}
			continue
		}
		if won || outvoted {
			g.record.Clear(m.subject, findings.Past) // Either ends an earlier tie.
		}
		f := findings.Finding{Subject: m.subject, Source: findings.Past, Version: c.version, InDoubt: !m.live}
		var names []string
		for _, j := range against {
			names = append(names, g.members[j].name())
			if !outvoted {
				f.TiedWith = append(f.TiedWith, g.members[j].subject)
			}
		}
		if len(names) > 0 {
			f.Cause = cause.OtherEvents(strings.Join(names, " and "))
			g.record.Add(f)
		}
	}
	return blamed
}

// pastDivergence is a Divergence, and whom it is about.
type pastDivergence struct {
	Divergence
	group    groupID
	subjects []findings.Subject
}

// hasRepaired needs those that are still members to answer, since some findings end with a connection.
func (g *group) hasRepaired(d pastDivergence) bool {
	stands := func(s findings.Subject) bool { _, found := g.record.Of(s); return found }
	answers := func(m *member) bool { return m.listed && m.feed.Up }
	silent := func(m *member) bool { return slices.Contains(d.subjects, m.subject) && !answers(m) }
	return !slices.ContainsFunc(d.subjects, stands) && slices.ContainsFunc(g.members, answers) && !slices.ContainsFunc(g.members, silent)
}

// newDivergence describes the members that have diverged since the last update.
// It counts the revision, unless a conflict has done so or is still to.
func (g *group) newDivergence(now time.Time, counted bool) (pastDivergence, bool) {
	d := pastDivergence{Divergence: Divergence{Time: now, Tier: g.tier, Resource: g.label()}, group: g.groupID}
	for _, m := range g.members {
		if f, isNew := g.record.Announce(m.subject); isNew {
			if len(d.Members) == 0 {
				d.ResourceVersion, d.Message = f.Version, f.Cause.Error()
			}
			d.Members, d.subjects = append(d.Members, m.name()), append(d.subjects, m.subject)
		}
	}
	if len(d.Members) > 0 && !counted && len(g.conflicts) == 0 {
		g.counted = max(g.counted, d.ResourceVersion)
		g.divergedRevisions++
	}
	return d, len(d.Members) > 0
}
