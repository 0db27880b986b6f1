package observer

import "strings"

// markDuplicates leaves each member one vote, that of its first address.
// Stopping any address stops the member, so that mark moves to the first too.
func markDuplicates(seats []seat) {
	for i := range seats {
		s := &seats[i]
		// An id seen in another cluster says nothing about who is who in this one.
		if s.id() == "" || s.Evidence.State == StateDiverged {
			continue
		}
		for j := range seats[:i] {
			first := &seats[j]
			if first.id() != s.id() || first.Evidence.State == StateDuplicate {
				continue
			}
			if s.Evidence.State == StateStopping {
				first.Evidence = Evidence{State: StateStopping, ID: s.id()}
			}
			s.Evidence = Evidence{State: StateDuplicate, ID: s.id(), Message: "the same member as " + first.label()}
			break
		}
	}
}

// facets are the ways in which two members can be compared.
var facets = [...]struct {
	of   func(Digests) uint64
	what string
}{
	{func(d Digests) uint64 { return d.Object }, "it holds something else for that key or object"},
	{func(d Digests) uint64 { return d.Revision }, "it shows other changes at that version"},
	{func(d Digests) uint64 { return d.Watched }, "it shows other changes at that version"},
	{func(d Digests) uint64 { return d.Store }, "its store has other contents"},
}

// markContradictions marks as diverged each member that differs from a side
// with at least as many voters as its own. In a tie that is every side.
func markContradictions(seats []seat) {
	for _, facet := range facets {
		for i := range seats {
			mine := facet.of(seats[i].Evidence.Shown)
			if mine == 0 || seats[i].Evidence.State == StateDiverged {
				continue
			}
			var against []string
			for _, other := range seats {
				theirs := facet.of(other.Evidence.Shown)
				if theirs != 0 && theirs != mine && votesFor(seats, facet.of, theirs) >= votesFor(seats, facet.of, mine) {
					against = append(against, other.Name)
				}
			}
			if len(against) > 0 {
				seats[i].Evidence.State = StateDiverged
				seats[i].Evidence.Message = facet.what + " than " + strings.Join(against, " and ")
			}
		}
	}
}

func votesFor(seats []seat, of func(Digests) uint64, digest uint64) (votes int) {
	for _, s := range seats {
		if s.Voting && of(s.Evidence.Shown) == digest {
			votes++
		}
	}
	return votes
}
