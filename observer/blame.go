package observer

import (
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/quorum"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// markDuplicates leaves each member one vote, that of its first address.
// Stopping any address stops the member, so that mark moves to the first too.
func markDuplicates(members []memberState) {
	ids := make([]string, 0, len(members))
	for i := range members {
		e := &members[i]
		ids = append(ids, e.id())
		// An id seen in another cluster says nothing about who is who in this one.
		if e.Evidence.State == StateDiverged {
			continue
		}
		if first := &members[quorum.Owner(ids, i)]; first != e {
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
func markContradictions(members []memberState) {
	resources := 0
	for i := range members {
		resources = max(resources, len(members[i].Evidence.ShownPerResource))
	}
	sides := make([]quorum.Side[uint64], len(members))
	for c := range len(comparisons) + resources {
		differs := cause.OtherChanges
		for i := range members {
			e, side := &members[i].Evidence, quorum.Side[uint64]{Voting: members[i].Voting}
			if r := c - len(comparisons); r < 0 {
				side.Shown, differs = comparisons[c].digest(e.Shown), comparisons[c].differs
			} else if r < len(e.ShownPerResource) {
				side.Shown = e.ShownPerResource[r]
			}
			sides[i] = side
		}
		for i := range members {
			against, outvoted := quorum.Blame(sides, i)
			if e := &members[i].Evidence; len(against) > 0 && e.State != StateDiverged {
				var names []string
				for _, j := range against {
					names = append(names, members[j].Name)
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
func (b tierState) markKnownDivergences(members []memberState) (warnings []*cause.Cause, inDoubt bool) {
	for _, f := range b.findings {
		i := slices.IndexFunc(members, func(e memberState) bool { return b.isSubject(&e, f.Subject) })
		q := findings.Question{
			SameResource: b.tier == Etcd || slices.Contains(b.roster.Resources, f.Resource),
			BareLatest:   b.bareLatest, Stopping: b.rules.Stopping,
		}
		switch {
		case i < 0 || slices.Contains([]State{StateDiverged, StateStopping, StateDuplicate}, members[i].Evidence.State):
		case f.Fails(q) && f.InDoubt:
			inDoubt = true
			if e := &members[i].Evidence; e.State == StateUnreachable {
				warnings = append(warnings, cause.HasDiverged(members[i].Name))
			} else {
				e.Mark(StateBehind, cause.RepairUnconfirmed)
			}
		case f.Fails(q):
			members[i].Evidence.Mark(StateDiverged, cause.FoundDiverged(f.Cause))
		default:
			// The member's yes is about this claim alone, and holds once another's has been compared with it.
			if e := &members[i].Evidence; q.SameResource && e.State == StateObserved && onlyYes(members) {
				e.Mark(StateBehind, cause.Comparing)
			}
			warnings = append(warnings, cause.HasDiverged(members[i].Name))
		}
	}
	return warnings, inDoubt
}

func (b tierState) isSubject(e *memberState, s findings.Subject) bool {
	if s.ID != "" {
		return s.Tier == b.tier && s.ID == e.id() && (s.Store != "") == b.roster.Secondary
	}
	return s.Tier == b.tier && s.Endpoint == e.Endpoint && s.Instance == e.Instance
}

// onlyYes reports whether just one of several members has observed the claim.
func onlyYes(members []memberState) bool {
	var asked, yes int
	for i := range members {
		switch members[i].Evidence.State {
		case StateDuplicate, StateStopping:
			continue
		case StateObserved:
			yes++
		}
		asked++
	}
	return yes == 1 && asked > 1
}
