package feed

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/versioner"
)

// Session is what one member has shown over one unbroken connection and watch.
type Session[S Source] struct {
	Source S

	feed  *Feed[S]
	ctx   context.Context
	end   context.CancelCauseFunc
	begun chan struct{}
	// confirm has room for one signal: a waiter may need a confirming read.
	confirm chan struct{}
	latest  async.Shared[struct{}, versioner.Version]

	mu      sync.Mutex
	scope   Scope
	history history
	// position is what a local read is known to see. It never goes back.
	position  versioner.Version
	lastHeard time.Time
	// shortSince is when a heartbeat first found a gapless watch behind the position; a delivery clears it.
	shortSince         time.Time
	forRead, forEvents waiters
}

// Context ends when the session does.
func (s *Session[S]) Context() context.Context { return s.ctx }

// End breaks the session; the feed then starts another. Give a *Break to say why.
func (s *Session[S]) End(cause error) { s.end(cause) }

// Position returns the highest version that a local read on the member is known to see.
func (s *Session[S]) Position() versioner.Version {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.position
}

// Scope returns how much the session's watch proves.
func (s *Session[S]) Scope() Scope {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.scope
}

// Lookup returns what the watch showed at v.
func (s *Session[S]) Lookup(v versioner.Version) (Revision, Coverage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.scope.Watching {
		return Revision{}, TooOld
	}
	return s.history.lookup(v)
}

// Since returns the revisions after v that are still in the history.
func (s *Session[S]) Since(v versioner.Version) []Revision {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, _ := s.history.search(v + 1)
	return slices.Clone(s.history.revisions[i:])
}

// Saw records that a local read, made over this session's connection, saw v.
func (s *Session[S]) Saw(v versioner.Version) { s.saw(v) }

// Reached is Saw for a read that may have been answered a while ago, and so does not show that the member is there.
func (s *Session[S]) Reached(v versioner.Version) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.position = max(s.position, v)
	s.forRead.release(s.position)
}

// saw reports whether that woke anybody.
func (s *Session[S]) saw(v versioner.Version) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastHeard = time.Now()
	s.position = max(s.position, v)
	return s.forRead.release(s.position)
}

// heard is when the member last answered. The caller holds s.mu.
func (s *Session[S]) heard() time.Time {
	if shared := s.feed.cfg.Heard; shared != nil && shared().After(s.lastHeard) {
		return shared()
	}
	return s.lastHeard
}

// AwaitPosition returns once a local read would see v. While anybody waits,
// the session makes confirming reads, one at a time for all of them.
func (s *Session[S]) AwaitPosition(ctx context.Context, v versioner.Version) error {
	return s.await(ctx, &s.forRead, &s.position, v)
}

// AwaitEvents returns once the watch has shown v or something past it.
func (s *Session[S]) AwaitEvents(ctx context.Context, v versioner.Version) error {
	return s.await(ctx, &s.forEvents, &s.history.through, v)
}

func (s *Session[S]) await(ctx context.Context, list *waiters, reached *versioner.Version, v versioner.Version) error {
	wake := make(chan struct{}, 1)
	if stop := s.notify(list, reached, v, wake); stop != nil {
		defer stop()
		select {
		case <-wake:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return context.Cause(s.ctx)
}

func (s *Session[S]) notify(list *waiters, reached *versioner.Version, v versioner.Version, wake chan<- struct{}) func() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if *reached >= v || s.ctx.Err() != nil {
		return nil
	}
	if list.join(v, wake) {
		s.askToConfirm()
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		list.leave(v, wake)
	}
}

// releaseWaiters wakes everybody who still waits on a session that has ended.
func (s *Session[S]) releaseWaiters() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forRead.release(math.MaxInt64)
	s.forEvents.release(math.MaxInt64)
}

// Latest returns the result of a consistent read that began after the call. Callers share reads.
func (s *Session[S]) Latest(ctx context.Context) (versioner.Version, error) {
	return s.latest.Do(ctx, s.ctx, struct{}{}, s.Source.Latest)
}

// Vouch ties evidence to the session, so that it stops counting when the session
// breaks or the member falls silent. The feed does this to all that Observe reports.
func (s *Session[S]) Vouch(e tier.Evidence) tier.Evidence {
	e.Conditions.SessionLive = sink[S]{s}
	return e
}

// Stand returns e as it stands now: with the present position, or as unreachable
// if the session has broken or the member has been silent for too long.
func (s *Session[S]) Stand(e tier.Evidence) tier.Evidence { return s.Vouch(e).Check() }

// sink is the side of a session that its source's watch and the conditions of its evidence see.
type sink[S Source] struct{ *Session[S] }

func (s sink[S]) Heard() (versioner.Version, time.Time, *cause.Cause) {
	if s.ctx.Err() != nil {
		ended := asBreak(context.Cause(s.ctx))
		return 0, time.Time{}, ended.Cause
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.position, s.heard(), nil
}

func (s sink[S]) Begin(start versioner.Version, scope Scope) {
	s.mu.Lock()
	s.scope = scope
	s.history.after, s.history.through = start, start
	s.mu.Unlock()
	s.feed.tell(tier.FeedEvent{Kind: tier.Began, Version: start})
	close(s.begun)
}

func (s sink[S]) Deliver(revisions ...Revision) {
	var few [8]tier.FeedEvent
	events := few[:0]
	s.mu.Lock()
	before := s.history.size
	for _, r := range revisions {
		if s.history.add(r) {
			s.feed.events.Add(uint64(r.count))
			events = append(events, tier.FeedEvent{Kind: tier.Showed, Version: r.Version, Digest: r.Digest})
		}
	}
	readable := s.history.through
	if !s.scope.Readable {
		readable--
	}
	s.position = max(s.position, readable)
	s.lastHeard, s.shortSince = time.Now(), time.Time{}
	s.forEvents.release(s.history.through)
	s.forRead.release(s.position)
	s.askToConfirm()
	grown := s.history.size - before
	s.mu.Unlock()
	s.feed.cfg.Budget.grew(grown)
	for _, event := range events {
		s.feed.tell(event)
	}
}
