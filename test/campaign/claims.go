package main

import (
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// A pool holds the acknowledged writes that there are to ask about.
type pool struct {
	mu sync.Mutex
	// intact and suspect each hold the keys first, then the objects.
	intact [2][]judge.Write
	// suspect writes were lost or altered, somewhere or everywhere.
	suspect [2][]judge.Write
}

func kindOf(object bool) int {
	if object {
		return 1
	}
	return 0
}

func (p *pool) add(w judge.Write) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.intact[kindOf(w.Object)] = append(p.intact[kindOf(w.Object)], w)
}

// rewind turns the writes after a version into suspects.
func (p *pool) rewind(kept int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for kind, writes := range p.intact {
		p.suspect[kind] = slices.DeleteFunc(slices.Clone(writes), func(w judge.Write) bool { return w.Version <= kept })
		p.intact[kind] = slices.DeleteFunc(writes, func(w judge.Write) bool { return w.Version > kept })
	}
}

// setSuspects replaces the suspects with these writes of keys.
func (p *pool) setSuspects(writes ...judge.Write) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.suspect = [2][]judge.Write{writes}
}

// newest is the last write of a key or an object; its Version is zero if there is none.
func (p *pool) newest(object bool) (w judge.Write) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if writes := p.intact[kindOf(object)]; len(writes) > 0 {
		w = writes[len(writes)-1]
	}
	return w
}

// A claimer makes up claims about keys or about objects. Whether one was true is decided later, by the judge.
type claimer struct {
	random *rand.Rand
	pool   *pool
	object bool
}

func (c claimer) chance(percent int) bool { return c.random.IntN(100) < percent }

// subject picks the newest write, a recent one, a suspect, or any.
func (c claimer) subject() (w judge.Write, suspect, old bool) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	writes, suspects := c.pool.intact[kindOf(c.object)], c.pool.suspect[kindOf(c.object)]
	switch n := len(writes); {
	case len(suspects) > 0 && c.chance(20):
		return suspects[c.random.IntN(len(suspects))], true, false
	case n == 0:
		return w, false, false
	case c.chance(70):
		return writes[n-1], false, false
	case c.chance(85):
		return writes[n-1-c.random.IntN(min(n, 50))], false, false
	default:
		return writes[c.random.IntN(n)], false, true
	}
}

// next returns a claim without its timeout, and whether it is meant to be true.
func (c claimer) next() (claim judge.Claim, meantTrue, ok bool) {
	w, suspect, old := c.subject()
	claim = judge.Claim{Version: w.Version, Expect: judge.ExpectWrite, Key: w.Key, Object: w.Object, Tier: judge.Etcd, Majority: c.chance(35)}
	if w.Object {
		claim.Tier = []judge.Tier{"", "", judge.APIServer, judge.APIServer, judge.Etcd}[c.random.IntN(5)]
	}
	if w.Delete {
		claim.Expect = judge.ExpectDelete
	}
	switch roll := c.random.IntN(100); {
	case roll < 8:
		c.falsify(&claim, w, old)
		return claim, false, w.Version != 0
	case roll < 18:
		// A key that is gone may be back by the time of the question, and one that is not may have gone.
		claim.Version = judge.Latest
		if c.chance(50) {
			claim.Expect, claim.Key = judge.ExpectWrite, ""
		} else if c.chance(20) {
			claim.Expect = judge.ExpectDelete
		}
	case roll < 28:
		claim.Expect, claim.Key = judge.ExpectReached, ""
	case roll < 38 && !old && !w.Object:
		// A version that is about to be written: the question is there before the event.
		claim.Version += 1 + c.random.Int64N(3)
		claim.Expect, claim.Key = []judge.Expect{judge.ExpectAny, judge.ExpectReached}[roll%2], ""
	case roll < 48:
		claim.Expect = judge.ExpectAny
	case roll < 65 && (!old || c.chance(20)): // an old version without a key costs a replay, of which there is one at a time
		claim.Key = ""
	case roll < 75:
		claim.UID = w.UID
	}
	return claim, !suspect, w.Version != 0
}

func (c claimer) falsify(claim *judge.Claim, w judge.Write, old bool) {
	switch roll := c.random.IntN(5); {
	case roll == 0 || old:
		claim.Version += 1e9
		claim.Expect = []judge.Expect{judge.ExpectWrite, judge.ExpectAny, judge.ExpectReached}[c.random.IntN(3)]
		claim.Key = ""
	case roll == 1:
		claim.Version = max(claim.Version-1, 2)
	case roll == 2:
		claim.Key += "-never"
	case roll == 3 && w.UID != "":
		claim.UID = "00000000-0000-0000-0000-000000000000"
	case w.Delete:
		claim.Expect = judge.ExpectWrite
	default:
		claim.Expect = judge.ExpectDelete
	}
}
