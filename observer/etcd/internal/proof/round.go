package proof

import (
	"cmp"
	"context"
	"sync"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/membership"
	"github.com/rvobserver/rvobserver/versioner"
)

// Round is what the voters know together about one question for latest.
type Round struct {
	// stopping asks for the absence of any alarm, even NOSPACE.
	stopping bool
	// expected is how many voters are likely to join. No evidence depends on it.
	expected int

	mu sync.Mutex
	// firstReads holds each voter's first linearizable read of this attempt.
	firstReads map[*session]membership.Reading
	now        goal
}

// goal is what every voter must prove. A proof counts until it changes.
type goal struct {
	// attempt goes up when a compaction takes the target away or the membership changes, and all must read again.
	attempt int
	// target is the highest of the first reads, and zero while there is none. It falls if that voter leaves.
	target versioner.Version
	// busy is set once a voter's revision has changed between two of its reads.
	busy bool
	// joins counts the first reads, and listsDiffer says that they came with different member lists.
	joins       int
	listsDiffer bool
	changed     chan struct{}
}

// NewRound returns the round of a question that is about to be put to the members.
func NewRound(q tier.Question, members []*membership.Member) *Round {
	r := &Round{
		stopping: q.Strict, expected: -len(q.Stopping),
		firstReads: map[*session]membership.Reading{}, now: goal{changed: make(chan struct{})},
	}
	for _, m := range members {
		if s, why := m.Session(); m.Voting && (s != nil || why.State == tier.StatePending) {
			r.expected++
		}
	}
	return r
}

func (r *Round) goal() goal {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.now
}

// update changes the goal, unless the attempt that the change belongs to is over.
func (r *Round) update(attempt int, change func(*goal)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if attempt != r.now.attempt {
		return
	}
	change(&r.now)
	r.now.target, r.now.listsDiffer = 0, false
	var members uint64
	for _, first := range r.firstReads {
		r.now.target = max(r.now.target, first.Version)
		members = cmp.Or(members, first.Members)
		r.now.listsDiffer = r.now.listsDiffer || first.Members != 0 && first.Members != members
	}
	async.Broadcast(&r.now.changed)
}

// join changes the goal even if the target stays: the others must read again after this voter has.
func (r *Round) join(attempt int, s *session, first membership.Reading) {
	r.update(attempt, func(g *goal) {
		r.firstReads[s] = first
		g.joins++
	})
}

// leave forgets a session that has broken.
func (r *Round) leave(attempt int, s *session) {
	r.update(attempt, func(*goal) { delete(r.firstReads, s) })
}

func (r *Round) startOver(attempt int) {
	r.update(attempt, func(g *goal) {
		clear(r.firstReads)
		g.attempt, g.busy = g.attempt+1, false
	})
}

// awaitChange reports false if ctx ends first.
func (g goal) awaitChange(ctx context.Context) bool {
	select {
	case <-g.changed:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// bind makes evidence lapse with the goal that it was given for.
func (g goal) bind(e tier.Evidence) tier.Evidence {
	e.Target, e.Conditions.NotSuperseded = g.target, g.changed
	return e
}
