package watches

import (
	"maps"
	"time"

	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// Max is how many scopes are watched at once.
const Max = 64

const (
	// idleAfter is how long after its last question a watch counts as idle. Those who queued for it are back by then.
	idleAfter = 2 * tidyEvery
	// turn is how long a watch that is in use is safe, which bounds the churn under a flood. Further
	// questions do not lengthen it. It begins once the watch is up, or slow replicas would answer nobody.
	turn, longestTurn = 2 * time.Second, 10 * time.Second
	// shortTurn is enough for most questions. After it a watch gives way to a newcomer, which is
	// a scope that has not lost its place within displacedFor while a question still waited.
	shortTurn, displacedFor = 500 * time.Millisecond, 30 * time.Second
	// One place in oldestEvery goes to the scope that has waited longest, so that newcomers starve nobody.
	oldestEvery = 4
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
		if end.Before(w.turnEnds) && w.hasSession() && !w.untried() {
			w.turnEnds = end
		}
	}
	maps.DeleteFunc(p.queue, func(s wire.Scope, place ticket) bool {
		return p.watches[s] != nil || time.Since(place.lastAsked) > turn
	})
	maps.DeleteFunc(p.displaced, func(_ wire.Scope, at time.Time) bool { return time.Since(at) > displacedFor })
	p.admit()
}

// admit starts the scopes that wait, as far as there is room.
func (p *Pool) admit() {
	for len(p.queue) > 0 {
		next, newcomer := p.nextInQueue()
		if p.watches[next] == nil {
			if !p.makeRoom(newcomer) {
				return
			}
			p.start(next)
			p.admitted++
		}
		delete(p.queue, next)
	}
}

// nextInQueue returns the last newcomer, who would otherwise wait out a whole burst. Every few times, or if
// there is none, it returns the scope that has waited longest. It also reports whether any newcomer waits.
func (p *Pool) nextInQueue() (next wire.Scope, newcomer bool) {
	var oldest wire.Scope
	var first, last time.Time
	for s, place := range p.queue {
		if first.IsZero() || place.since.Before(first) {
			oldest, first = s, place.since
		}
		if _, displaced := p.displaced[s]; !displaced && place.since.After(last) {
			next, last, newcomer = s, place.since, true
		}
	}
	if !newcomer || p.admitted%oldestEvery == 0 {
		next = oldest
	}
	return next, newcomer
}

// makeRoom drops the watch that was used longest ago, an idle one if there is any.
// Those who wait on a dropped one start over, so that a flood has to take turns.
func (p *Pool) makeRoom(newcomer bool) bool {
	if len(p.watches) < Max || p.cfg.Unlimited {
		return true
	}
	now := time.Now()
	idle := func(w *Watch) bool { return w.Waiting.Load() == 0 && now.Sub(w.lastUsed) > idleAfter }
	hadItsTurn := func(w *Watch) bool { return now.After(w.turnEnds) }
	givesWay := func(w *Watch) bool { return newcomer && now.After(w.turnEnds.Add(shortTurn-turn)) }
	for _, spare := range [...]func(*Watch) bool{idle, hadItsTurn, givesWay} {
		var oldest *Watch
		for _, w := range p.watches {
			if spare(w) && (oldest == nil || w.lastUsed.Before(oldest.lastUsed)) && !p.isConfigured(w) {
				oldest = w
			}
		}
		if oldest == nil {
			continue
		}
		if oldest.Waiting.Load() > 0 {
			p.displaced[oldest.Scope] = now
		}
		p.drop(oldest)
		return true
	}
	return false
}
