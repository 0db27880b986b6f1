// Package compare holds what the tiers' comparisons share: the tally of findings, and the pace.
package compare

import (
	"cmp"
	"time"

	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/observer"
)

// Patience is how long a member may fail before the others are compared without it. It outlasts an election.
func Patience(opts observer.DiffOptions) time.Duration { return min(10*time.Second, opts.Timeout/3) }

// Tally collects the findings of one scope. Each member is pending until it is marked, or the tally finished.
type Tally struct {
	observer.DiffScope
	// Listed holds the first differences, up to Limit if that is above zero.
	Listed []observer.Difference
	Limit  int
	// cutShort says that a member was left out after it had been blamed, which its state does not show.
	cutShort bool
}

// Enter adds a member, and returns its index.
func (t *Tally) Enter(who observer.Identity) int {
	t.Members = append(t.Members, observer.MemberReport{Identity: who, State: observer.StatePending})
	return len(t.Members) - 1
}

// Mark sets a member's state. One that has diverged stays so, whatever fails later.
func (t *Tally) Mark(member int, state observer.State, why *cause.Cause) {
	if m := &t.Members[member]; m.State != observer.StateDiverged {
		m.State, m.Cause, m.Message, m.Reason = state, why, why.Words(cause.API), why.ReasonOr(string(state))
	}
}

// LeaveOut marks a member that could not be read.
func (t *Tally) LeaveOut(member int, why observer.Evidence) {
	if why.State == "" || why.State == observer.StatePending {
		why.State, why.Cause = observer.StateUnreachable, cmp.Or(why.Cause, cause.Silent)
	}
	t.cutShort = t.cutShort || t.Members[member].State == observer.StateDiverged
	t.Mark(member, why.State, why.Cause)
}

// Add counts a difference of presence or value.
func (t *Tally) Add(d observer.Difference) {
	t.Differences++
	t.note(d)
	if t.Limit == 0 || len(t.Listed) < t.Limit {
		t.Listed = append(t.Listed, d)
	}
}

// AddRenumbered counts a key that differs in its revisions alone.
func (t *Tally) AddRenumbered(d observer.Difference) {
	t.Renumbered++
	t.note(d)
}

func (t *Tally) note(d observer.Difference) {
	if v := d.Version(); t.Earliest == 0 || v < t.Earliest {
		t.Earliest, t.EarliestKey = v, d.Key
	}
}

// Finish calls the members equal that were read to the end and never blamed.
func (t *Tally) Finish() {
	t.Finished = !t.cutShort
	for i := range t.Members {
		if m := &t.Members[i]; m.State == observer.StatePending {
			m.State = observer.StateEqual
		}
	}
}

// AddTo puts the findings into a report.
func (t *Tally) AddTo(r *observer.DiffReport) {
	r.Scopes, r.Differences = append(r.Scopes, t.DiffScope), append(r.Differences, t.Listed...)
}
