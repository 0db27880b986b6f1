package httpapi

import (
	"crypto/sha256"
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

// questionKey stands for everything that decides a verdict, except the timeout.
type questionKey struct {
	observer *observer.Observer
	// fields is a hash, since an etcd key may be long.
	fields [sha256.Size]byte
}

type leader struct {
	done chan struct{}
	// report is nil if the leader ran out of time or hung up, which says nothing about the others.
	report *observer.Report
}

// shareable is true for a claim about one version. The verdict on latest, on the items of an input
// or on what is served depends on when it is asked, so an earlier answer cannot be reused.
func (c *check) shareable() bool {
	return len(c.request.Items) == 0 && !c.request.Latest && !c.request.Served
}

func (c *check) key() questionKey {
	fields := c.request.ToFields()
	fields.Del("timeout")
	return questionKey{c.cluster.Observer, sha256.Sum256([]byte(fields.Encode()))}
}

func (co *coalescer) ask(c *check) {
	stopWaiting := time.NewTimer(time.Until(c.deadline()) - minAskTime)
	defer stopWaiting.Stop()
	key := c.key()
	for {
		l, leading := co.join(key)
		if leading {
			defer co.finish(key, l, c)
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

func (co *coalescer) join(key questionKey) (l *leader, leading bool) {
	co.mu.Lock()
	defer co.mu.Unlock()
	l = co.leaders[key]
	if l == nil {
		l, leading = &leader{done: make(chan struct{})}, true
		co.leaders[key] = l
	}
	return l, leading
}

func (co *coalescer) finish(key questionKey, l *leader, c *check) {
	co.mu.Lock()
	defer co.mu.Unlock()
	delete(co.leaders, key)
	if report := c.report; report.Verdict != "" && c.ctx.Err() == nil && time.Now().Before(c.deadline()) {
		l.report = &report
	}
	close(l.done)
}
