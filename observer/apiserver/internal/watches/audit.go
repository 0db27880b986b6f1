package watches

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	auditEvery   = 500 * time.Millisecond
	auditTimeout = 5 * time.Second
	// An audit holds until the next is auditGrace late, and no longer than longestAuditHold:
	// an etcd that does not answer may be in the middle of a restore.
	auditGrace, longestAuditHold = 250 * time.Millisecond, 2 * time.Second
)

// keepAuditing audits at once, and then whenever the schedule says so.
func (src *Source) keepAuditing(ctx context.Context) {
	for {
		auditCtx, cancel := context.WithTimeout(ctx, auditTimeout)
		_ = src.audit(auditCtx, src.session.Position()) // A failure shows as the lack of a fresh audit.
		cancel()
		select {
		case <-src.auditTurn:
		case <-ctx.Done():
			return
		}
	}
}

// audit asks the replica's etcd for the cache's own position. A cache outlives a restore of
// etcd, and then says yes to lost writes; this shows it until etcd's counter catches up.
func (src *Source) audit(ctx context.Context, position versioner.Version) error {
	start := time.Now()
	err := src.link.EtcdHas(ctx, src.scope, position)
	if err == nil {
		// Over a slow link the next takes as long as this one did.
		holds := min(max(auditEvery, time.Since(start))+auditGrace, longestAuditHold)
		src.audited.Extend(holds)
		src.of.schedule.etcdAnswers.Extend(holds)
	} else if wire.StatusOf(err).TooLarge && src.Ahead.Err() == nil {
		src.markAhead()
		src.of.schedule.auditAll()
	}
	src.saveAheadMark()
	return err
}

// Audited reports whether the last audit still holds.
func (src *Source) Audited() bool { return !src.audited.Passed() }

func (src *Source) confirm(ctx context.Context) (done struct{}, _ error) {
	src.confirming.Store(true)
	before := src.session.Position()
	// Unless the cache has moved on, this audit is the one that is needed.
	auditCtx, cancel := context.WithCancel(ctx)
	audited := make(chan error, 1)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { audited <- src.audit(auditCtx, before) })
	position, err := src.link.Position(ctx, src.scope, 0)
	if err != nil {
		return done, err
	}
	if position == before {
		src.session.Saw(position)
		return done, <-audited
	}
	if position < before {
		err := &feed.Break{Reason: feed.ReasonChanged, State: observer.StateBehind, Cause: cause.WentBack(before, position)}
		src.session.End(err)
		return done, err
	}
	src.session.Saw(position)
	return done, src.audit(ctx, position)
}

// aheadMarks holds the caches of one replica that were found ahead of etcd. It outlives sessions and watches.
type aheadMarks struct {
	mu         sync.Mutex
	byResource map[observer.Resource]aheadMark
}

// aheadMark tells a cache that was found ahead from one that has been rebuilt since.
type aheadMark struct {
	process wire.Process
	// position is where it stood, and it could serve a watch from watchable.
	position, watchable versioner.Version
	// next is what a watch of scope from there showed first. Its digest is zero if that is not known.
	scope wire.Scope
	next  feed.Revision
}

// refutedBy reports whether the first thing that a watch from watchable showed is of another history.
func (m aheadMark) refutedBy(first feed.Revision) bool {
	return m.next.Digest != 0 && first.Version >= m.next.Version && first.Digest != m.next.Digest
}

// saveAheadMark tells later sessions, of any watch of this cache, if it was found ahead.
func (src *Source) saveAheadMark() {
	if src.Ahead.Err() == nil || src.session == nil {
		return
	}
	mark := aheadMark{process: src.link.Process, position: src.session.Position(), watchable: src.start, scope: src.scope}
	if last := src.lastEvent.Load(); last != nil {
		mark.watchable, mark.next = last.Version-1, *last
	}
	marks := &src.of.schedule.marks
	marks.mu.Lock()
	defer marks.mu.Unlock()
	marks.byResource[src.scope.Resource] = mark
}

// loadAheadMark keeps a cache diverged across connections, since an audit passes again once
// etcd's counter has caught up. A rebuilt cache is of another process, stands lower, has lost its history or,
// if it was rebuilt before the counter caught up, has another one.
func (src *Source) loadAheadMark(ctx context.Context) error {
	marks := &src.of.schedule.marks
	marks.mu.Lock()
	mark, marked := marks.byResource[src.scope.Resource]
	marks.mu.Unlock()
	if !marked {
		return nil
	}
	if src.start >= mark.position && !src.link.Process.Differs(mark.process) {
		var first feed.Revision
		events, err := src.link.Watch(ctx, mark.scope, "", mark.watchable, time.Second)
		if err == nil {
			first, err = events.Next()
			events.Close()
		}
		if err == nil && !mark.refutedBy(first) || errors.Is(err, io.EOF) {
			src.markAhead()
			return nil
		}
		if err != nil && wire.StatusOf(err).Code != http.StatusGone {
			return err
		}
	}
	marks.mu.Lock()
	defer marks.mu.Unlock()
	delete(marks.byResource, src.scope.Resource)
	return nil
}
