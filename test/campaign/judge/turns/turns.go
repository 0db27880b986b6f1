// Package turns rules on a round in which several callers each stop a member of one etcd cluster.
package turns

import (
	"fmt"
	"slices"
	"time"
)

// A Round is what happened. Its times count from its start, and each span is no longer than the true one.
type Round struct {
	Members int
	Turns   []Turn
	// Stops are the times for which a command had a member down, and Cuts those for which one had no peers.
	Stops, Cuts []Span
	Writes      []Write
	// Exits has each run of the program that was not killed.
	Exits []Exit
	// Locked says that the lock's key was still there at the end.
	Locked bool
}

// A Span is a time in the life of one member.
type Span struct {
	Member   int
	From, To time.Duration
}

func (s Span) covers(t time.Duration) bool { return s.From <= t && t < s.To }

// A Turn is a command's run. One that returns early lasts until its member is started again.
type Turn struct {
	Span
	// Asked is when the caller began. Record is the revision at which it wrote its lock, if it wrote one.
	Asked  time.Duration
	Record int64
}

// A Write is a put that etcd acknowledged.
type Write struct {
	Sent, Acknowledged time.Duration
	Revision           int64
}

// An Exit is the end of a command line.
type Exit struct {
	Line string
	Code int
}

// Kind is the rule that a round broke.
type Kind string

// The kinds of violation.
const (
	Overlap    Kind = "overlap"
	LostQuorum Kind = "lost quorum"
	NoWrite    Kind = "no write"
	Stuck      Kind = "stuck"
)

// A Violation is one breach of a rule.
type Violation struct {
	Kind Kind
	What string
}

// Rule returns all that is wrong with a round.
func Rule(r Round) (found []Violation) {
	add := func(kind Kind, format string, args ...any) {
		found = append(found, Violation{kind, fmt.Sprintf(format, args...)})
	}
	for i, turn := range r.Turns {
		if other, ok := r.inTheWay(i); ok {
			add(Overlap, "m%d's command began at %v, before m%d's work was over", turn.Member, turn.From, other)
		}
		if left := r.left(turn); left <= r.Members/2 {
			add(LostQuorum, "m%d's command began at %v, and left %d of %d", turn.Member, turn.From, left, r.Members)
		}
	}
	for _, stop := range r.Stops {
		within := func(w Write) bool { return stop.covers(w.Sent) && stop.covers(w.Acknowledged) }
		if !slices.ContainsFunc(r.Writes, within) {
			add(NoWrite, "etcd took no write while m%d was down, from %v to %v", stop.Member, stop.From, stop.To)
		}
	}
	for _, exit := range r.Exits {
		if exit.Code != 0 {
			add(Stuck, "%s ended with the exit code %d", exit.Line, exit.Code)
		}
	}
	if r.Locked {
		add(Stuck, "the lock was left behind")
	}
	return found
}

// inTheWay returns a member whose command ran when turn i began, or another than its own that a command had left down.
func (r Round) inTheWay(i int) (member int, found bool) {
	turn := r.Turns[i]
	for j, other := range r.Turns {
		if j != i && other.covers(turn.From) {
			return other.Member, true
		}
	}
	for _, stop := range r.Stops {
		if stop.Member != turn.Member && stop.covers(turn.From) {
			return stop.Member, true
		}
	}
	return 0, false
}

// left counts the members that a turn leaves up and connected. Every other command counts against it,
// but a cut only if its caller could have known.
func (r Round) left(turn Turn) int {
	out := map[int]bool{turn.Member: true}
	spans := slices.Clone(r.Stops)
	for _, other := range r.Turns {
		spans = append(spans, other.Span)
	}
	for _, cut := range r.Cuts {
		if cut.From <= r.undecidedUntil(turn) {
			spans = append(spans, cut)
		}
	}
	for _, span := range spans {
		if span.covers(turn.From) {
			out[span.Member] = true
		}
	}
	return r.Members - len(out)
}

// undecidedUntil is the last moment that is known to come before the turn's record: a write that was sent then
// has a lower revision. Without a record, it is when the caller began.
func (r Round) undecidedUntil(turn Turn) time.Duration {
	last := turn.Asked
	for _, w := range r.Writes {
		if w.Revision < turn.Record {
			last = max(last, w.Sent)
		}
	}
	return last
}
