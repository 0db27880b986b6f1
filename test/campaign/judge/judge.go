package judge

import (
	"fmt"
	"slices"
	"time"
)

const (
	// Patient is the timeout within which a healthy cluster must pass. A question that has
	// less than half of it, once stalls are taken off, is not held to that.
	Patient = 10 * time.Second
	// Allowance is how long after its deadline an answer may arrive, beside stalls.
	Allowance = time.Second

	// maxStaleness is how long the gate may take to learn of a new voter, or of a restore beneath a cache.
	maxStaleness = 2 * time.Second
	// maxReadDelay is how soon a read must follow a yes to confirm it. A later one can only refute it.
	maxReadDelay = 250 * time.Millisecond
	// maxWriteDelay is how long an unacknowledged write may take to happen. It is longer than any fault.
	maxWriteDelay = 30 * time.Second
	// maxUnrecorded bounds the versions used after the last acknowledged write.
	maxUnrecorded = 10_000
	// longestReplay is how many revisions back the gate promises to look without a key.
	longestReplay = 10_000
)

// Offence is a broken promise.
type Offence string

// The offences.
const (
	FalseYes   Offence = "false yes"
	FalseAlarm Offence = "false alarm"
	Late       Offence = "late answer"
	NoAnswer   Offence = "no answer"
)

// A Violation is an offence in one answer.
type Violation struct {
	Offence  Offence
	Reason   string
	Question Question
}

func (v Violation) String() string {
	return fmt.Sprintf("%s: %s: %+v", v.Offence, v.Reason, v.Question)
}

// A Ruling is what a history shows. The zero value is that of an empty one.
type Ruling struct {
	Violations []Violation
	// Answered counts the questions that got a verdict, and InFault those among them that met an
	// unhealthy cluster. Unanswered ones met a gate that was down, and are in no other count.
	Answered, InFault, Unanswered int
	// Verified counts the yeses that a prompt read of every counted member confirmed.
	// Unverified ones were neither refuted nor confirmed.
	Verified, Unverified int
	// Refused counts the false claims that got a no.
	Refused int
	// MustPass counts the questions that had to pass, and Expired those excused as too old.
	MustPass, Expired int
	// Overrun is the longest that an answer took beyond its timeout, stalls included.
	Overrun time.Duration
}

// Add merges the ruling on another history.
func (r *Ruling) Add(other Ruling) {
	r.Violations = append(r.Violations, other.Violations...)
	r.Answered += other.Answered
	r.InFault += other.InFault
	r.Unanswered += other.Unanswered
	r.Verified += other.Verified
	r.Unverified += other.Unverified
	r.Refused += other.Refused
	r.MustPass += other.MustPass
	r.Expired += other.Expired
	r.Overrun = max(r.Overrun, other.Overrun)
}

// Of returns the violations of one kind.
func (r Ruling) Of(offence Offence) []Violation {
	return slices.DeleteFunc(slices.Clone(r.Violations), func(v Violation) bool { return v.Offence != offence })
}

// Rule checks every answer in a history against the promises.
func Rule(h History) (r Ruling) {
	l := newIndex(h)
	for i := range h.Questions {
		r.check(l, &h.Questions[i])
	}
	return r
}

func (r *Ruling) check(l *index, q *Question) {
	report := func(offence Offence, reason string) {
		if reason != "" {
			r.Violations = append(r.Violations, Violation{offence, reason, *q})
		}
	}
	overrun := q.End - q.Start - q.Timeout
	r.Overrun = max(r.Overrun, overrun)
	if overrun > Allowance && overrun-l.stalled(q.Span) > Allowance {
		report(Late, fmt.Sprintf("%v past its deadline", overrun))
	}
	if q.Verdict == "" {
		r.Unanswered++
		if !slices.ContainsFunc(l.Outages, q.overlaps) {
			report(NoAnswer, "the gate was running")
		}
		return
	}
	r.Answered++
	if !l.healthy(q.Span) {
		r.InFault++
	}
	mustPass := l.mustPass(q)
	if mustPass {
		r.MustPass++
	}
	if q.Verdict == Observed {
		wrong, verified := l.ruleOnYes(q)
		report(FalseYes, wrong)
		if verified {
			r.Verified++
		} else if wrong == "" {
			r.Unverified++
		}
		return
	}
	wrong := l.ruleOnNo(q, mustPass)
	report(FalseAlarm, wrong)
	if mustPass && wrong == "" {
		r.Expired++
	}
	if l.truthOf(q, l.eras[l.eraAt(q.End)]) == untrue {
		r.Refused++
	}
}
