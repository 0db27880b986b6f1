package watches

import (
	"maps"
	"time"

	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// Max is how many scopes are watched at once.
const Max = 64

const (
	// idleAfter is how long after its last question a watch counts as idle.
	idleAfter = time.Second
	// turn is how long a watch that is in use is safe, which bounds the churn under a flood. Further
	// questions do not lengthen it. It begins once the watch is up, or slow replicas would answer nobody.
	turn, longestTurn = 2 * time.Second, 10 * time.Second
)

// The functions here run under the pool's mutex.

// ticket is a scope's place in the queue for a watch. Its questions ask again with each tidying.
type ticket struct{ since, lastAsked time.Time }

// queueFor returns a new watch of s, or nil if s has to wait for one.
func (p *Pool) queueFor(s wire.Scope) *Watch {
	place, queued := p.queue[s]
	place.lastAsked = time.Now()
	if !queued {
		place.since = place.lastAsked
	}
	p.queue[s] = place
	p.admit()
	return p.watches[s]
}

// moveQueue starts turns, and forgets the scopes that nobody waits for any more.
func (p *Pool) moveQueue() {
	end := time.Now().Add(turn)
	for _, w := range p.watches {
		if end.Before(w.turnEnds) && w.sessions() == len(w.all()) {
			w.turnEnds = end
		}
	}
	maps.DeleteFunc(p.queue, func(s wire.Scope, place ticket) bool {
		return p.watches[s] != nil || time.Since(place.lastAsked) > turn
	})
	p.admit()
}

// admit starts the scopes that have waited longest. Without an order, a flood would take every free place.
func (p *Pool) admit() {
	for len(p.queue) > 0 && p.makeRoom() {
		var first wire.Scope
		var since time.Time
		for s, place := range p.queue {
			if since.IsZero() || place.since.Before(since) {
				first, since = s, place.since
			}
		}
		delete(p.queue, first)
		if p.watches[first] == nil {
			p.start(first)
		}
	}
}

// makeRoom drops the watch that was used longest ago, an idle one if there is any.
// Those who wait on a dropped one start over, so that a flood has to take turns.
func (p *Pool) makeRoom() bool {
	if len(p.watches) < Max || p.cfg.Unlimited {
		return true
	}
	idle := func(w *Watch) bool { return time.Since(w.lastUsed) > idleAfter && w.Waiting.Load() == 0 }
	hadItsTurn := func(w *Watch) bool { return time.Now().After(w.turnEnds) }
	for _, spare := range [...]func(*Watch) bool{idle, hadItsTurn} {
		var oldest *Watch
		for _, w := range p.watches {
			if !p.isConfigured(w) && spare(w) && (oldest == nil || w.lastUsed.Before(oldest.lastUsed)) {
				oldest = w
			}
		}
		if oldest != nil {
			p.drop(oldest)
			return true
		}
	}
	return false
}
