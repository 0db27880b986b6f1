package etcd

import (
	"sync"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// round is what the voters know together about one question for latest.
type round struct {
	// hash and ready ask for the comparison of stores, and for the absence of alarms.
	hash, ready bool

	mu sync.Mutex
	// firsts holds each voter's first linearizable read of this attempt.
	firsts map[*session]versioner.Version
	now    terms
}

// terms are what a voter must prove. Its proof stands until they change.
type terms struct {
	// attempt goes up when a compaction takes the target away, and all must read again.
	attempt int
	// target is the highest of the first reads, and zero while there is none.
	target versioner.Version
	// moved is set once a voter's revision has changed between two of its reads, or the cluster may be split.
	moved bool
	// compacted is the highest compact revision that a hash came with.
	compacted int64
	over      chan struct{}
}

func newRound(q observer.Question) *round {
	return &round{
		hash: q.Hash, ready: len(q.Stopping) > 0,
		firsts: map[*session]versioner.Version{}, now: terms{compacted: -1, over: make(chan struct{})},
	}
}

func (r *round) terms() terms {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.now
}

// amend changes the terms, unless the attempt that the change belongs to is over.
func (r *round) amend(attempt int, change func(*terms)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if attempt != r.now.attempt {
		return
	}
	change(&r.now)
	r.now.target = 0
	for _, first := range r.firsts {
		r.now.target = max(r.now.target, first)
	}
	close(r.now.over)
	r.now.over = make(chan struct{})
}

// join always changes the terms: the others must read again after this voter has.
func (r *round) join(attempt int, s *session, first versioner.Version) {
	r.amend(attempt, func(*terms) { r.firsts[s] = first })
}

// leave forgets a session that has broken.
func (r *round) leave(attempt int, s *session) {
	r.amend(attempt, func(*terms) { delete(r.firsts, s) })
}

func (r *round) startOver(attempt int) {
	r.amend(attempt, func(t *terms) {
		clear(r.firsts)
		t.attempt, t.moved = t.attempt+1, false
	})
}

// bind makes evidence lapse with the terms that it was given under.
func (t terms) bind(e observer.Evidence) observer.Evidence {
	e.Target = t.target
	e.Recheck = func(e observer.Evidence) observer.Evidence {
		select {
		case <-t.over:
			return observer.Evidence{State: observer.StateBehind, ID: e.ID, Message: "is being compared with the others"}
		default:
			return e
		}
	}
	return e
}
