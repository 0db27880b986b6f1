package feed

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

const (
	defaultHistoryBytes = 8 << 20
	// openTimeout covers dialling, authenticating and starting the watch.
	openTimeout = 10 * time.Second
	// A session that lasted this long was a success, so the backoff starts over.
	settledAfter = 5 * time.Second
	// deniedPause spaces out refused logins, each of which costs the member a password hash.
	deniedPause = 2 * time.Second
)

// Config describes one feed.
type Config[S Source] struct {
	ID tier.FeedID
	// Dial connects to the member. ctx covers the dialling alone.
	Dial func(ctx context.Context) (S, error)
	// Attach, if set, is shown each session before anybody else.
	Attach func(*Session[S])
	// Tend, if set, runs beside each session, and must return when the session's Context ends.
	Tend func(*Session[S])
	// HistoryBytes bounds the memory for recent revisions. Zero means 8 MiB.
	HistoryBytes int
	// Budget, if set, bounds it together with that of other feeds.
	Budget   *HistoryBudget
	Listener tier.Listener
	// Beats and Heard are for feeds that share one member's heartbeats. A heartbeat is then made at
	// each signal and not twice a second, and Heard says when the member last answered any of them.
	Beats <-chan struct{}
	Heard func() time.Time
}

// Feed keeps a session with one member for as long as it runs.
type Feed[S Source] struct {
	cfg    Config[S]
	now    atomic.Pointer[phase[S]]
	events atomic.Uint64

	mu        sync.Mutex
	lastHeard time.Time
	restarts  map[tier.BreakReason]uint64
}

// phase is a feed's state between two changes: a session, or the reason for having none.
type phase[S Source] struct {
	session   *Session[S]
	down      tier.Evidence
	transient bool
	over      chan struct{}
}

// New returns a feed, which does nothing until Run.
func New[S Source](cfg Config[S]) *Feed[S] {
	f := &Feed[S]{cfg: cfg, restarts: map[tier.BreakReason]uint64{}}
	f.now.Store(&phase[S]{down: tier.Evidence{State: tier.StatePending}, over: make(chan struct{})})
	return f
}

// Run connects, and after every break starts again at the present, until ctx ends.
func (f *Feed[S]) Run(ctx context.Context) {
	fresh := wait.Backoff{Duration: 20 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: 700 * time.Millisecond}
	for backoff := fresh; ; {
		start := time.Now()
		b := asBreak(f.runSession(ctx))
		if ctx.Err() != nil {
			b = Break{Reason: tier.BreakChanged, Cause: cause.Unwatched}
		}
		// A replica with --goaway-chance ends a busy session within moments. With a growing pause, too few sessions would last.
		if time.Since(start) > settledAfter || b.Transient && f.Session() != nil {
			backoff = fresh
		}
		f.enter(&phase[S]{down: b.Evidence(), transient: b.Transient}, b.Reason)
		f.tell(tier.FeedEvent{Kind: tier.Broke})
		pause := backoff.Step()
		if b.Reason == tier.BreakDenied {
			pause += deniedPause
		}
		if !async.Pause(ctx, pause) {
			return
		}
	}
}

// runSession returns the reason for the break, once all of the session's work has ended.
func (f *Feed[S]) runSession(ctx context.Context) error {
	s := &Session[S]{feed: f, begun: make(chan struct{}), confirm: make(chan struct{}, 1)}
	s.history.limit = cmp.Or(f.cfg.HistoryBytes, defaultHistoryBytes)
	s.ctx, s.end = context.WithCancelCause(ctx)
	defer s.end(nil)
	defer f.cfg.Budget.join(s)()
	opening := time.AfterFunc(openTimeout, func() {
		s.end(&Break{Reason: tier.BreakSilent, Cause: cause.SilentWhenOpening(openTimeout)})
	})
	defer opening.Stop()

	var err error
	if s.Source, err = f.cfg.Dial(s.ctx); err != nil {
		s.end(err)
		return context.Cause(s.ctx)
	}
	defer s.Source.Close()
	if f.cfg.Attach != nil {
		f.cfg.Attach(s)
	}

	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { s.end(cmp.Or[error](s.Source.Watch(s.ctx, sink[S]{s}), cause.WatchEnded)) })
	select {
	case <-s.begun:
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	}
	if _, err := s.read(0); err != nil {
		s.end(err)
		return context.Cause(s.ctx)
	}
	opening.Stop()

	running.Go(func() { s.end(s.heartbeat()) })
	running.Go(func() { s.end(s.confirmReads()) })
	f.enter(&phase[S]{session: s}, "")
	if f.cfg.Tend != nil {
		running.Go(func() { f.cfg.Tend(s) })
	}
	<-s.ctx.Done()
	s.releaseWaiters()
	return context.Cause(s.ctx)
}

// enter publishes the next phase. Only Run calls it.
func (f *Feed[S]) enter(next *phase[S], why tier.BreakReason) {
	last := f.now.Load()
	sameCause := last.down.State == next.down.State && last.down.Cause.Error() == next.down.Cause.Error()
	if last.session == nil && next.session == nil && sameCause && last.transient == next.transient {
		return
	}
	if s := last.session; s != nil {
		s.mu.Lock()
		lastHeard := s.heard()
		s.mu.Unlock()
		f.mu.Lock()
		f.restarts[why]++
		f.lastHeard = lastHeard
		f.mu.Unlock()
	}
	next.over = make(chan struct{})
	f.now.Store(next)
	close(last.over)
}

// Session returns the present session, or nil. Pass what it shows through Stand before using it.
func (f *Feed[S]) Session() *Session[S] { return f.now.Load().session }

// Down returns why there is no session. Its state is empty if there is one.
func (f *Feed[S]) Down() tier.Evidence { return f.now.Load().down }

// Observe is the body of a member's Observe. It runs ask once on each session, with a
// context that ends with the session, and in between reports why there is none.
// What ask reports counts only while that session holds. It returns when ctx ends.
func (f *Feed[S]) Observe(ctx context.Context, report func(tier.Evidence), ask func(context.Context, *Session[S], func(tier.Evidence))) {
	for {
		now := f.now.Load()
		if s := now.session; s == nil {
			report(now.down)
		} else {
			askCtx, cancel := context.WithCancel(ctx)
			stop := context.AfterFunc(s.ctx, cancel)
			ask(askCtx, s, func(e tier.Evidence) { report(s.Vouch(e)) })
			stop()
			cancel()
		}
		select {
		case <-ctx.Done():
			return
		case <-now.over:
		}
	}
}

func asBreak(err error) Break {
	if b, ok := errors.AsType[*Break](err); ok {
		return *b
	}
	why, ok := errors.AsType[*cause.Cause](err)
	if !ok {
		why = cause.Disconnected(cause.New("%s", err.Error()))
	}
	return Break{Reason: tier.BreakDisconnected, Cause: why}
}
