package watches

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// keepAuditing audits at once, and then whenever the schedule says so.
func (src *Source) keepAuditing(ctx context.Context) {
	defer context.AfterFunc(src.Ahead, func() {
		src.saveAheadMark()
		src.of.schedule.auditAll()
	})()
	for {
		src.Audit(ctx, src.session)
		src.saveAheadMark()
		select {
		case <-src.auditTurn:
		case <-ctx.Done():
			return
		}
	}
}

// The last event is read again so often while questions count on Trusts, and otherwise. etcd sends its value each time.
const confirmEvery, idleConfirmEvery = time.Second, 10 * time.Second

// keepConfirming finds a restore that left no gap in the audits, as when a balancer switches to the restored etcd.
// A restore loses all writes after some version, so it is enough to ask etcd for the last that the watch has shown.
// A turn without that read puts all but the newest writes in doubt, and a question then confirms its own.
func (src *Source) keepConfirming(ctx context.Context) {
	// The newest event may be from after the restore, so the one that was newest the last time is read too.
	var previous, compacted *feed.Revision
	for last := time.Now(); src.Ahead.Err() == nil; {
		position := src.session.Position()
		if !async.Pause(ctx, confirmEvery) {
			return
		}
		due := src.TrustWasAsked() || time.Since(last) >= idleConfirmEvery
		if !due || src.Audited.Passed() {
			src.Doubt(position)
			continue
		}
		last = time.Now()
		newest, answered := src.lastEvent.Load(), true
		for _, event := range slices.Compact([]*feed.Revision{previous, newest}) {
			if event == nil || event == compacted {
				continue
			}
			if err := src.ConfirmWrite(ctx, *event); errors.Is(err, wire.ErrNoPast) {
				compacted = event
			} else if err != nil {
				answered = false
			}
		}
		if answered {
			previous = newest
		}
		if !answered || newest == nil || newest == compacted {
			src.Doubt(position)
		}
	}
}

// aheadMarks holds the caches of one replica that were found ahead of etcd. It outlives sessions and watches.
type aheadMarks struct {
	mu         sync.Mutex
	byResource map[tier.Resource]aheadMark
}

// aheadMark tells a cache that was found ahead from one that has been rebuilt since.
type aheadMark struct {
	process wire.Process
	// position is where it was, and it could serve a watch from watchable.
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
	mark := aheadMark{process: src.Link.Process, position: src.session.Position(), watchable: src.start}
	mark.scope = src.Scope
	if last := src.lastEvent.Load(); last != nil {
		mark.watchable, mark.next = last.Version-1, *last
	}
	marks := &src.of.schedule.marks
	marks.mu.Lock()
	defer marks.mu.Unlock()
	marks.byResource[src.Scope.Resource] = mark
}

// loadAheadMark keeps a cache diverged across connections, since an audit passes again once
// etcd's counter has caught up. A rebuilt cache is of another process, is at a lower position, has lost its history or,
// if it was rebuilt before the counter caught up, has another one.
func (src *Source) loadAheadMark(ctx context.Context) error {
	marks := &src.of.schedule.marks
	marks.mu.Lock()
	mark, marked := marks.byResource[src.Scope.Resource]
	marks.mu.Unlock()
	if !marked {
		return nil
	}
	if src.start >= mark.position && !src.Link.Process.Differs(mark.process) {
		var first feed.Revision
		events, err := src.Link.Watch(ctx, mark.scope, "", mark.watchable, time.Second)
		if err == nil {
			first, err = events.Next()
			events.Close()
		}
		if err == nil && !mark.refutedBy(first) || errors.Is(err, io.EOF) {
			src.MarkAhead()
			return nil
		}
		if err != nil && wire.StatusOf(err).Code != http.StatusGone {
			return err
		}
	}
	marks.mu.Lock()
	defer marks.mu.Unlock()
	delete(marks.byResource, src.Scope.Resource)
	return nil
}
