package apiserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	auditEvery   = 500 * time.Millisecond
	auditTimeout = 5 * time.Second
	// An audit holds until the next is auditGrace late, and no longer than longestAuditHold:
	// an etcd that does not answer may be in the middle of a restore.
	auditGrace, longestAuditHold = 250 * time.Millisecond, 2 * time.Second

	unaudited = "its etcd does not answer it, so its cache cannot be trusted"
)

// tend does a session's shared work, and audits its cache at the pace of the heartbeat.
func tend(s *session) {
	src, ctx := s.Source, s.Context()
	src.session = s
	var running sync.WaitGroup
	defer running.Wait()
	for _, run := range [...]func(context.Context){src.confirmed.Run, src.readiness.Run, src.storedCensus.Run, src.cachedCensus.Run} {
		running.Go(func() { run(ctx) })
	}
	for {
		next := time.Now().Add(auditEvery)
		auditCtx, cancel := context.WithTimeout(ctx, auditTimeout)
		_ = src.audit(auditCtx, s.Position()) // A failure shows as the lack of a fresh audit.
		cancel()
		src.bequeathSuspicion()
		if !feed.Pause(ctx, time.Until(next)) {
			return
		}
	}
}

// audit asks the replica's etcd for the cache's own position. A cache outlives a restore of
// etcd, and then says yes to lost writes; this shows it until etcd's counter catches up.
func (src *source) audit(ctx context.Context, position versioner.Version) error {
	start := time.Now()
	_, err := src.version(ctx, src.probe().at(position, "Exact"))
	switch status := statusOf(err); {
	case status.tooLarge:
		src.markAhead()
	case err == nil, status.code == http.StatusGone:
		// Over a slow link the next takes as long as this one did.
		holds := min(max(auditEvery, time.Since(start))+auditGrace, longestAuditHold)
		src.auditedUntil.Store(new(time.Now().Add(holds)))
		return nil
	}
	return err
}

func (src *source) audited() bool {
	until := src.auditedUntil.Load()
	return until != nil && time.Now().Before(*until)
}

// confirm shows that the cache has not gone back, and is not ahead of etcd, as of now.
func (src *source) confirm(ctx context.Context) (done struct{}, _ error) {
	before := src.session.Position()
	position, err := src.version(ctx, src.probe().cached(1))
	if err != nil {
		return done, err
	}
	if position < before {
		err := &feed.Break{Reason: feed.ReasonChanged, State: observer.StateBehind, Message: fmt.Sprintf("went back from %d to %d", before, position)}
		src.session.End(err)
		return done, err
	}
	src.session.Saw(position)
	return done, src.audit(ctx, position)
}

// landmarks tell a cache that was found ahead from one that has been rebuilt since.
type landmarks struct {
	// position is where it stood, and it could serve a watch from watchable.
	position, watchable versioner.Version
	// next is what a watch of scope from there showed first. Its digest is zero if that is not known.
	scope scope
	next  feed.Revision
}

// refutedBy reports whether the first thing that a watch from watchable showed is of another history.
func (l landmarks) refutedBy(first feed.Revision) bool {
	return l.next.Digest != 0 && first.Version >= l.next.Version && first.Digest != l.next.Digest
}

// bequeathSuspicion tells later sessions, of any watch of this cache, if it was found ahead.
func (src *source) bequeathSuspicion() {
	if src.ahead.Err() == nil || src.session == nil {
		return
	}
	w := src.cell.watch
	marks := landmarks{position: src.session.Position(), watchable: src.start, scope: w.scope}
	if last := src.lastEvent.Load(); last != nil {
		marks.watchable, marks.next = last.Version-1, *last
	}
	w.tier.mu.Lock()
	defer w.tier.mu.Unlock()
	src.cell.replica.suspect[w.Resource] = marks
}

// inheritSuspicion keeps a cache diverged across connections, since an audit passes again once
// etcd's counter has caught up. A rebuilt cache stands lower, has lost its history or, if it was
// rebuilt before the counter caught up, has another one.
func (src *source) inheritSuspicion(ctx context.Context) error {
	w, t := src.cell.watch, src.cell.watch.tier
	t.mu.Lock()
	old, suspect := src.cell.replica.suspect[w.Resource]
	t.mu.Unlock()
	if !suspect {
		return nil
	}
	if src.start >= old.position {
		var first feed.Revision
		events, err := src.conn.watch(ctx, old.scope, "", old.watchable, time.Second)
		if err == nil {
			first, err = events.next()
			events.close()
		}
		if err == nil && !old.refutedBy(first) || errors.Is(err, io.EOF) {
			src.markAhead()
			return nil
		}
		if err != nil && statusOf(err).code != http.StatusGone {
			return err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(src.cell.replica.suspect, w.Resource)
	return nil
}
