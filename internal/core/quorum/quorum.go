// Package quorum holds the rules for counting members: who has a vote, how many are required, and who is
// to blame when they disagree. It has no clock, socket or state. The gate, the health signal and the
// test of cluster identity all count here.
package quorum

import "slices"

// Quorum is All, Majority, or a number of votes from 1 up. Zero means All.
type Quorum int

// The quorums that follow the size of the membership.
const (
	All      Quorum = -1
	Majority Quorum = -2
)

// Of returns the votes required of that many voters. It is never below one, so that no members never pass.
func (q Quorum) Of(voters int) int {
	switch {
	case q > 0:
		return int(q)
	case q == Majority:
		return voters/2 + 1
	}
	return max(voters, 1)
}

// Vote is what one voter adds to a Tally.
type Vote int

// The votes.
const (
	Open     Vote = iota // it may yet turn into a yes
	Yes                  // it counts
	No                   // waiting will not help
	Stopping             // it is about to be stopped, and is not asked
)

// Tally is the votes so far.
type Tally struct{ Total, Yes, Open, Stopping int }

// Add counts one voter.
func (t *Tally) Add(v Vote) {
	t.Total++
	switch v {
	case Open:
		t.Open++
	case Yes:
		t.Yes++
	case Stopping:
		t.Stopping++
	}
}

// Rules are what a tier's votes are held to.
type Rules struct {
	Quorum Quorum
	// Minimum is the fewest voters to count, however few are listed.
	Minimum int
	// Stopping asks whether members may be stopped. All the others are then required.
	Stopping bool
	// Group is the size of a consensus group, of which a majority must stay up.
	// It is zero where one member can serve alone.
	Group int
}

// Result is a tally held to its rules.
type Result struct {
	// Total includes Missing, the voters that Rules.Minimum expects and nobody listed.
	Total, Missing, Required int
	// Met says that the quorum is reached, and Lost that waiting cannot reach it.
	Met, Lost bool
}

// Result applies the rules.
func (t Tally) Result(rules Rules) Result {
	r := Result{Total: max(t.Total, rules.Minimum)}
	r.Missing = r.Total - t.Total
	possible := t.Yes + t.Open + r.Missing
	if rules.Stopping {
		whole := max(r.Total, rules.Group)
		r.Required = max(whole-t.Stopping, int(rules.Quorum), 1)
		if rules.Group > 0 {
			r.Required = max(r.Required, Majority.Of(whole))
		}
	} else {
		r.Required = rules.Quorum.Of(r.Total)
		// A quorum above the members known waits for more to join.
		possible += max(r.Required-r.Total, 0)
	}
	r.Met, r.Lost = t.Yes >= r.Required, possible < r.Required
	return r
}

// Owner takes the ids that a tier's addresses showed, and returns which holds the vote of the i-th:
// the first with the same id. An address without an id is a member of its own.
func Owner(ids []string, i int) int {
	if ids[i] == "" {
		return i
	}
	return slices.Index(ids, ids[i])
}

// Side is what one member showed of something that all should show alike.
type Side[T comparable] struct {
	// Shown is the zero value for a member that showed nothing. It is neither blamed nor blames.
	Shown  T
	Voting bool
}

// Blame returns the members that contradict sides[i] with at least as many votes behind them as it has.
// So a tie blames every side. outvoted says that one of them has more.
func Blame[T comparable](sides []Side[T], i int) (against []int, outvoted bool) {
	votes := func(shown T) (n int) {
		for _, s := range sides {
			if s.Voting && s.Shown == shown {
				n++
			}
		}
		return n
	}
	var nothing T
	mine := sides[i].Shown
	for j, other := range sides {
		if mine == nothing || other.Shown == nothing || other.Shown == mine {
			continue
		}
		if lead := votes(other.Shown) - votes(mine); lead >= 0 {
			against, outvoted = append(against, j), outvoted || lead > 0
		}
	}
	return against, outvoted
}
