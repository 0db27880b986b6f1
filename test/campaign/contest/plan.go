package contest

import (
	"math/rand/v2"
	"time"
)

// A plan is what a round's seed decides.
type plan struct {
	callers []caller
	cut     cut
	// together has each command wait for all the others to begin, which only a check allows.
	together bool
}

// A caller restarts one member.
type caller struct {
	member int
	// early has the command return at once, and the member go down after lag, as with shutdown -r.
	early bool
	lag   time.Duration
	// killed says when its lock gets SIGKILL, and wayOut what the operator does then.
	killed moment
	wayOut wayOut
}

// A moment is relative to a caller's command.
type moment string

const (
	before moment = "before"
	during moment = "during"
	after  moment = "after"
)

type wayOut int

const (
	startAndUnlock wayOut = iota
	startAndLock
	// lockAsItIs leaves a member that is down to the next command.
	lockAsItIs
)

// A cut parts members from their peers. It comes after so many releases and a delay.
type cut struct {
	members       []int
	releases      int
	delay, length time.Duration
}

const callersPerRound = 3

func planOf(seed uint64, members int) (p plan) {
	random := rand.New(rand.NewPCG(seed, 0))
	upTo := func(most time.Duration) time.Duration { return time.Duration(random.Int64N(int64(most))) }
	for _, member := range random.Perm(members)[:callersPerRound] {
		p.callers = append(p.callers, caller{member: member, early: random.IntN(3) == 0, lag: upTo(time.Second)})
	}
	switch first := &p.callers[0]; random.IntN(8) {
	case 0, 1:
		first.killed, first.wayOut = []moment{before, during, after}[random.IntN(3)], wayOut(random.IntN(3))
		first.early = first.early && first.killed != during
	case 2:
		// The same host may take the lock again once a command has returned, so this one must not do that early.
		first.early = false
		p.callers = append(p.callers, *first)
	}
	if random.IntN(3) > 0 {
		// Just after a release, the next caller has heard from a member that may have gone by the time of its record.
		p.cut = cut{
			members: random.Perm(members)[:members/2], releases: random.IntN(callersPerRound),
			delay:  upTo([]time.Duration{100 * time.Millisecond, 2 * time.Second}[random.IntN(2)]),
			length: time.Second + upTo(4*time.Second),
		}
	}
	return p
}
