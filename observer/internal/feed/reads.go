package feed

import (
	"context"
	"errors"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	heartbeatEvery = 500 * time.Millisecond
	// readTimeout is how long a member may sit on a read before its session is given up.
	readTimeout = 6 * time.Second
	// stallAfter is how long a gapless watch may stay silent below the position.
	stallAfter = 2 * time.Second
	// confirmEvery spaces out confirming reads under many writes, where the next event often does their job.
	confirmEvery = 2 * time.Millisecond
	// Confirming reads that wake nobody slow down from the first pause to the last.
	firstPause, lastPause = 200 * time.Microsecond, 25 * time.Millisecond
)

// read makes one local read, and reports whether it woke anybody.
func (s *Session[S]) read(want versioner.Version) (bool, error) {
	before := s.Position()
	ctx, cancel := context.WithTimeout(s.ctx, readTimeout)
	defer cancel()
	position, err := s.Source.Read(ctx, want)
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return false, &Break{Reason: tier.BreakSilent, Cause: cause.SilentFor(readTimeout)}
	case err != nil:
		return false, err
	case want == 0 && position < before:
		return false, &Break{Reason: tier.BreakChanged, Cause: cause.WentBack(before, position)}
	}
	return s.saw(position), nil
}

// heartbeat shows that the member is there. It has a goroutine of its own, so that no question can delay it.
func (s *Session[S]) heartbeat() error {
	// The watch has stood at stalledAt, below the position, since stalledSince.
	var stalledAt versioner.Version
	var stalledSince time.Time
	for s.awaitBeat() {
		if _, err := s.read(0); err != nil {
			return err
		}
		switch position, shown := s.Position(), s.shown.Version(); {
		case !s.scope.Gapless || shown >= position:
		case shown != stalledAt || stalledSince.IsZero():
			stalledAt, stalledSince = shown, time.Now()
		case time.Since(stalledSince) >= stallAfter:
			return &Break{Reason: tier.BreakStalled, Cause: cause.WatchStalled(shown, position)}
		}
	}
	return nil
}

// awaitBeat reports false once the session has ended.
func (s *Session[S]) awaitBeat() bool {
	if s.feed.cfg.Beats == nil {
		return async.Pause(s.ctx, heartbeatEvery)
	}
	select {
	case <-s.feed.cfg.Beats:
	case <-s.ctx.Done():
	}
	return s.ctx.Err() == nil
}

// needsRead reports whether a read could wake anybody. With a gapless watch, the event comes first.
func (s *Session[S]) needsRead() bool {
	v := s.position.LowestAwaited()
	return v != 0 && (!s.scope.Gapless || v <= s.shown.Version())
}

// askToConfirm wakes confirmReads if there is work for it.
func (s *Session[S]) askToConfirm() {
	if s.needsRead() {
		async.Signal(s.confirm)
	}
}

// confirmReads keeps one read in flight for as long as somebody needs one.
func (s *Session[S]) confirmReads() error {
	for pause := firstPause; ; {
		if !s.needsRead() {
			select {
			case <-s.confirm:
				pause = firstPause
				continue
			case <-s.ctx.Done():
				return nil
			}
		}
		began := time.Now()
		woke, err := s.read(s.Position() + 1)
		switch {
		case err != nil:
			return err
		case woke:
			pause = firstPause
			if s.position.LowestAwaited() != 0 {
				async.Pause(s.ctx, confirmEvery-time.Since(began))
			}
		case !async.Pause(s.ctx, pause):
			return nil
		default:
			pause = min(2*pause, lastPause)
		}
	}
}
