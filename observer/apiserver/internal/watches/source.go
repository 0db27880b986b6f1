package watches

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/proof"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// A watch must end on time, which shows that it has not stalled. Without a cache
	// there are no bookmarks, and to resume makes etcd scan, so that is done seldom.
	watchLasts, uncachedWatchLasts = 30 * time.Second, 30 * time.Minute
)

// Source is the feed.Source for one replica's cache of one resource.
type Source struct {
	*proof.Cache
	scheduled
	checks async.Shared[struct{}, struct{}]

	of *ReplicaWatch
	// start is the position at which the session begins.
	start versioner.Version
	// auditTurn has room for one signal, from the schedule.
	auditTurn chan struct{}
	// lastEvent is the last change that the standing watch showed.
	lastEvent atomic.Pointer[feed.Revision]
	session   *Session
}

func (rw *ReplicaWatch) dial(ctx context.Context) (_ *Source, err error) {
	src := &Source{of: rw, auditTurn: make(chan struct{}, 1)}
	if src.Cache, err = proof.Open(ctx, rw.host, rw.Watch.Scope, rw.cfg.Catalog, rw.cfg.Group); err != nil {
		return nil, src.broken(err)
	}
	if src.start, err = src.Link.Position(ctx, src.Scope, 0); err == nil {
		err = src.loadAheadMark(ctx)
	}
	if err == nil {
		err = src.Link.AwaitOneProcess(ctx)
	}
	if err == nil {
		err = src.reread(ctx, rw.suspects.all()) // The replica may have been restarted, which repairs it.
	}
	if err != nil {
		src.Notice(err)
		src.Cache.Close()
		return nil, src.broken(err)
	}
	return src, nil
}

// runSession does a session's shared work and its audits.
func runSession(s *Session) {
	src, ctx := s.Source, s.Context()
	defer src.of.schedule.join(src)()
	var running sync.WaitGroup
	defer running.Wait()
	defer src.EndWithLink(s)()
	running.Go(func() { src.keepCheckingEvents(ctx) })
	running.Go(func() { src.keepConfirming(ctx) })
	src.keepAuditing(ctx)
}

// broken turns an error into the end of the session, and lets the pool learn of a refusal.
func (src *Source) broken(err error) error {
	if wire.StatusOf(err).Code == http.StatusForbidden {
		src.of.refuses.Store(true)
	}
	return wire.Explain(err)
}

// Read is part of feed.Source.
func (src *Source) Read(ctx context.Context, want versioner.Version) (versioner.Version, error) {
	position, err := src.Probe(ctx, want)
	if err != nil {
		return 0, src.broken(err)
	}
	if position != 0 {
		src.of.schedule.heard.Store(new(time.Now()))
	}
	return position, nil
}

// Latest is part of feed.Source.
func (src *Source) Latest(ctx context.Context) (versioner.Version, error) {
	return src.Link.Latest(ctx, src.Scope)
}

// Watch keeps a session only over a watch that ran its full time. A cache that is rebuilt ends its
// watches just as cleanly but early, and may then give the same versions to other writes.
//
// It begins where the last session's ended, so that no lost event falls between the two. The session's
// own history takes nothing from before its start.
func (src *Source) Watch(ctx context.Context, sink feed.Sink) error {
	rw := src.of
	begin := sync.OnceFunc(func() {
		rw.Watch.granted.Store(true)
		rw.refuses.Store(false)
		sink.Begin(src.start, feed.Scope{Watching: true, Readable: true})
	})
	startAnew := func() {
		rw.shown = src.start
		rw.owed.startAfter(src.start)
	}
	if rw.shown == 0 || rw.shown > src.start || src.Scope.Uncached() {
		startAnew()
	}
	for lasts := watchLasts; ; {
		due := time.Now().Add(lasts - lasts/100)
		events, err := src.Link.Watch(ctx, src.Scope, "", rw.shown, lasts)
		if err == nil {
			begin()
			lasts, err = src.deliver(events, sink)
		}
		switch {
		case wire.StatusOf(err).Code == http.StatusGone && rw.shown < src.start:
			lasts = watchLasts
			startAnew()
		case !errors.Is(err, io.EOF) || events == nil:
			src.Notice(err)
			return src.broken(err)
		case time.Now().Before(due):
			return &feed.Break{Reason: tier.BreakChanged, State: tier.StateBehind, Cause: cause.WatchEndedEarly}
		}
	}
}

// deliver reads a watch to its end, and returns how long the next should last.
func (src *Source) deliver(events *wire.Stream, sink feed.Sink) (time.Duration, error) {
	defer events.Close()
	for lasts := uncachedWatchLasts; ; {
		r, err := events.Next()
		if err != nil {
			return lasts, err
		}
		src.of.shown = max(src.of.shown, r.Version)
		if r.Digest == 0 {
			lasts = watchLasts // a bookmark shows that there is a cache
		} else {
			src.showed(r)
		}
		sink.Deliver(r)
	}
}

// Close runs after all of the session's work.
func (src *Source) Close() {
	src.Cache.Close()
	src.saveAheadMark()
}
