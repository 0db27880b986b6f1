package main

import (
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// A pool holds the acknowledged writes that there are to ask about.
type pool struct {
	mu sync.Mutex
	// intact and suspect each hold the keys first, then the objects.
	intact [2][]attempt
	// suspect writes were lost or altered, somewhere or everywhere.
	suspect [2][]attempt
}

func kindOf(object bool) int {
	if object {
		return 1
	}
	return 0
}

func (p *pool) add(writes ...attempt) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range writes {
		kind := kindOf(w.Resource != "")
		p.intact[kind] = append(p.intact[kind], w)
	}
}

// rewind turns the writes after a version into suspects.
func (p *pool) rewind(kept int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for kind, writes := range p.intact {
		p.suspect[kind] = slices.DeleteFunc(slices.Clone(writes), func(w attempt) bool { return w.Version <= kept })
		p.intact[kind] = slices.DeleteFunc(writes, func(w attempt) bool { return w.Version > kept })
	}
}

// setSuspects replaces the suspects with these writes.
func (p *pool) setSuspects(writes ...attempt) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.suspect = [2][]attempt{}
	for _, w := range writes {
		kind := kindOf(w.Resource != "")
		p.suspect[kind] = append(p.suspect[kind], w)
	}
}

// newest is the last write of a key or an object; its Version is zero if there is none.
func (p *pool) newest(object bool) (w attempt) {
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
	// members and plane have the servers that may be asked about as stopping.
	members []*sandbox.Member
	plane   *plane
}

// A question is a claim, with the object that it is put as if it is Printed.
type question struct {
	judge.Claim
	printed []byte
}

func (c claimer) chance(percent int) bool { return c.random.IntN(100) < percent }

// subject picks the newest write, a recent one, a suspect, or any.
func (c claimer) subject() (w attempt, suspect, old bool) {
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

// next returns a question without its timeout, and whether it is meant to be true.
func (c claimer) next() (q question, meantTrue, ok bool) {
	w, suspect, old := c.subject()
	if w.Version == 0 {
		return q, false, false
	}
	q.Claim, meantTrue = c.claimAbout(w, old)
	if q.Printed {
		q.printed = w.printed
	}
	if q.Key == "" && q.Tier != judge.Etcd && meantTrue && c.plane.route != namespaced && c.chance(30) {
		q.Resource = "" // which asks about all of them, in every namespace
	}
	return q, meantTrue && !suspect, true
}

func (c claimer) claimAbout(w attempt, old bool) (claim judge.Claim, meantTrue bool) {
	claim = judge.Claim{Version: w.Version, Expect: judge.ExpectWrite, Key: w.Key, Resource: w.Resource, Tier: judge.Etcd, Majority: c.chance(35)}
	if c.object {
		claim.Tier = []judge.Tier{"", "", judge.APIServer, judge.APIServer, judge.Etcd}[c.random.IntN(5)]
	}
	if w.Delete {
		claim.Expect = judge.ExpectDelete
	}
	switch roll := c.random.IntN(100); {
	case roll < 8:
		c.falsify(&claim, w, old)
		return claim, false
	case roll < 18:
		// A key that is gone may be back by the time of the question, and one that is not may have gone.
		claim.Version = judge.Latest
		if c.chance(50) {
			claim.Expect, claim.Key = judge.ExpectWrite, ""
			if c.chance(40) {
				claim.Stopping = c.server(claim.Tier)
			}
		} else if c.chance(20) {
			claim.Expect = judge.ExpectDelete
		} else if c.chance(30) {
			claim.Expect = judge.ExpectAny
		}
	case roll < 28:
		claim.Expect, claim.Key = judge.ExpectReached, ""
	case roll < 38 && !old && !c.object:
		// A version that is about to be written: the question is there before the event.
		claim.Version += 1 + c.random.Int64N(3)
		claim.Expect, claim.Key = []judge.Expect{judge.ExpectAny, judge.ExpectReached}[roll%2], ""
	case roll < 48:
		claim.Expect = judge.ExpectAny
	case roll < 65 && (!old || c.chance(20)): // an old version without a key costs a replay, of which there is one at a time
		claim.Key = ""
	case roll < 75 && claim.Tier != judge.Etcd:
		claim.UID = w.UID
	case roll >= 75 && roll < 90 && w.printed != nil:
		claim.Printed, claim.UID = true, w.UID
	}
	return claim, true
}

// server names one of a tier, or of either.
func (c claimer) server(tier judge.Tier) string {
	if tier == judge.APIServer || tier == "" && c.chance(50) {
		return c.plane.replicas()[c.random.IntN(intactMembers)].Hostname
	}
	return c.members[c.random.IntN(len(c.members))].Name
}

func (c claimer) falsify(claim *judge.Claim, w attempt, old bool) {
	switch roll := c.random.IntN(6); {
	case roll == 0 || old:
		claim.Version += 1e9
		claim.Expect = []judge.Expect{judge.ExpectWrite, judge.ExpectAny, judge.ExpectReached}[c.random.IntN(3)]
		claim.Key = ""
	case roll == 1:
		claim.Version = max(claim.Version-1, 2)
	case roll == 2:
		claim.Key += "-never"
	case roll == 3 && w.UID != "" && claim.Tier != judge.Etcd:
		claim.UID = "00000000-0000-0000-0000-000000000000"
	case roll == 4 && claim.Tier != judge.Etcd:
		others := slices.DeleteFunc(resourceNames(), func(name string) bool { return name == w.Resource })
		claim.Resource, claim.Key = others[c.random.IntN(len(others))], ""
	case w.Delete:
		claim.Expect = judge.ExpectWrite
	default:
		claim.Expect = judge.ExpectDelete
	}
}
