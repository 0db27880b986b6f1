// Package fair shares a limited amount among callers, with no fixed quota. A semaphore would not do:
// it cannot take room back from a caller who holds all of it.
package fair

import (
	"container/list"
	"sync"
)

// Budget hands out the amount, and refuses instead of queueing.
type Budget struct {
	limit int64

	mu      sync.Mutex
	used    int64
	callers map[string]*caller
}

// caller holds at least one place.
type caller struct {
	held int64
	// places has the newest last.
	places list.List
}

// Place is one request's part of a Budget. It holds nothing until it grows.
type Place struct {
	Caller string
	// Evict must make the request end soon. It is called at most once, never after Leave has returned, and must not block.
	Evict func()

	held    int64
	element *list.Element
	evicted bool
}

// New returns a Budget of that much.
func New(limit int64) *Budget { return &Budget{limit: limit, callers: map[string]*caller{}} }

// Used is how much all places hold.
func (b *Budget) Used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// Grow raises what p holds to that much, and reports whether it could. Where there is no room, a caller who stays
// within an equal share gets it from the newest places of those who hold most.
func (b *Budget) Grow(p *Place, to int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.grow(p, to)
}

// TryGrow is Grow that takes only free room.
func (b *Budget) TryGrow(p *Place, to int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used-p.held+to <= b.limit && b.grow(p, to)
}

func (b *Budget) grow(p *Place, to int64) bool {
	more := to - p.held
	if p.evicted || more <= 0 {
		return !p.evicted
	}
	c, callers := b.callers[p.Caller], int64(len(b.callers))
	if c == nil {
		c, callers = new(caller), callers+1
	}
	if b.used+more > b.limit && c.held+more > b.limit/callers {
		return false
	}
	// Somebody else holds more than an equal share for as long as this goes on.
	for b.used+more > b.limit {
		newest, _ := b.largest().places.Back().Value.(*Place)
		b.remove(newest)
		newest.evicted = true
		newest.Evict()
	}
	if p.element == nil {
		b.callers[p.Caller], p.element = c, c.places.PushBack(p)
	}
	b.used += more
	p.held, c.held = to, c.held+more
	return true
}

func (b *Budget) largest() (most *caller) {
	for _, c := range b.callers {
		if most == nil || c.held > most.held {
			most = c
		}
	}
	return most
}

// Leave gives up what p holds.
func (b *Budget) Leave(p *Place) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.remove(p)
}

func (b *Budget) remove(p *Place) {
	if p.element == nil {
		return
	}
	c := b.callers[p.Caller]
	c.places.Remove(p.element)
	b.used -= p.held
	c.held, p.held, p.element = c.held-p.held, 0, nil
	if c.places.Len() == 0 {
		delete(b.callers, p.Caller)
	}
}
