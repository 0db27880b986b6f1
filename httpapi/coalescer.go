package httpapi

import (
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/observer"
)

const (
	// crowdedAbove is how many questions must wait before equal ones share a fan-out.
	crowdedAbove = 256
	// minAskTime is how long before its deadline a question stops waiting for its leader and asks
	// the members itself, so that a failure is reported with causes of its own.
	minAskTime = time.Second
)

// coalescer lets equal questions wait behind one of them. Without it, 10,000 that wait for one write take over 400 MiB.
type coalescer struct {
	mu      sync.Mutex
	leaders map[questionKey]*leader
}

// questionKey holds everything that decides a verdict, except the timeout.
type questionKey struct {
	observer   *observer.Observer
	claim      observer.Claim
	quorum     observer.Quorums
	tier       observer.TierName
	waitAll    bool
	skipServed bool
}

type leader struct {
	done chan struct{}
	// report is nil if the leader ran out of time or hung up, which says nothing about the others.
	report *observer.Report
}

// shareable is true for a claim about one version. The verdict on latest (which stopping and hash
// need), on a printed object or on what is served depends on when it is asked, so an earlier answer cannot be reused.
func (c *check) shareable() bool {
	return len(c.request.Items) == 0 && !c.request.Latest && !c.request.Printed && !c.request.Served
}

func (c *check) key() questionKey {
	q := &c.request.Question
	return questionKey{c.cluster.Observer, q.Claim, q.Quorum, q.Tier, q.WaitAll, q.SkipServed}
}

func (co *coalescer) ask(c *check) {
	stopWaiting := time.NewTimer(time.Until(c.deadline()) - minAskTime)
	defer stopWaiting.Stop()
	for {
		l, leading := co.join(c)
		if leading {
			defer co.finish(c, l)
			c.ask()
			return
		}
		select {
		case <-l.done:
			if l.report == nil {
				continue
			}
			c.report = *l.report
			c.setElapsed()
			return
		case <-stopWaiting.C:
		case <-c.ctx.Done():
		}
		c.ask()
		return
	}
}

func (co *coalescer) join(c *check) (l *leader, leading bool) {
	key := c.key()
	co.mu.Lock()
	defer co.mu.Unlock()
	l = co.leaders[key]
	if l == nil {
		l, leading = &leader{done: make(chan struct{})}, true
		co.leaders[key] = l
	}
	return l, leading
}

func (co *coalescer) finish(c *check, l *leader) {
	co.mu.Lock()
	defer co.mu.Unlock()
	delete(co.leaders, c.key())
	if report := c.report; report.Verdict != "" && c.ctx.Err() == nil && time.Now().Before(c.deadline()) {
		l.report = &report
	}
	close(l.done)
}
