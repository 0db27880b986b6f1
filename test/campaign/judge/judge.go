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

	// maxReadDelay is how soon a read must follow a yes to confirm it. A later one can only refute it.
	maxReadDelay = 250 * time.Millisecond
	// maxWriteDelay is how long an unacknowledged write may take to happen. It is longer than any fault.
	maxWriteDelay = 30 * time.Second
	// maxUnrecorded bounds the versions used after the last acknowledged write.
	maxUnrecorded = 10_000
)

// Offence is a broken promise.
type Offence string

// The offences.
const (
	FalseYes   Offence = "false yes"
	FalseAlarm Offence = "false alarm"
	Late       Offence = "late answer"
	NoAnswer   Offence = "no answer"
	Unnoticed  Offence = "unnoticed loss"
)

// A Violation is an offence in one answer, or else in the status or a comparison, and then it has no Question.
type Violation struct {
	Offence  Offence
	Reason   string
	Question Question
}

func (v Violation) String() string {
	if v.Question.Span == (Span{}) {
		return fmt.Sprintf("%s: %s", v.Offence, v.Reason)
	}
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
	// MustPass counts the questions that had to pass, and Excused those that met a limit of the docs, such as the age of a version.
	MustPass, Excused int
	// Stops counts the yeses to Stopping that were acted on, and Noticed the lost events that the service found.
	Stops, Noticed int
	// Compared counts the comparisons, Cleared those that had to find nothing, and Located those that had to find damage.
	Compared, Cleared, Located int
	// Overrun is the longest that an answer over HTTP took beyond its timeout, less stalls. CommandOverrun is that of the command.
	Overrun, CommandOverrun time.Duration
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
	r.Excused += other.Excused
	r.Stops += other.Stops
	r.Noticed += other.Noticed
	r.Compared += other.Compared
	r.Cleared += other.Cleared
	r.Located += other.Located
	r.Overrun = max(r.Overrun, other.Overrun)
	r.CommandOverrun = max(r.CommandOverrun, other.CommandOverrun)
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
	for _, loss := range h.Losses {
		r.checkLoss(l, loss)
	}
	for _, c := range h.Comparisons {
		r.checkComparison(l, c)
	}
	return r
}

func (r *Ruling) check(l *index, q *Question) {
	report := func(offence Offence, reason string) {
		if reason != "" {
			r.Violations = append(r.Violations, Violation{offence, reason, *q})
		}
	}
	report(Late, r.checkDeadline(l, q))
	if q.Verdict == "" {
		r.Unanswered++
		if q.Via != HTTP || !slices.ContainsFunc(l.Outages, q.overlaps) {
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
		if q.Stopped != (Span{}) {
			r.Stops++
		}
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
		r.Excused++
	}
	if l.truthOf(q, l.eras[l.eraAt(q.End)]) == untrue {
		r.Refused++
	}
}

// checkDeadline says how an answer was late, if it was.
func (r *Ruling) checkDeadline(l *index, q *Question) string {
	if q.End-q.Start <= q.Timeout {
		return ""
	}
	longest, allowed := &r.Overrun, Transit
	if q.Via != HTTP {
		longest, allowed = &r.CommandOverrun, CommandExit
	}
	overrun := l.elapsed(q.Span) - q.Timeout
	if *longest = max(*longest, overrun); overrun > allowed {
		return fmt.Sprintf("%v past its deadline, beside stalls", overrun)
	}
	return ""
}

// checkLoss wants the replica that lost an event blamed, and no other.
func (r *Ruling) checkLoss(l *index, loss Loss) {
	what := fmt.Sprintf("%s lost the event of %s at %d, at %v", loss.Member, loss.Key, loss.Version, loss.Start)
	switch waited := l.elapsed(Span{loss.Start, loss.Looked}); {
	case slices.ContainsFunc(loss.Blamed, func(name string) bool { return name != loss.Member }):
		r.Violations = append(r.Violations, Violation{Offence: FalseAlarm, Reason: fmt.Sprintf("%s, and the status blamed %v", what, loss.Blamed)})
	case len(loss.Blamed) > 0:
		r.Noticed++
	case waited >= Patient/2:
		r.Violations = append(r.Violations, Violation{Offence: Unnoticed, Reason: fmt.Sprintf("%s, and the status did not show it in %v", what, waited)})
	}
}
