package feed

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/versioner"
)

// Session is what one member has shown over one unbroken connection and watch.
type Session[S Source] struct {
	Source S

	feed *Feed[S]
	ctx  context.Context
	end  context.CancelCauseFunc
	// begun is closed once the watch has started. scope never changes after that.
	begun   chan struct{}
	scope   Scope
	history *History
	// position is what a local read is known to see, and shown is how far the watch has got.
	position, shown tier.Target
	lastHeard       atomic.Pointer[time.Time]
	// confirm has room for one signal: a waiter may need a confirming read.
	confirm chan struct{}
	latest  async.Shared[struct{}, versioner.Version]
}

// Context ends when the session does.
func (s *Session[S]) Context() context.Context { return s.ctx }

// End breaks the session; the feed then starts another. Give a *Break to say why.
func (s *Session[S]) End(cause error) { s.end(cause) }

// Position returns the highest version that a local read on the member is known to see.
func (s *Session[S]) Position() versioner.Version { return s.position.Version() }

// Scope returns how much the session's watch proves.
func (s *Session[S]) Scope() Scope { return s.scope }

// Lookup returns what the watch showed at v.
func (s *Session[S]) Lookup(v versioner.Version) (Revision, Coverage) {
	if !s.scope.Watching {
		return Revision{}, TooOld
	}
	return s.history.Lookup(v)
}

// Since returns the revisions after v that are still in the history.
func (s *Session[S]) Since(v versioner.Version) []Revision { return s.history.Since(v) }

// Saw records that a local read, made over this session's connection, saw v.
func (s *Session[S]) Saw(v versioner.Version) { s.saw(v) }

// saw reports whether that woke anybody.
func (s *Session[S]) saw(v versioner.Version) bool {
	s.lastHeard.Store(new(time.Now()))
	return s.position.Raise(v)
}

// heard returns when the member last answered.
func (s *Session[S]) heard() (last time.Time) {
	if own := s.lastHeard.Load(); own != nil {
		last = *own
	}
	if shared := s.feed.cfg.Heard; shared != nil && shared().After(last) {
		return shared()
	}
	return last
}

// AwaitPosition returns once a local read would see v. While anybody waits,
// the session makes confirming reads, one at a time for all of them.
func (s *Session[S]) AwaitPosition(ctx context.Context, v versioner.Version) error {
	return s.await(ctx, &s.position, v)
}

// AwaitEvents returns once the watch has shown v or something past it.
func (s *Session[S]) AwaitEvents(ctx context.Context, v versioner.Version) error {
	return s.await(ctx, &s.shown, v)
}

func (s *Session[S]) await(ctx context.Context, progress *tier.Target, v versioner.Version) error {
	if progress.Version() < v {
		reached, leave := progress.Above(v - 1)
		defer leave()
		s.askToConfirm()
		select {
		case <-reached:
		case <-s.ctx.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return context.Cause(s.ctx)
}

// Latest returns the result of a consistent read that began after the call. Callers share reads.
func (s *Session[S]) Latest(ctx context.Context) (versioner.Version, error) {
	return s.latest.Do(ctx, s.ctx, struct{}{}, s.Source.Latest)
}

// Bind ties evidence to the session, so that it stops counting when the session
// breaks or the member falls silent. The feed does this to all that Observe reports.
func (s *Session[S]) Bind(e tier.Evidence) tier.Evidence {
	e.Conditions.SessionLive = sink[S]{s}
	return e
}

// Check returns e as it stands now: with the present position, or as unreachable
// if the session has broken or the member has been silent for too long.
func (s *Session[S]) Check(e tier.Evidence) tier.Evidence { return s.Bind(e).Check() }

// sink is the side of a session that its source's watch and the conditions of its evidence see.
type sink[S Source] struct{ *Session[S] }

func (s sink[S]) Heard() (versioner.Version, time.Time, *cause.Cause) {
	if s.ctx.Err() != nil {
		return 0, time.Time{}, asBreak(context.Cause(s.ctx)).Cause
	}
	return s.Position(), s.heard(), nil
}

func (s sink[S]) Begin(start versioner.Version, scope Scope) {
	s.scope = scope
	if !scope.Watching {
		s.Saw(start)
		start = 0
	}
	s.history.after, s.history.through = start, start
	s.shown.Raise(start)
	s.feed.tell(tier.FeedEvent{Kind: tier.Began, Version: start})
	close(s.begun)
}

func (s sink[S]) Deliver(revisions ...Revision) {
	var events []tier.FeedEvent
	shown := s.shown.Version()
	for _, r := range revisions {
		shown = max(shown, r.Version)
		if s.history.Add(r) {
			s.feed.events.Add(uint64(r.count))
			events = append(events, tier.FeedEvent{Kind: tier.Showed, Version: r.Version, Digest: r.Digest})
		}
	}
	if s.scope.Readable {
		s.Saw(shown)
	} else {
		s.Saw(shown - 1)
	}
	s.shown.Raise(shown)
	s.askToConfirm()
	for _, event := range events {
		s.feed.tell(event)
	}
}
