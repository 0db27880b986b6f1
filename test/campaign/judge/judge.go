package judge

import (
	"fmt"
	"slices"
	"time"
)

const (
	// Patient is how long the status, a write or a member in a diff may take. Once stalls have
	// taken half of a wait, nothing is held to have been in time.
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
	Unnoticed  Offence = "unnoticed"
)

// A Violation is an offence in one answer, or else in the status or a comparison, and then it has no Question.
type Violation struct {
	Offence  Offence
	Reason   string
	When     Span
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
	// MustPass counts the questions that had to pass.
	MustPass int
	// Allowed counts the answers that only a limit keeps from being a violation.
	Allowed map[Limit]int
	// Stops counts the yeses to Stopping that were acted on, and Noticed the faults that the status showed.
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
	for limit, n := range other.Allowed {
		r.allow(limit, n)
	}
	r.Stops += other.Stops
	r.Noticed += other.Noticed
	r.Compared += other.Compared
	r.Cleared += other.Cleared
	r.Located += other.Located
	r.Overrun = max(r.Overrun, other.Overrun)
	r.CommandOverrun = max(r.CommandOverrun, other.CommandOverrun)
}

func (r *Ruling) allow(limit Limit, n int) {
	if r.Allowed == nil {
		r.Allowed = map[Limit]int{}
	}
	r.Allowed[limit] += n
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
	for _, look := range h.Looks {
		r.checkLook(l, look)
	}
	for _, c := range h.Comparisons {
		r.checkComparison(l, c)
	}
	return r
}

func (r *Ruling) check(l *index, q *Question) {
	report := func(offence Offence, reason string) {
		if reason != "" {
			r.Violations = append(r.Violations, Violation{offence, reason, q.Span, *q})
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
	offence, found := FalseAlarm, finding{}
	if q.Verdict == Observed {
		offence, found = FalseYes, l.ruleOnYes(q)
	} else {
		found = l.ruleOnNo(q, mustPass)
	}
	switch {
	case found.limit != "":
		r.allow(found.limit, 1)
	case found.wrong != "":
		report(offence, found.wrong)
	case q.Verdict == Observed && found.verified:
		r.Verified++
	case q.Verdict == Observed:
		r.Unverified++
	case l.truthOf(q, l.eras[l.eraAt(q.End)]) == untrue:
		r.Refused++
	}
	if q.Stopped != (Span{}) {
		r.Stops++
	}
}

// A finding is what the history says of an answer, or of one server's part in it.
type finding struct {
	// wrong is empty if nothing is. limit, if set, allows it.
	wrong string
	limit Limit
	// verified says that all of a yes could be checked.
	verified bool
}

// checkDeadline says how an answer was late, if it was.
func (r *Ruling) checkDeadline(l *index, q *Question) string {
	timeout := q.Timeout
	if q.Via == Check && q.BareLatest() && timeout == Check.DefaultTimeout() {
		timeout += Patient // Its default bounds only the waiting, and not a comparison that advances.
	}
	if q.End-q.Start <= timeout {
		return ""
	}
	longest, allowed := &r.Overrun, Transit
	if q.Via != HTTP {
		longest, allowed = &r.CommandOverrun, CommandExit
	}
	overrun := l.elapsed(q.Span) - timeout
	if *longest = max(*longest, overrun); overrun > allowed {
		return fmt.Sprintf("%v past its deadline, beside stalls", overrun)
	}
	return ""
}

// checkLook wants the status to show what is wrong, and nothing else.
func (r *Ruling) checkLook(l *index, look Look) {
	offence, inTime := FalseAlarm, l.elapsed(look.Span) >= look.Limit/2
	switch {
	case slices.Equal(look.Got, look.Want):
		r.Noticed += len(look.Want)
		return
	case len(look.Want) > 0 && slices.ContainsFunc(look.Got, func(name string) bool { return !slices.Contains(look.Want, name) }):
	case !inTime:
		return
	case len(look.Want) > 0:
		offence = Unnoticed
	}
	reason := fmt.Sprintf("the status showed %v and not %v, at %v", look.Got, look.Want, look.Span)
	r.Violations = append(r.Violations, Violation{Offence: offence, Reason: reason, When: look.Span})
}
