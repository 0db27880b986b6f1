package observer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/quorum"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// tierState is all that the verdict on one tier depends on.
type tierState struct {
	tier   TierName
	roster tier.Roster
	// rules.Stopping is set on every tier once the question stops a member of any.
	rules   quorum.Rules
	members []memberState
	// findings are those that stand, and bareLatest says that the claim is a latest without a key or name.
	findings   []findings.Finding
	bareLatest bool
	repair     repair
}

// memberState is one member and its newest evidence.
type memberState struct {
	Identity
	Evidence tier.Evidence
	elapsed  float64
	// stops says that the question names it. own is how a member fares that is to be stopped.
	stops bool
	own   tier.Evidence
}

// tally is the count of one tierState.
type tally struct {
	TierReport
	// verdict is what this tier would answer if the question ended now.
	verdict Verdict
	// settled means that waiting cannot turn a no into a yes, nor is needed for a yes.
	settled bool
	// awaited is set while a voter that may be connected has no final state,
	// and allHeard once every voter has one and every other member has reported.
	awaited, allHeard bool
	// tooFewLeft says that the members which are not stopping could not make the quorum, whatever they answer.
	tooFewLeft bool
	// warnings name the standing divergences that the question does not cover, and the gaps in the evidence.
	warnings []*cause.Cause
	// inDoubt says that a finding which a repair may be about to end stands in the way of a yes.
	inDoubt bool
	// mayBeRepair says that faults were excused on behalf of a member which may yet turn out to be sound.
	mayBeRepair bool
}

// precedence orders the verdicts of tiers: the first one present is the answer.
var precedence = []Verdict{
	VerdictDiverged, VerdictMismatch, VerdictExpired, VerdictUnavailable, VerdictTimeout, VerdictObserved, VerdictEqual,
}

// overriding returns the one of two verdicts that stands for both.
func overriding(a, b Verdict) Verdict {
	return precedence[min(slices.Index(precedence, a), slices.Index(precedence, b))]
}

// obstacles are what stands in the way of an answer, other than the members' evidence.
type obstacles struct {
	// held names another host that holds the lock, and unread what has yet to be read for a stop.
	held, unread *cause.Cause
	// outdated says that a roster has changed since the members were listed.
	outdated bool
}

// decision is the answer if the question ended now.
type decision struct {
	verdict Verdict
	settled bool
	tallies []tally
	// obstacle, if set, is why the verdict is not that of the tallies.
	obstacle *cause.Cause
}

// decide reads nothing but its arguments. With late set, the deadline has passed.
func decide(states []tierState, o obstacles, late bool) decision {
	verdict, settled, tallies := count(states, late)
	switch {
	case o.held != nil:
		// The holder's work explains any fault, so asking again may help.
		return decision{verdict: VerdictTimeout, tallies: tallies, obstacle: o.held}
	case o.outdated || slices.ContainsFunc(tallies, func(t tally) bool { return t.mayBeRepair }):
		return decision{verdict: overriding(verdict, VerdictTimeout), tallies: tallies}
	case verdict == VerdictObserved && o.unread != nil:
		return decision{verdict: VerdictTimeout, tallies: tallies, obstacle: o.unread}
	}
	return decision{verdict: verdict, settled: settled, tallies: tallies}
}

// count gives the verdict of the members' evidence alone, and whether it is settled.
func count(states []tierState, late bool) (verdict Verdict, settled bool, tallies []tally) {
	tallies = make([]tally, len(states))
	verdict = VerdictObserved
	for i, b := range states {
		tallies[i] = b.tally(late)
		verdict = overriding(verdict, tallies[i].verdict)
	}
	settled = slices.ContainsFunc(tallies, func(t tally) bool { return t.verdict == verdict && t.settled })
	if settled && !late {
		for i := range tallies {
			excuseUnawaited(tallies[i].Members, verdict)
		}
	}
	return verdict, settled, tallies
}

// excuseUnawaited makes pending the members that an early verdict has not waited for. A no gives them a moment to
// reach the version, and a yes none. A fault that a member has shown, such as having no leader, stands.
func excuseUnawaited(members []MemberReport, verdict Verdict) {
	for i := range members {
		m := &members[i]
		short := m.Reason == string(cause.Behind) && verdict == VerdictObserved
		if m.State == StateBehind && (short || m.Reason == string(cause.Unconfirmed)) {
			m.Set(StatePending, nil)
		}
	}
}

func (b tierState) tally(late bool) tally {
	t := tally{TierReport: TierReport{Tier: b.tier, Resource: strings.Join(b.roster.Resources, ",")}, allHeard: true}
	members := slices.Clone(b.members)
	markDuplicates(members)
	markContradictions(members)
	t.warnings, t.inDoubt = b.markKnownDivergences(members)

	t.Members = make([]MemberReport, 0, len(members))
	var votes quorum.Tally
	var diverged, mismatch, expired, answered bool
	for i := range members {
		e, m := &members[i].Evidence, members[i].report(late)
		t.ResourceVersion = max(t.ResourceVersion, e.Target)
		diverged = diverged || m.State == StateDiverged
		t.allHeard, t.Sampled = t.allHeard && m.State != StatePending, t.Sampled || m.Sampled
		if m.State == StateDuplicate && b.roster.Discovered {
			m.Voting = false
		}
		t.Members = append(t.Members, m)
		if !m.Voting {
			continue
		}
		votes.Add(e.Vote())
		mismatch = mismatch || m.State == StateMismatch
		expired = expired || m.State == StateExpired
		answered = answered || queued(m) || m.State != StatePending && m.State != StateUnreachable && m.State != StateStopping
		t.awaited = t.awaited || !e.Settled() && m.State != StateUnreachable
	}

	known := b.roster.Unknown == nil
	b.rules.Group = b.roster.Voters
	if !known || b.roster.Secondary {
		b.rules.Minimum = 0
	}
	result := votes.Result(b.rules)
	if excused, wrongLeft, ok := b.excuse(members); ok {
		votes, diverged, t.inDoubt, t.mayBeRepair = excused, false, false, b.repair.best == undecided
		if result = votes.Result(b.rules); wrongLeft && result.Required == 1 && result.Missing == 0 {
			result.Required, result.Met = 0, true
		}
	}
	t.Observed, t.Required, t.Total = votes.Yes, result.Required, result.Total
	t.tooFewLeft = votes.Stopping > 0 && t.Total-votes.Stopping < t.Required
	t.allHeard = t.allHeard && votes.Open+result.Missing == 0
	for range result.Missing {
		t.Members = append(t.Members, tier.Missing(b.rules.Minimum))
	}
	if !known {
		// Without the membership there is no yes, and a no only once all who were tried have refused.
		result.Met, result.Lost = false, t.Total > 0 && t.allHeard && t.Observed == 0
	}

	t.settled = true
	switch {
	case diverged:
		t.verdict = VerdictDiverged
	case result.Met && !t.inDoubt:
		t.verdict = VerdictObserved
	case result.Lost && mismatch:
		t.verdict = VerdictMismatch
	case result.Lost && expired:
		t.verdict = VerdictExpired
	case result.Lost, late && !answered:
		t.verdict = VerdictUnavailable
	default:
		t.verdict, t.settled = VerdictTimeout, late
	}
	return t
}

func (n *memberState) report(late bool) MemberReport {
	e := &n.Evidence
	m := MemberReport{Identity: n.Identity, ResourceVersion: e.Position}
	m.ID = n.id()
	m.Set(cmp.Or(e.State, StatePending), e.Cause)
	if e.Settled() {
		m.ElapsedSeconds = n.elapsed
	}
	if late && m.State == StatePending && !queued(m) {
		m.Set(StateUnreachable, cmp.Or(m.Cause, cause.SilentAtDeadline))
	}
	if m.State == StateObserved {
		m.Evidence, m.Event = e.Basis, e.Event
	}
	return m
}

// queued reports whether we, and not the member, are why it has no evidence.
func queued(m MemberReport) bool {
	return m.State == StatePending && (m.Reason == string(cause.Queued) || m.Reason == string(cause.PutOff))
}

func (n *memberState) id() string { return cmp.Or(n.Evidence.ID, n.ID) }
