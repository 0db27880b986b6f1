package watches

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/async"
	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/observer/internal/condition"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// A watch must end on time, which shows that it has not stalled. Without a cache
	// there are no bookmarks, and to resume makes etcd scan, so that is done seldom.
	watchLasts, uncachedWatchLasts = 30 * time.Second, 30 * time.Minute
	// These are the pauses after a replica without a cache has lacked a version, and after a 429.
	uncachedPause, overloadPause = 100 * time.Millisecond, 250 * time.Millisecond
	// After a list from etcd, the next waits as long as it took, but not so long that its question times out.
	longestListRest = 500 * time.Millisecond
	// refreshWithin spaces out the looks at discovery that a missing or changed resource brings about.
	refreshWithin = 2 * time.Second
)

// Source is the feed.Source for one replica's cache of one resource.
type Source struct {
	// Each of these shares one request among all who ask. Confirmed shows that,
	// as of now, the cache has not gone back and is not ahead of etcd.
	Confirmed, Readiness       *feed.Shared[struct{}]
	StoredDigest, CachedDigest *feed.Shared[wire.ListDigest]
	// EventsChecked compares the watch with the other replicas', and brings ReplicaWatch.Lost up to date.
	EventsChecked *feed.Shared[struct{}]
	// Ahead ends when the cache is found ahead of etcd.
	Ahead context.Context

	of    *ReplicaWatch
	scope wire.Scope
	link  *replicas.Link
	// start is the position at which the watch begins.
	start versioner.Version
	// ownReplay is one slot that other resources' replays cannot take.
	ownReplay chan struct{}
	replays   replays
	outages   async.Shared[wire.Scope, wire.Metadata]
	// auditTurn has room for one signal, from the schedule.
	auditTurn chan struct{}
	markAhead context.CancelFunc
	audited   condition.Expiry
	// confirming is set from the first use of Confirmed on.
	confirming atomic.Bool
	backlog    condition.Backlog
	// lastEvent is the last change that the standing watch showed.
	lastEvent atomic.Pointer[feed.Revision]
	beating   atomic.Bool
	session   *Session
}

func (rw *ReplicaWatch) dial(ctx context.Context) (*Source, error) {
	src := &Source{of: rw, scope: rw.Watch.Scope, ownReplay: make(chan struct{}, 1), auditTurn: make(chan struct{}, 1)}
	src.replays.byScope = map[wire.Scope]*replay{}
	src.Ahead, src.markAhead = context.WithCancel(context.Background())
	src.Confirmed, src.EventsChecked = feed.NewShared(src.confirm), feed.NewShared(src.eventChecker())
	src.Readiness = feed.NewShared(func(ctx context.Context) (struct{}, error) { return struct{}{}, src.link.Ready(ctx) })
	src.StoredDigest, src.CachedDigest = feed.NewShared(src.storedDigester()), feed.NewShared(src.cachedDigester())
	var err error
	if src.link, err = rw.host.Join(ctx); err != nil {
		return nil, src.broken(err)
	}
	if src.start, err = src.link.Position(ctx, src.scope, 0); err == nil {
		err = src.loadAheadMark(ctx)
	}
	if err == nil {
		err = src.link.AwaitOneProcess(ctx)
	}
	if err == nil {
		err = src.reread(ctx, rw.suspects.all()) // The replica may have been restarted, which repairs it.
	}
	if err != nil {
		rw.host.Leave(src.link)
		return nil, src.broken(err)
	}
	return src, nil
}

// runSession does a session's shared work and its audits.
func runSession(s *Session) {
	src, ctx := s.Source, s.Context()
	src.session = s
	defer src.of.schedule.join(src)()
	defer context.AfterFunc(src.link.Life(), func() { s.End(wire.Explain(context.Cause(src.link.Life()))) })()
	var running sync.WaitGroup
	defer running.Wait()
	for _, run := range [...]func(context.Context){
		src.Confirmed.Run, src.Readiness.Run, src.StoredDigest.Run, src.CachedDigest.Run, src.EventsChecked.Run, src.keepCheckingEvents,
	} {
		running.Go(func() { run(ctx) })
	}
	src.keepAuditing(ctx)
}

// Bind adds to a finding the conditions that hold for every answer of a cache.
// Only a yes carries the replica's id, or a lagging address could be dropped from the total as a duplicate.
func (src *Source) Bind(e observer.Evidence) observer.Evidence {
	e.Conditions.NotAhead, e.Conditions.SameCluster, e.Conditions.AuditFresh = src.Ahead.Done(), &src.link.OtherCluster, &src.audited
	if e.State == observer.StateObserved {
		e.ID = src.of.host.Voter(src.link)
	}
	return e
}

// broken turns an error into the end of the session, and lets the pool learn from it.
func (src *Source) broken(err error) error {
	switch wire.StatusOf(err).Code {
	case http.StatusForbidden:
		src.of.refuses.Store(true)
	case http.StatusNotFound:
		src.of.cfg.Catalog.Refresh(refreshWithin)
	}
	return wire.Explain(err)
}

// Read gives the cache's position. With want, it blocks until the cache has got there.
func (src *Source) Read(ctx context.Context, want versioner.Version) (versioner.Version, error) {
	// Without a watch to begin, the session's first heartbeat would only repeat the read that came with the dial.
	if src.of.cfg.Direct && !src.beating.Swap(true) {
		return src.start, nil
	}
	for {
		position, err := src.link.Position(ctx, src.scope, want)
		switch status := wire.StatusOf(err); {
		case err == nil:
			src.of.schedule.heard.Store(new(time.Now()))
			return position, nil
		case status.TooLarge && want != 0:
			// Where there is no cache, this answer comes at once.
			feed.Pause(ctx, uncachedPause)
			return 0, nil
		case status.Code != http.StatusTooManyRequests || status.Outage != nil || !feed.Pause(ctx, overloadPause):
			return 0, src.broken(err)
		case want != 0:
			return 0, nil
		}
	}
}

// Latest is part of feed.Source.
func (src *Source) Latest(ctx context.Context) (versioner.Version, error) {
	return src.link.Latest(ctx, src.scope)
}

// Watch resumes only a watch that ran its full time. A cache that is rebuilt ends its
// watches just as cleanly but early, and may then give the same versions to other writes.
func (src *Source) Watch(ctx context.Context, sink feed.Sink) error {
	begin := sync.OnceFunc(func() {
		src.of.Watch.granted.Store(true)
		src.of.refuses.Store(false)
		sink.Begin(src.start, feed.Scope{Watching: !src.of.cfg.Direct, Readable: true})
	})
	if src.of.cfg.Direct {
		begin()
		<-ctx.Done()
		return ctx.Err()
	}
	for after, lasts := src.start, watchLasts; ; {
		due := time.Now().Add(lasts - lasts/100)
		events, err := src.link.Watch(ctx, src.scope, "", after, lasts)
		if err != nil {
			return src.broken(err)
		}
		begin()
		lasts = uncachedWatchLasts
		r, err := events.Next()
		for ; err == nil; r, err = events.Next() {
			after = max(after, r.Version)
			if r.Digest == 0 {
				lasts = watchLasts // a bookmark shows that there is a cache
			} else {
				src.lastEvent.Store(new(r))
				src.of.suspects.put(suspect{key: r.FirstKey(), version: r.Version, finding: agrees}, false)
			}
			sink.Deliver(r)
		}
		events.Close()
		if !errors.Is(err, io.EOF) {
			return src.broken(err)
		}
		if time.Now().Before(due) {
			return &feed.Break{Reason: feed.ReasonChanged, State: observer.StateBehind, Cause: cause.WatchEndedEarly}
		}
	}
}

// Close runs after all of the session's work.
func (src *Source) Close() {
	src.of.host.Leave(src.link)
	src.saveAheadMark()
}

// acquire takes a slot of either channel. A nil one has none.
func (src *Source) acquire(ctx context.Context, shared, own chan struct{}) (release func(), err error) {
	leave := func(context.Context) {}
	if len(shared) == cap(shared) && len(own) == cap(own) {
		src.backlog.Add(1)
		leave = src.backlog.Leave
	}
	slot := shared
	select {
	case shared <- struct{}{}:
	case own <- struct{}{}:
		slot = own
	case <-ctx.Done():
		leave(ctx)
		return nil, ctx.Err()
	}
	return func() {
		<-slot
		leave(ctx)
	}, nil
}

// Backlog returns the reads that wait on our own limits, or nil if the replica's etcd is what holds them up.
func (src *Source) Backlog() *condition.Backlog {
	if src.of.schedule.etcdAnswers.Passed() {
		return nil
	}
	return &src.backlog
}

// Do makes short requests, one at a time, within the bound on those in flight.
func (src *Source) Do(ctx context.Context, requests func(*wire.Conn) error) error {
	release, err := src.acquire(ctx, src.link.Reads, nil)
	if err != nil {
		return err
	}
	defer release()
	return requests(src.link.Conn)
}

// Polls paces the requests to the replica that wait for nothing but time.
func (src *Source) Polls() *async.Pacer { return src.of.host.Polls }

// Cached reads one object from the cache, and the position at which the cache held it so.
func (src *Source) Cached(ctx context.Context, s wire.Scope, name string) (m wire.Metadata, position versioner.Version, _ error) {
	err := src.Do(ctx, func(conn *wire.Conn) (err error) {
		m, position, err = conn.Cached(ctx, s, name)
		return err
	})
	if errors.Is(err, cause.Redefined) {
		src.of.cfg.Catalog.Refresh(refreshWithin)
	}
	return m, position, err
}

// CachedUID finds an object in the cache by its name and uid.
func (src *Source) CachedUID(ctx context.Context, s wire.Scope, name, uid string) (m wire.Metadata, _ error) {
	err := src.Do(ctx, func(conn *wire.Conn) (err error) {
		m, err = conn.CachedUID(ctx, s, name, uid)
		return err
	})
	return m, err
}

// Stored reads one object from etcd.
func (src *Source) Stored(ctx context.Context, s wire.Scope, name string) (m wire.Metadata, _ error) {
	err := src.Do(ctx, func(conn *wire.Conn) (err error) {
		m, err = conn.Stored(ctx, s, name)
		return err
	})
	return m, err
}

// Outage says why the replica cannot read an object from etcd, if that is so. Callers share reads, since any such object stops the cache.
func (src *Source) Outage(ctx context.Context, s wire.Scope, name string) *cause.Cause {
	_, err := src.outages.Do(ctx, s, func(ctx context.Context) (wire.Metadata, error) { return src.Stored(ctx, s, name) })
	return wire.StatusOf(err).Outage
}

// Namespace reads a namespace from etcd, once for all the objects in it that are being asked about.
func (src *Source) Namespace(ctx context.Context, name string) (wire.Metadata, error) {
	return src.link.Namespaces.Do(ctx, name, func(ctx context.Context) (wire.Metadata, error) {
		return src.Stored(ctx, wire.Namespaces, name)
	})
}

func (src *Source) storedDigester() func(context.Context) (wire.ListDigest, error) {
	var notBefore time.Time
	return func(ctx context.Context) (wire.ListDigest, error) {
		feed.Pause(ctx, time.Until(notBefore))
		start := time.Now()
		defer func() { notBefore = time.Now().Add(min(time.Since(start), longestListRest)) }()
		return src.link.StoredDigest(ctx, src.scope)
	}
}

// cachedDigester lists again only if the cache has moved.
func (src *Source) cachedDigester() func(context.Context) (wire.ListDigest, error) {
	var last wire.ListDigest
	return func(ctx context.Context) (wire.ListDigest, error) {
		position, err := src.link.Position(ctx, src.scope, 0)
		if err == nil && position != last.Version {
			last, err = src.link.CachedDigest(ctx, src.scope)
		}
		return last, err
	}
}
