package observer

import (
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/quorum"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// Stopping a member that is down or wrong is its repair, and leaves the rest no worse off. So the faults of
// others do not forbid it, as long as a sound majority of etcd is left, and a replica that is no worse than it.

// A member is taken for down once it has been so for this long. One that is behind may only be slow.
const unreachableFor, behindFor = 2 * time.Second, 10 * time.Second

// health is that of a member which is to be stopped, the best first.
type health int

const (
	sound health = iota
	undecided
	down
	wrong
)

// repair says how far a tier's count may excuse the faults of the members that are left.
type repair struct {
	// best is the health of the best member that is stopped in this tier. It is sound if this is no repair.
	best health
	// waited is how long the members have had to answer.
	waited time.Duration
}

func (r repair) isFault(e *tier.Evidence) bool {
	switch e.State {
	case StateUnreachable, StateUnready:
		return r.waited >= unreachableFor
	case StateBehind:
		return r.waited >= behindFor
	}
	return e.State == StateDiverged
}

// weighRepair applies to a question whether members may be stopped.
func (c *collector) weighRepair(states []tierState, compared, late bool) {
	if c.q.asksToStop() {
		c.probe(states)
		judgeRepair(states, time.Since(c.stopping.asked), compared, late)
	}
}

// judgeRepair sets each tier's repair. compared says that no comparison will show more, and late that nothing will.
func judgeRepair(states []tierState, waited time.Duration, compared, late bool) {
	worst := sound
	for i := range states {
		b := &states[i]
		b.repair = repair{best: wrong, waited: waited}
		for j := range b.members {
			if n := &b.members[j]; n.Evidence.State == StateStopping {
				h := b.healthOf(n, compared, late)
				b.repair.best, worst = min(b.repair.best, h), max(worst, h)
			}
		}
	}
	// A tier in which nothing is stopped goes by the other.
	for i := range states {
		states[i].repair.best = min(states[i].repair.best, worst)
	}
}

func (b *tierState) healthOf(n *memberState, compared, late bool) health {
	known := func(f findings.Finding) bool { return b.isSubject(n, f.Subject) && !f.InDoubt }
	switch {
	case n.own.State == StateDiverged || slices.ContainsFunc(b.findings, known):
		return wrong
	case b.repair.isFault(&n.own):
		return down
	case late || compared && n.own.Settled():
		return sound
	}
	return undecided
}

// excuse returns the votes with the faulty members left out, or false if this is no repair or too few would be left.
// wrongLeft says that no sound replica is left, but one that serves and is no worse than those that stop.
func (b *tierState) excuse(members []memberState) (votes quorum.Tally, wrongLeft, ok bool) {
	if b.repair.best == sound {
		return votes, false, false
	}
	for i := range members {
		switch n := &members[i]; {
		case b.repair.isFault(&n.Evidence):
			ok = true
			serves := n.Evidence.State == StateDiverged && n.Evidence.Cause.ReasonOr("") != string(cause.OtherCluster)
			wrongLeft = wrongLeft || serves && n.Voting
			if n.Voting {
				votes.Add(quorum.Stopping)
			}
		case n.Voting:
			votes.Add(n.Evidence.Vote())
		}
	}
	left := votes.Total - votes.Stopping
	if b.tier == Etcd {
		return votes, false, ok && left >= quorum.Majority.Of(max(votes.Total, b.roster.Voters))
	}
	wrongLeft = wrongLeft && left == 0 && b.repair.best != down
	return votes, wrongLeft, ok && (left > 0 || wrongLeft)
}

// probe asks the members that are to be stopped how they fare, once that may matter. They get a round
// of their own, so that what they show cannot count against the others.
func (c *collector) probe(states []tierState) {
	troubled := func(b tierState) bool { return len(b.inState(StateUnreachable, StateUnready, StateDiverged)) > 0 }
	if c.stopping.probed || !slices.ContainsFunc(states, troubled) && time.Since(c.stopping.asked) < unreachableFor {
		return
	}
	c.stopping.probed = true
	for i := range c.states {
		roster, _ := c.tiers[i].Members(c.q.forTiers()) // Without one, they stay undecided.
		for _, member := range roster.Members {
			who := member.Describe()
			for j := range c.states[i].members {
				if n := &c.states[i].members[j]; n.stops && n.SameNameAndAddress(who) {
					c.observe(c.asking[i], member, func(e tier.Evidence) { n.own = e })
				}
			}
		}
	}
}
