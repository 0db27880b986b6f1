package wire

import (
	"net"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/async"
	"github.com/rvobserver/rvobserver/observer/internal/condition"
)

const (
	// batchEvery is the longest that an event waits in the socket. All connections keep the same beat, so the process wakes once.
	batchEvery = 20 * time.Millisecond
	// hurryFor covers the usual wait for a write that is on its way.
	hurryFor = 100 * time.Millisecond
)

// batcher reads a busy connection in batches while nobody waits for it. Waking for an event costs several times as much as taking it in.
type batcher struct {
	// calls counts the requests that await an answer, and hurried holds for a moment after a question began to wait for an event.
	calls   atomic.Int64
	hurried condition.Expiry
	// wake has room for one signal: either of those has changed.
	wake chan struct{}
}

func newBatcher() *batcher { return &batcher{wake: make(chan struct{}, 1)} }

// Hurry says that a question waits for the watch.
func (c *Conn) Hurry() {
	c.batcher.hurried.Extend(hurryFor)
	async.Signal(c.batcher.wake)
}

func (b *batcher) beginCall() {
	b.calls.Add(1)
	async.Signal(b.wake)
}

func (b *batcher) endCall() { b.calls.Add(-1) }

// pause returns at the next beat, or as soon as somebody waits.
func (b *batcher) pause() {
	var beat <-chan time.Time
	for b.calls.Load() == 0 && b.hurried.Passed() {
		if beat == nil {
			beat = time.After(batchEvery - time.Duration(time.Now().UnixNano())%batchEvery)
		}
		select {
		case <-b.wake:
		case <-beat:
			return
		}
	}
}

// batchedConn lies below TLS, which hands over one record at a time, and so hides whether more has arrived.
type batchedConn struct {
	net.Conn
	*batcher
	// emptied is when a read last took all that had arrived, and busy says that it was the last, and soon after the one before.
	emptied time.Time
	busy    bool
}

func (c *batchedConn) Read(p []byte) (int, error) {
	if c.busy {
		c.pause()
	}
	n, err := c.Conn.Read(p)
	c.busy = false
	if n < len(p) {
		now := time.Now()
		c.busy, c.emptied = now.Sub(c.emptied) < batchEvery*3/2, now
	}
	return n, err
}
