package etcd

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/versioner"
)

// near is how far apart two versions may be for one message of etcd, of 1,000 revisions, to show both.
const near = 990

// replays are the short-lived watches of one member, made one at a time and shared.
type replays struct {
	slot chan struct{}
	// restUntil and compacted, the highest compact revision seen, are guarded by slot.
	restUntil time.Time
	compacted versioner.Version
	// last is kept because questions come in runs.
	last atomic.Pointer[stretch]

	mu      sync.Mutex
	waiting map[chan *stretch]versioner.Version
}

// await returns a channel that gets the first replay to cover v.
func (r *replays) await(v versioner.Version) (shared <-chan *stretch, leave func()) {
	c := make(chan *stretch, 1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting[c] = v
	return c, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.waiting, c)
	}
}

func (r *replays) share(shown *stretch) {
	r.last.Store(shown)
	r.mu.Lock()
	defer r.mu.Unlock()
	for c, v := range r.waiting {
		if shown.covers(v) {
			c <- shown
			delete(r.waiting, c)
		}
	}
}

// oldestNear returns the oldest awaited version whose replay should show v too. It needs the slot.
func (r *replays) oldestNear(v versioner.Version) versioner.Version {
	r.mu.Lock()
	defer r.mu.Unlock()
	oldest := v
	for _, other := range r.waiting {
		if other >= v-near && other > r.compacted {
			oldest = min(oldest, other)
		}
	}
	return oldest
}
