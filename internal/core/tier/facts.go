package tier

import (
	"context"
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

// Target is what latest has come to mean: the highest of the members' consistent reads. It never goes back.
type Target struct {
	mu      sync.Mutex
	version versioner.Version
	// risen is made by the first who waits.
	risen chan struct{}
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

// Raise moves the target up to v.
func (t *Target) Raise(v versioner.Version) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if v > t.version && t.risen != nil {
		close(t.risen)
		t.risen = nil
	}
	t.version = max(t.version, v)
}

// AwaitAbove returns once the target is above v.
func (t *Target) AwaitAbove(ctx context.Context, v versioner.Version) error {
	for {
		t.mu.Lock()
		if t.risen == nil {
			t.risen = make(chan struct{})
		}
		version, risen := t.version, t.risen
		t.mu.Unlock()
		if version > v {
			return nil
		}
		select {
		case <-risen:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
