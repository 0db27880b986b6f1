package compare

import (
	"slices"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/quorum"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/versioner"
)

// Copy is a key as one member holds it. Its version is zero if the member lacks it.
type Copy struct {
	// Member is its index in the tally.
	Member  int
	Voting  bool
	Digest  uint64
	Version versioner.Version
}

// Blame sorts copies that are not all alike into sides, marks the members that quorum.Blame blames, and describes the difference.
func (t *Tally) Blame(key string, copies []Copy, outvoted, tied *cause.Cause) tier.Difference {
	// To the count, the zero value is no side, but an absent key is one.
	type shown struct {
		read   bool
		digest uint64
	}
	votes := make([]quorum.Side[shown], len(copies))
	for i, c := range copies {
		votes[i] = quorum.Side[shown]{Shown: shown{true, c.Digest}, Voting: c.Voting}
	}
	d := tier.Difference{Tier: t.Tier, Key: tier.Key(key)}
	sideOf := map[shown]int{}
	for i, c := range copies {
		against, isOutvoted := quorum.Blame(votes, i)
		if isOutvoted {
			t.Mark(c.Member, tier.StateDiverged, outvoted)
		} else if len(against) > 0 {
			t.Mark(c.Member, tier.StateDiverged, tied)
		}
		if _, known := sideOf[votes[i].Shown]; !known {
			sideOf[votes[i].Shown] = len(d.Sides)
			d.Sides = append(d.Sides, tier.Side{Present: c.Version != 0, Sound: len(against) == 0})
		}
		side := &d.Sides[sideOf[votes[i].Shown]]
		side.Members = append(side.Members, tier.Holder{Name: t.Members[c.Member].Name, ResourceVersion: c.Version})
	}
	if sound := slices.IndexFunc(d.Sides, func(s tier.Side) bool { return s.Sound }); sound > 0 {
		d.Sides[0], d.Sides[sound] = d.Sides[sound], d.Sides[0]
	}
	d.Kind = kindOf(d.Sides[0], d.Sides[1])
	return d
}

func kindOf(first, second tier.Side) tier.DifferenceKind {
	switch {
	case !first.Sound:
		return tier.DifferenceTied
	case !first.Present:
		return tier.DifferenceExtra
	case !second.Present:
		return tier.DifferenceMissing
	}
	return tier.DifferenceAltered
}
