package apiserver

import (
	"maps"
	"slices"
	"time"
)

const (
	maxWatches = 64
	// idleLease is how long after its last question a watch counts as idle.
	idleLease = time.Second
	// turn is how long a watch that is in use is safe, which bounds the churn under a flood. Further
	// questions do not lengthen it. It begins once the watch is up, or slow replicas would answer nobody.
	turn, longestTurn = 2 * time.Second, 10 * time.Second
)

// ticket is a scope's place in the queue for a watch. Its questions ask again with each tidying.
type ticket struct{ since, lastAsked time.Time }

// queueFor returns a new watch of s, or nil if s has to wait for one. It needs t.mu.
func (t *Tier) queueFor(s scope) *watch {
	place, queued := t.queue[s]
	if place.lastAsked = time.Now(); !queued {
		place.since = place.lastAsked
	}
	t.queue[s] = place
	t.admit()
	return t.watches[s]
}

// moveQueue starts turns, and forgets the scopes that nobody waits for any more. It needs t.mu.
func (t *Tier) moveQueue() {
	end := time.Now().Add(turn)
	for _, w := range t.watches {
		if end.Before(w.turnEnds) && !slices.ContainsFunc(*w.cells.Load(), func(c *cell) bool { return c.feed.Session() == nil }) {
			w.turnEnds = end
		}
	}
	maps.DeleteFunc(t.queue, func(s scope, place ticket) bool { return t.watches[s] != nil || time.Since(place.lastAsked) > turn })
	t.admit()
}

// admit gives room to the scopes that have waited longest. Left to a race, a flood wins it every time.
func (t *Tier) admit() {
	for len(t.queue) > 0 && t.makeRoom() {
		var first scope
		var since time.Time
		for s, place := range t.queue {
			if since.IsZero() || place.since.Before(since) {
				first, since = s, place.since
			}
		}
		if delete(t.queue, first); t.watches[first] == nil {
			t.startWatch(first)
		}
	}
}

// makeRoom drops the watch that was used longest ago, an idle one if there is any.
// Those who wait on a dropped one start over, so that a flood has to take turns.
func (t *Tier) makeRoom() bool {
	if len(t.watches) < maxWatches {
		return true
	}
	idle := func(w *watch) bool { return time.Since(w.lastUsed) > idleLease && w.waiting.Load() == 0 }
	hadItsTurn := func(w *watch) bool { return time.Now().After(w.turnEnds) }
	for _, spare := range [...]func(*watch) bool{idle, hadItsTurn} {
		var oldest *watch
		for _, w := range t.watches {
			if !t.isStanding(w) && spare(w) && (oldest == nil || w.lastUsed.Before(oldest.lastUsed)) {
				oldest = w
			}
		}
		if oldest != nil {
			t.dropWatch(oldest)
			return true
		}
	}
	return false
}
