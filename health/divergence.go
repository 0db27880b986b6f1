package health

import (
	"slices"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// settleAfter gives the other members time to take a side, and each a heartbeat. Only a member heard
// after a dispute began has a say, so that a dead session from before a restore has none.
const settleAfter = time.Second

// dispute is a version at which two watches showed different things.
type dispute struct {
	version versioner.Version
	at      time.Time
}

// accusation is proof that a member has diverged, which asking again would not find again.
type accusation struct {
	message string
	version versioner.Version
	// accused is the member alone or, in a tie, every side. A repair takes a restart,
	// so the accusation stands until one of them has a new session or leaves.
	accused []*member
	// counted says that divergedRevisions includes it.
	counted bool
}

func (m *member) outvoted() bool { return m.accusation != nil && len(m.accusation.accused) == 1 }

// divergence returns the proof that m has diverged, or nil.
func (m *member) divergence() *accusation {
	switch {
	case m.accusation != nil:
		return m.accusation
	case m.feed.State == observer.StateDiverged:
		return &accusation{message: m.feed.Message}
	}
	return m.probe.diverged
}

// withdraw drops the accusations that rest on who.
func (g *group) withdraw(who *member) {
	for _, m := range g.members {
		if m.accusation != nil && slices.Contains(m.accusation.accused, who) {
			m.accusation = nil
		}
	}
}

func (g *group) dispute(s sighting) {
	i, known := slices.BinarySearchFunc(g.disputes, s.version, func(d dispute, v versioner.Version) int { return d.version.Compare(v) })
	if !known && len(g.disputes) < maxSightings {
		g.disputes = slices.Insert(g.disputes, i, dispute{s.version, s.at})
	}
}

func (g *group) settleDisputes(now time.Time) {
	g.disputes = slices.DeleteFunc(g.disputes, func(d dispute) bool {
		if now.Sub(d.at) < settleAfter {
			return false
		}
		if g.settle(d) && d.version > g.counted {
			g.counted = d.version
			g.divergedRevisions++
		}
		return true
	})
}

// witness is a member with a say in a dispute.
type witness struct {
	*member
	digest uint64
}

// settle accuses each member that differs from a side with at least as many votes as
// its own, and reports whether there was one.
func (g *group) settle(d dispute) (contradicted bool) {
	var witnesses []witness
	votes := map[uint64]int{}
	for _, m := range g.members {
		s, ok := m.sightings.at(d.version)
		if !ok || !m.listed || !m.feed.LastHeard.After(d.at) || g.duplicate(m) {
			continue
		}
		witnesses = append(witnesses, witness{m, s.digest})
		if m.feed.Member.Voting && !m.outvoted() {
			votes[s.digest]++
		}
	}
	for _, w := range witnesses {
		var against []string
		tied, lost := []*member{w.member}, false
		for _, other := range witnesses {
			if other.digest != w.digest && votes[other.digest] >= votes[w.digest] {
				against, tied = append(against, other.name()), append(tied, other.member)
				lost = lost || votes[other.digest] > votes[w.digest]
			}
		}
		contradicted = contradicted || len(against) > 0
		if lost {
			tied = tied[:1]
		}
		switch {
		case w.outvoted():
		case len(against) == 0 && len(votes) > 1:
			// It has won, which ends any earlier tie.
			w.accusation = nil
		case lost || len(against) > 0 && w.accusation == nil:
			message := "its watch showed other changes than that of " + strings.Join(against, " and ")
			w.accusation = &accusation{message: message, version: d.version, accused: tied, counted: true}
		}
	}
	return contradicted
}

// newDivergence describes the members that have diverged since the last look.
func (g *group) newDivergence(now time.Time) (Divergence, bool) {
	d := Divergence{Time: now, Tier: g.tier, Resource: g.label()}
	// An open dispute will do the counting.
	counted := len(g.disputes) > 0
	for _, m := range g.members {
		proof := m.divergence()
		if proof != nil && !m.wasDiverged {
			if d.Members = append(d.Members, m.name()); len(d.Members) == 1 {
				d.ResourceVersion, d.Message = proof.version, proof.message
			}
			counted = counted || proof.counted
		}
		m.wasDiverged = proof != nil
	}
	if len(d.Members) > 0 && !counted {
		g.counted = max(g.counted, d.ResourceVersion)
		g.divergedRevisions++
	}
	return d, len(d.Members) > 0
}
