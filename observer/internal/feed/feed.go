package feed

import (
	"cmp"
	"context"
	"maps"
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
	// Run, if set, runs beside each session, and must return when the session's Context ends.
	Run func(*Session[S])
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
}

// phase is a feed's state between two changes: a session, or the reason for having none. It is never changed.
type phase[S Source] struct {
	session *Session[S]
	down    Break
	// lastHeard and restarts are of the sessions that have ended.
	lastHeard time.Time
	restarts  map[tier.BreakReason]uint64
	over      chan struct{}
}

// New returns a feed, which does nothing until Run.
func New[S Source](cfg Config[S]) *Feed[S] {
	f := &Feed[S]{cfg: cfg}
	f.now.Store(&phase[S]{
		down: Break{State: tier.StatePending}, restarts: map[tier.BreakReason]uint64{}, over: make(chan struct{}),
	})
	return f
}

// Run connects, and after every break starts again at the present, until ctx ends.
func (f *Feed[S]) Run(ctx context.Context) {
	fresh := wait.Backoff{
		Duration: 20 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: 700 * time.Millisecond,
	}
	for backoff := fresh; ; {
		start := time.Now()
		b := asBreak(f.runSession(ctx))
		if ctx.Err() != nil {
			b = Break{Reason: tier.BreakChanged, Cause: cause.Unwatched}
		}
		// A replica with --goaway-chance ends a busy session within moments.
		// With a growing pause, too few sessions would last.
		if time.Since(start) > settledAfter || b.Transient && f.Session() != nil {
			backoff = fresh
		}
		f.enter(nil, b)
		f.tell(tier.FeedEvent{Kind: tier.Broke, Gone: !b.Transient && b.Evidence().State == tier.StateUnreachable})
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
	s.ctx, s.end = context.WithCancelCause(ctx)
	defer s.end(nil)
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

	s.history = NewHistory(0, cmp.Or(f.cfg.HistoryBytes, defaultHistoryBytes))
	defer f.cfg.Budget.join(s.history)()
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { s.end(cmp.Or[error](s.Source.Watch(s.ctx, sink[S]{s}), cause.WatchEnded)) })
	select {
	case <-s.begun:
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	}
	// The start of a watch is no local read, so a heartbeat must follow it.
	if s.scope.Watching {
		if _, err := s.read(0); err != nil {
			s.end(err)
			return context.Cause(s.ctx)
		}
	}
	opening.Stop()

	running.Go(func() { s.end(s.heartbeat()) })
	running.Go(func() { s.end(s.confirmReads()) })
	f.enter(s, Break{})
	if f.cfg.Run != nil {
		running.Go(func() { f.cfg.Run(s) })
	}
	<-s.ctx.Done()
	return context.Cause(s.ctx)
}

// enter publishes a session or, with none, the reason for that. Only Run calls it.
func (f *Feed[S]) enter(s *Session[S], down Break) {
	last := f.now.Load()
	if last.session == nil && s == nil && down.sameAs(last.down) {
		return
	}
	next := *last
	next.session, next.down, next.over = s, down, make(chan struct{})
	if last.session != nil {
		next.lastHeard, next.restarts = last.session.heard(), maps.Clone(last.restarts)
		next.restarts[down.Reason]++
	}
	f.now.Store(&next)
	close(last.over)
}

// Session returns the present session, or nil. Pass what it shows through Check before using it.
func (f *Feed[S]) Session() *Session[S] { return f.now.Load().session }

// Down returns why there is no session. Its state is empty if there is one.
func (f *Feed[S]) Down() tier.Evidence {
	if now := f.now.Load(); now.session == nil {
		return now.down.Evidence()
	}
	return tier.Evidence{}
}

// Report takes a member's evidence. Each call replaces the last.
type Report = func(tier.Evidence)

// Observe is the body of a member's Observe. It runs ask once on each session, with a
// context that ends with the session, and in between reports why there is none.
// What ask reports counts only while that session holds. It returns when ctx ends.
func (f *Feed[S]) Observe(ctx context.Context, report Report, ask func(context.Context, *Session[S], Report)) {
	for {
		now := f.now.Load()
		if s := now.session; s == nil {
			report(now.down.Evidence())
		} else {
			askCtx, cancel := context.WithCancel(ctx)
			stop := context.AfterFunc(s.ctx, cancel)
			ask(askCtx, s, func(e tier.Evidence) { report(s.Bind(e)) })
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
