package httpapi

import (
	"context"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/observer"
)

const (
	// coalesceAbove is how many questions must wait before equal ones share a fan-out.
	coalesceAbove = 256
	// lastLook is the end of its timeout, in which a question asks for itself, so that a no has its own causes.
	lastLook = time.Second
)

// coalescer lets equal questions wait behind one of them, since a fan-out takes more memory than all the rest of a request.
type coalescer struct {
	mu      sync.Mutex
	leaders map[sameQuestion]*leader
}

// sameQuestion is all that decides a verdict but the timeout.
type sameQuestion struct {
	observer *observer.Observer
	claim    observer.Claim
	quorum   observer.Quorums
	tier     observer.TierName
	waitAll  bool
}

type leader struct {
	done chan struct{}
	// report is nil if the leader ran out of time or hung up, which says nothing about the others.
	report *observer.Report
}

// shareable holds for a claim about one version. Latest, which stopping and hash need, and a
// printed object are about the moment of asking, so an earlier question cannot speak for them.
func (c *check) shareable() bool {
	return len(c.request.Items) == 0 && !c.request.Latest && !c.request.Printed
}

func (c *check) sameQuestion() sameQuestion {
	q := &c.request.Question
	return sameQuestion{c.cluster.Observer, q.Claim, q.Quorum, q.Tier, q.WaitAll}
}

func (co *coalescer) ask(ctx context.Context, c *check) {
	patience := time.NewTimer(time.Until(c.deadline()) - lastLook)
	defer patience.Stop()
	for {
		l, leading := co.join(c)
		if leading {
			defer co.finish(ctx, c, l)
			c.ask(ctx)
			return
		}
		select {
		case <-l.done:
			if l.report == nil {
				continue
			}
			c.report = *l.report
			c.stamp()
			return
		case <-patience.C:
		case <-ctx.Done():
		}
		c.ask(ctx)
		return
	}
}

func (co *coalescer) join(c *check) (l *leader, leading bool) {
	key := c.sameQuestion()
	co.mu.Lock()
	defer co.mu.Unlock()
	if l = co.leaders[key]; l == nil {
		l, leading = &leader{done: make(chan struct{})}, true
		co.leaders[key] = l
	}
	return l, leading
}

func (co *coalescer) finish(ctx context.Context, c *check, l *leader) {
	co.mu.Lock()
	defer co.mu.Unlock()
	delete(co.leaders, c.sameQuestion())
	if report := c.report; report.Verdict != "" && ctx.Err() == nil && time.Now().Before(c.deadline()) {
		l.report = &report
	}
	close(l.done)
}
