// Package compare holds what the tiers' comparisons share: the tally of findings, and the pace.
package compare

import (
	"cmp"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// Patience is how long a member may fail before the others are compared without it. It outlasts an election.
func Patience(opts tier.DiffOptions) time.Duration { return min(10*time.Second, opts.Timeout/3) }

// Tally collects the findings of one scope. Each member is pending until it is marked, or the tally finished.
type Tally struct {
	tier.DiffScope
	// Listed holds the first differences, up to Limit if that is above zero.
	Listed []tier.Difference
	Limit  int
	// Narrowed, Warnings and Broken are those of a tier.Comparison.
	Narrowed, Warnings []*cause.Cause
	Broken             []<-chan struct{}
	// cutShort says that a member was left out after it had been blamed, which its state does not show.
	cutShort bool
}

// Enter adds a member, and returns its index.
func (t *Tally) Enter(who tier.Identity) int {
	t.Members = append(t.Members, tier.MemberReport{Identity: who, State: tier.StatePending})
	return len(t.Members) - 1
}

// Mark sets a member's state. One that has diverged stays so, whatever fails later.
func (t *Tally) Mark(member int, state tier.State, why *cause.Cause) {
	if m := &t.Members[member]; m.State != tier.StateDiverged {
		m.Set(state, why)
	}
}

// LeaveOut marks a member that could not be read.
func (t *Tally) LeaveOut(member int, why tier.Evidence) {
	if why.State == "" || why.State == tier.StatePending {
		why.State, why.Cause = tier.StateUnreachable, cmp.Or(why.Cause, cause.Silent)
	}
	t.cutShort = t.cutShort || t.Members[member].State == tier.StateDiverged
	t.Mark(member, why.State, why.Cause)
}

// Add counts a difference of presence or value.
func (t *Tally) Add(d tier.Difference) {
	t.Differences++
	t.note(d)
	if t.Limit == 0 || len(t.Listed) < t.Limit {
		t.Listed = append(t.Listed, d)
	}
}

// AddRenumbered counts a key that differs in its revisions alone.
func (t *Tally) AddRenumbered(d tier.Difference) {
	t.Renumbered++
	t.note(d)
}

func (t *Tally) note(d tier.Difference) {
	if v := d.Version(); t.Earliest == 0 || v < t.Earliest {
		t.Earliest, t.EarliestKey = v, d.Key
	}
}

// Finish calls the members equal that were read to the end and never blamed.
func (t *Tally) Finish() {
	t.Finished = !t.cutShort
	for i := range t.Members {
		if m := &t.Members[i]; m.State == tier.StatePending {
			m.State = tier.StateEqual
		}
	}
}

// AddTo puts the findings into a report.
func (t *Tally) AddTo(r *tier.Comparison) {
	r.Scopes, r.Differences = append(r.Scopes, t.DiffScope), append(r.Differences, t.Listed...)
	r.Narrowed, r.Warnings = append(r.Narrowed, t.Narrowed...), append(r.Warnings, t.Warnings...)
	r.Broken = append(r.Broken, t.Broken...)
}
