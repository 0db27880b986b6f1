package observer

import (
	"cmp"
	"slices"
)

// ballot is all that the verdict on one tier depends on.
type ballot struct {
	tier   TierName
	roster Roster
	quorum Quorum
	// minimum is the fewest voters to count, however few are listed.
	minimum int
	// stopping is set on every tier once the question stops a member of any.
	stopping bool
	seats    []seat
}

// seat is one member and its last word.
type seat struct {
	Identity
	Evidence Evidence
	elapsed  float64
}

// tally is the count of one ballot.
type tally struct {
	TierReport
	// verdict is what this tier would answer if the question ended now.
	verdict Verdict
	// settled means that waiting cannot turn a no into a yes, nor is needed for a yes.
	settled bool
	// awaited is set while a voter that may be connected has not had its last word,
	// and heardOut once every voter has had it and every other member has spoken.
	awaited, heardOut bool
}

// precedence orders the verdicts of tiers: the first one present is the answer.
var precedence = [...]Verdict{VerdictDiverged, VerdictMismatch, VerdictExpired, VerdictUnavailable, VerdictTimeout, VerdictObserved}

// decide gives the verdict if the question ended now, and whether it is settled.
// With late set, the deadline has passed. It reads nothing but its arguments.
func decide(ballots []ballot, late bool) (verdict Verdict, settled bool, tallies []tally) {
	if len(ballots) == 0 {
		return VerdictUnavailable, true, nil
	}
	tallies = make([]tally, len(ballots))
	first := len(precedence) - 1
	for i, b := range ballots {
		tallies[i] = count(b, late)
		first = min(first, slices.Index(precedence[:], tallies[i].verdict))
	}
	verdict = precedence[first]
	settled = slices.ContainsFunc(tallies, func(t tally) bool { return t.verdict == verdict && t.settled })
	return verdict, settled, tallies
}

func count(b ballot, late bool) tally {
	seats := slices.Clone(b.seats)
	markDuplicates(seats)
	markContradictions(seats)

	t := tally{TierReport: TierReport{Tier: b.tier, Resource: b.roster.Resource}, heardOut: true}
	t.Members = make([]MemberReport, 0, len(seats))
	var open, stopped int
	var diverged, mismatch, expired, answered bool
	for _, s := range seats {
		e := s.Evidence
		m := s.report(late)
		t.ResourceVersion = max(t.ResourceVersion, e.Target)
		diverged = diverged || m.State == StateDiverged
		t.heardOut = t.heardOut && m.State != StatePending
		if m.State == StateDuplicate && b.roster.Discovered {
			m.Voting = false
		}
		t.Members = append(t.Members, m)
		if !m.Voting {
			continue
		}
		t.Total++
		mismatch = mismatch || m.State == StateMismatch
		expired = expired || m.State == StateExpired
		answered = answered || !slices.Contains([]State{StatePending, StateUnreachable, StateStopping}, m.State)
		switch {
		case m.State == StateObserved:
			t.Observed++
		case m.State == StateStopping:
			stopped++
		case !e.final():
			open++
			t.heardOut = false
			t.awaited = t.awaited || m.State != StateUnreachable
		}
	}
	for ; b.roster.Unknown == "" && t.Total < b.minimum; t.Total++ {
		t.Members = append(t.Members, missingMember(b.minimum))
		t.heardOut = false
		open++
	}

	t.Required = b.quorum.Of(t.Total)
	if b.stopping {
		whole := max(t.Total, b.roster.Voters)
		t.Required = max(whole-stopped, int(b.quorum), 1)
		if b.roster.Voters > 0 {
			t.Required = max(t.Required, Majority.Of(whole))
		}
	} else {
		// A quorum above the members known waits for more to join.
		open += max(t.Required-t.Total, 0)
	}
	lost := t.Observed+open < t.Required
	if b.roster.Unknown != "" {
		lost = t.Total > 0 && t.heardOut && t.Observed == 0
	}

	t.settled = true
	switch {
	case diverged:
		t.verdict = VerdictDiverged
	case t.Observed >= t.Required && b.roster.Unknown == "":
		t.verdict = VerdictObserved
	case lost && mismatch:
		t.verdict = VerdictMismatch
	case lost && expired:
		t.verdict = VerdictExpired
	case lost:
		t.verdict = VerdictUnavailable
	case late && !answered:
		t.verdict = VerdictUnavailable
	default:
		t.verdict, t.settled = VerdictTimeout, late
	}
	return t
}

func (s seat) report(late bool) MemberReport {
	e := s.Evidence
	m := MemberReport{Identity: s.Identity, State: cmp.Or(e.State, StatePending), ResourceVersion: e.Position, Message: e.Message}
	m.ID = s.id()
	if m.State == StateObserved {
		m.Evidence, m.Event = e.Basis, e.Event
	}
	if e.final() {
		m.ElapsedSeconds = s.elapsed
	}
	if late && m.State == StatePending {
		m.State, m.Message = StateUnreachable, cmp.Or(m.Message, "no answer by the deadline")
	}
	return m
}

func (s seat) id() string { return cmp.Or(s.Evidence.ID, s.ID) }
