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

// ballot is all that the verdict on one tier depends on.
type ballot struct {
	tier   TierName
	roster tier.Roster
	// rules.Stopping is set on every tier once the question stops a member of any.
	rules   quorum.Rules
	entries []entry
	// findings are those that stand, and bareLatest says that the claim is a latest without a key or name.
	findings   []findings.Finding
	bareLatest bool
}

// entry is one member and its newest evidence.
type entry struct {
	Identity
	Evidence tier.Evidence
	elapsed  float64
}

// tally is the count of one ballot.
type tally struct {
	TierReport
	// verdict is what this tier would answer if the question ended now.
	verdict Verdict
	// settled means that waiting cannot turn a no into a yes, nor is needed for a yes.
	settled bool
	// awaited is set while a voter that may be connected has no final state,
	// and allHeard once every voter has one and every other member has reported.
	awaited, allHeard bool
	// warnings name the standing divergences that the question does not cover, and the gaps in the evidence.
	warnings []*cause.Cause
	// inDoubt says that a finding which a repair may be about to end stands in the way of a yes.
	inDoubt bool
}

// precedence orders the verdicts of tiers: the first one present is the answer.
var precedence = []Verdict{
	VerdictDiverged, VerdictMismatch, VerdictExpired, VerdictUnavailable, VerdictTimeout, VerdictObserved, VerdictEqual,
}

// overriding returns the one of two verdicts that stands for both.
func overriding(a, b Verdict) Verdict {
	return precedence[min(slices.Index(precedence, a), slices.Index(precedence, b))]
}

// decide gives the verdict if the question ended now, and whether it is settled.
// With late set, the deadline has passed. It reads nothing but its arguments.
func decide(ballots []ballot, late bool) (verdict Verdict, settled bool, tallies []tally) {
	tallies = make([]tally, len(ballots))
	verdict = VerdictObserved
	for i, b := range ballots {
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

func (b ballot) tally(late bool) tally {
	t := tally{TierReport: TierReport{Tier: b.tier, Resource: strings.Join(b.roster.Resources, ",")}, allHeard: true}
	entries := slices.Clone(b.entries)
	markDuplicates(entries)
	markContradictions(entries)
	t.warnings, t.inDoubt = b.markKnownDivergences(entries)

	t.Members = make([]MemberReport, 0, len(entries))
	var votes quorum.Tally
	var diverged, mismatch, expired, answered bool
	for i := range entries {
		e, m := &entries[i].Evidence, entries[i].report(late)
		t.ResourceVersion = max(t.ResourceVersion, e.Target)
		diverged = diverged || m.State == StateDiverged
		t.allHeard = t.allHeard && m.State != StatePending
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
	t.Observed, t.Required, t.Total = votes.Yes, result.Required, result.Total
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

// markDuplicates leaves each member one vote, that of its first address.
// Stopping any address stops the member, so that mark moves to the first too.
func markDuplicates(entries []entry) {
	var ids []string
	for i := range entries {
		e := &entries[i]
		ids = append(ids, e.id())
		// An id seen in another cluster says nothing about who is who in this one.
		if e.Evidence.State == StateDiverged {
			continue
		}
		if first := &entries[quorum.Owner(ids, i)]; first != e {
			if e.Evidence.State == StateStopping {
				first.Evidence = tier.Evidence{State: StateStopping, ID: ids[i]}
			}
			e.Evidence = tier.Evidence{State: StateDuplicate, ID: ids[i], Cause: cause.SameMemberAs(label(first.Identity))}
		}
	}
}

// comparisons are the ways in which two members can contradict each other.
var comparisons = [...]struct {
	digest  func(tier.Digests) uint64
	differs func(from string) *cause.Cause
}{
	{func(d tier.Digests) uint64 { return d.Members }, cause.OtherMembers},
	{func(d tier.Digests) uint64 { return d.Object }, cause.OtherObject},
	{func(d tier.Digests) uint64 { return d.Revision }, cause.OtherChanges},
	{func(d tier.Digests) uint64 { return d.Watched }, cause.OtherChanges},
	{func(d tier.Digests) uint64 { return d.Store }, cause.OtherContents},
}

// markContradictions marks as diverged each member that quorum.Blame blames.
func markContradictions(entries []entry) {
	resources := 0
	for i := range entries {
		resources = max(resources, len(entries[i].Evidence.ShownPerResource))
	}
	for c := range len(comparisons) + resources {
		var sides []quorum.Side[uint64]
		differs := cause.OtherChanges
		for i := range entries {
			e, side := &entries[i].Evidence, quorum.Side[uint64]{Voting: entries[i].Voting}
			if r := c - len(comparisons); r < 0 {
				side.Shown, differs = comparisons[c].digest(e.Shown), comparisons[c].differs
			} else if r < len(e.ShownPerResource) {
				side.Shown = e.ShownPerResource[r]
			}
			sides = append(sides, side)
		}
		for i := range entries {
			against, outvoted := quorum.Blame(sides, i)
			if e := &entries[i].Evidence; len(against) > 0 && e.State != StateDiverged {
				var names []string
				for _, j := range against {
					names = append(names, entries[j].Name)
				}
				e.Mark(StateDiverged, differs(strings.Join(names, " and ")))
				if !outvoted {
					e.Cause = cause.InATie(e.Cause)
				}
			}
		}
	}
}

// markKnownDivergences applies the standing divergences. A diverged member may itself be stopped, since its repair takes that.
func (b ballot) markKnownDivergences(entries []entry) (warnings []*cause.Cause, inDoubt bool) {
	for _, f := range b.findings {
		i := slices.IndexFunc(entries, func(e entry) bool { return b.isSubject(&e, f.Subject) })
		q := findings.Question{
			SameResource: b.tier == Etcd || slices.Contains(b.roster.Resources, f.Resource),
			BareLatest:   b.bareLatest, Stopping: b.rules.Stopping,
		}
		switch {
		case i < 0 || slices.Contains([]State{StateDiverged, StateStopping, StateDuplicate}, entries[i].Evidence.State):
		case f.Fails(q) && f.InDoubt:
			inDoubt = true
			if e := &entries[i].Evidence; e.State == StateUnreachable {
				warnings = append(warnings, cause.HasDiverged(entries[i].Name))
			} else {
				e.Mark(StateBehind, cause.RepairUnconfirmed)
			}
		case f.Fails(q):
			entries[i].Evidence.Mark(StateDiverged, cause.FoundDiverged(f.Cause))
		default:
			// The member's yes is about this claim alone, and holds once another's has been compared with it.
			if e := &entries[i].Evidence; q.SameResource && e.State == StateObserved && onlyYes(entries) {
				e.Mark(StateBehind, cause.Comparing)
			}
			warnings = append(warnings, cause.HasDiverged(entries[i].Name))
		}
	}
	return warnings, inDoubt
}

func (b ballot) isSubject(e *entry, s findings.Subject) bool {
	if s.ID != "" {
		return s.Tier == b.tier && s.ID == e.id() && (s.Store != "") == b.roster.Secondary
	}
	return s.Tier == b.tier && s.Endpoint == e.Endpoint && s.Instance == e.Instance
}

// onlyYes reports whether just one of several members has observed the claim.
func onlyYes(entries []entry) bool {
	var members, yes int
	for i := range entries {
		switch entries[i].Evidence.State {
		case StateDuplicate, StateStopping:
			continue
		case StateObserved:
			yes++
		}
		members++
	}
	return yes == 1 && members > 1
}

func (n *entry) report(late bool) MemberReport {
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
func queued(m MemberReport) bool { return m.State == StatePending && m.Cause == cause.StillQueued }

func (n *entry) id() string { return cmp.Or(n.Evidence.ID, n.ID) }
