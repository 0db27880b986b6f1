package tier

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

// Session is one unbroken connection to a member, and its watch.
type Session interface {
	// Heard returns what a local read would see and when the member last answered, or why the session has ended.
	Heard() (position versioner.Version, last time.Time, ended *cause.Cause)
}

// Flag is a fault that can come and go.
type Flag struct{ atomic.Bool }

// Raised is false for a nil Flag.
func (f *Flag) Raised() bool { return f != nil && f.Load() }

// Backlog counts the requests to one member that had to wait for a limit of our own, and have no answer yet.
type Backlog struct {
	atomic.Int64
	abandoned Expiry
}

// Leave undoes Add(1). A request that leaves because ctx has ended still counts for
// a second, since its deadline is also the verdict's, which may come a moment later.
func (b *Backlog) Leave(ctx context.Context) {
	if ctx.Err() != nil {
		b.abandoned.Extend(time.Second)
	}
	b.Add(-1)
}

// Any is false for a nil Backlog.
func (b *Backlog) Any() bool { return b != nil && (b.Load() > 0 || !b.abandoned.Passed()) }

// Expiry is a deadline that can be moved. Its zero value has passed.
type Expiry struct{ at atomic.Pointer[time.Time] }

// Extend moves the deadline to d from now.
func (e *Expiry) Extend(d time.Duration) { e.at.Store(new(time.Now().Add(d))) }

// Passed is false for a nil Expiry.
func (e *Expiry) Passed() bool {
	if e == nil {
		return false
	}
	at := e.at.Load()
	return at == nil || !time.Now().Before(*at)
}

// Target is a version that never goes back, and can be waited for: what latest has come to mean,
// or how far a member has got. A rise wakes only those whom it concerns.
type Target struct {
	mu      sync.Mutex
	version versioner.Version
	// awaited has the lowest first.
	awaited []*latch
}

// latch is shared by all who wait for a Target to get above one version.
type latch struct {
	above   versioner.Version
	reached chan struct{}
	waiting int
}

// Version is zero until the first Raise, and for a nil Target.
func (t *Target) Version() versioner.Version {
	if t == nil {
		return 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.version
}

// Raise moves the target up to v, and reports whether that woke anybody.
func (t *Target) Raise(v versioner.Version) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.version = max(t.version, v)
	n := 0
	for ; n < len(t.awaited) && t.awaited[n].above < v; n++ {
		close(t.awaited[n].reached)
	}
	t.awaited = slices.Delete(t.awaited, 0, n)
	return n > 0
}

// Above returns a channel that is closed once the target is above v. Call leave, once, when done with it.
func (t *Target) Above(v versioner.Version) (reached <-chan struct{}, leave func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := &latch{above: v, reached: make(chan struct{})}
	if i, found := t.search(v); found {
		l = t.awaited[i]
	} else if t.version <= v {
		t.awaited = slices.Insert(t.awaited, i, l)
	} else {
		close(l.reached)
	}
	l.waiting++
	return l.reached, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		l.waiting--
		if i, found := t.search(v); found && l.waiting == 0 {
			t.awaited = slices.Delete(t.awaited, i, i+1)
		}
	}
}

func (t *Target) search(v versioner.Version) (int, bool) {
	return slices.BinarySearchFunc(t.awaited, v, func(l *latch, v versioner.Version) int { return l.above.Compare(v) })
}

// LowestAwaited returns the lowest version that would wake anybody, or zero if nobody waits.
func (t *Target) LowestAwaited() versioner.Version {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.awaited) == 0 {
		return 0
	}
	return t.awaited[0].above + 1
}

// AwaitAbove returns once the target is above v.
func (t *Target) AwaitAbove(ctx context.Context, v versioner.Version) error {
	if t.Version() > v {
		return nil
	}
	reached, leave := t.Above(v)
	defer leave()
	select {
	case <-reached:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
