package apiserver

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// probeName is the object, and the namespace, that a probe asks for. Neither need exist.
	probeName = "rvobserver-probe"
	// A watch must end on time, which shows that it has not stalled. Without a cache
	// there are no bookmarks, and to resume makes etcd scan, so that is done seldom.
	watchLasts, uncachedWatchLasts = 30 * time.Second, 30 * time.Minute
	replaysAtOnce                  = 16
)

// source is one connection to one replica's cache of one resource.
type source struct {
	cell *cell
	conn *conn
	// id and cluster say who answered; cluster is empty if we may not know.
	id, cluster string
	start       versioner.Version

	reads, replays slots
	// These share one request among all who ask.
	confirmed, readiness *feed.Shared[struct{}]
	storedCensus         *feed.Shared[census]
	cachedCensus         *feed.Shared[census]

	// ahead ends when the cache is found ahead of etcd.
	ahead     context.Context
	markAhead context.CancelFunc
	// auditedUntil is when etcd's last word for the cache lapses.
	auditedUntil atomic.Pointer[time.Time]
	// lastEvent is the last change that the standing watch showed.
	lastEvent atomic.Pointer[feed.Revision]
	session   *session
}

func (c *cell) dial(ctx context.Context) (*source, error) {
	conn, err := dial(ctx, c.watch.tier.cfg.REST, c.replica.address)
	if err != nil {
		return nil, explain(err)
	}
	src := &source{cell: c, conn: conn, reads: make(slots, readsAtOnce), replays: make(slots, replaysAtOnce)}
	src.ahead, src.markAhead = context.WithCancel(context.Background())
	src.confirmed, src.readiness = feed.NewShared(src.confirm), feed.NewShared(src.ready)
	src.storedCensus, src.cachedCensus = feed.NewShared(src.storedCounter()), feed.NewShared(src.cachedCounter())
	if err := src.meet(ctx); err != nil {
		conn.close()
		return nil, src.broken(err)
	}
	return src, nil
}

// meet finds out who is at the other end, and where its cache stands.
func (src *source) meet(ctx context.Context) (err error) {
	if src.id, err = src.cell.replica.identify(ctx, src.conn); err != nil {
		return err
	}
	if !src.conn.multiplexed.Load() {
		return denied("it does not speak HTTP/2, so it is a proxy and not a replica: name the replicas themselves with --apiservers")
	}
	if src.start, err = src.version(ctx, src.probe().cached(1)); err != nil {
		return err
	}
	// The probe has passed, so the replica's access rules are loaded and a refusal is meant.
	system, err := fetch[object](ctx, src.conn, request{
		path: "/api/v1/namespaces/kube-system", query: url.Values{"resourceVersion": {"0"}},
		as: "PartialObjectMetadata", need: "get on the namespace kube-system", optional: true,
	})
	if src.cluster = system.Metadata.UID; refused(err) {
		src.cell.watch.tier.noteUnlabelled()
	} else if err != nil {
		return err
	}
	return src.inheritSuspicion(ctx)
}

// broken turns an error into the end of the session, and lets the tier learn from it.
func (src *source) broken(err error) error {
	switch w := src.cell.watch; statusOf(err).code {
	case http.StatusForbidden:
		w.forbidden.Store(true)
	case http.StatusNotFound:
		w.tier.refreshCatalog(2 * time.Second)
	}
	return explain(err)
}

// probe lists one name in one namespace, which costs the same however many objects there are.
func (src *source) probe() request {
	s := src.cell.watch.scope
	need := s.need("list")
	if s.namespace == "" {
		s = s.within(probeName)
	}
	r := s.list(probeName)
	r.need = need
	return r
}

func (src *source) version(ctx context.Context, r request) (versioner.Version, error) {
	list, err := fetch[objectList](ctx, src.conn, r)
	if err == nil && list.Metadata.Version == 0 {
		err = errNotAPIServer
	}
	return list.Metadata.Version, err
}

// Read gives the cache's position. With want, it is the one blocked probe.
func (src *source) Read(ctx context.Context, want versioner.Version) (versioner.Version, error) {
	for {
		position, err := src.version(ctx, src.probe().cached(max(want, 1)))
		switch status := statusOf(err); {
		case err == nil:
			return position, nil
		case status.tooLarge && want != 0:
			// Where there is no cache, this answer comes at once.
			feed.Pause(ctx, retryEvery)
			return 0, nil
		case status.code != http.StatusTooManyRequests || !feed.Pause(ctx, hedgeAfter):
			return 0, src.broken(err)
		case want != 0:
			return 0, nil
		}
	}
}

// Latest gives etcd's revision, or that of a cache which has just caught up with it.
func (src *source) Latest(ctx context.Context) (versioner.Version, error) {
	return src.version(ctx, src.probe())
}

// Watch resumes only a watch that ran its full time. A cache that is rebuilt ends its
// watches just as cleanly but early, and may then give the same versions to other writes.
func (src *source) Watch(ctx context.Context, sink feed.Sink) error {
	w := src.cell.watch
	begin := func() {
		w.granted.Store(true)
		w.forbidden.Store(false)
		sink.Begin(src.start, feed.Scope{Watching: !w.tier.cfg.Direct, Readable: true})
	}
	if w.tier.cfg.Direct {
		begin()
		<-ctx.Done()
		return ctx.Err()
	}
	for after, lasts := src.start, watchLasts; ; begin = func() {} {
		due := time.Now().Add(lasts - lasts/100)
		events, err := src.conn.watch(ctx, w.scope, "", after, lasts)
		if err != nil {
			return src.broken(err)
		}
		begin()
		lasts = uncachedWatchLasts
		for r, e := events.next(); ; r, e = events.next() {
			if err = e; err != nil {
				break
			}
			if after = max(after, r.Version); r.Digest == 0 {
				lasts = watchLasts
			} else {
				src.lastEvent.Store(new(r))
			}
			sink.Deliver(r)
		}
		events.close()
		if !errors.Is(err, io.EOF) {
			return src.broken(err)
		}
		if time.Now().Before(due) {
			return &feed.Break{Reason: feed.ReasonChanged, State: observer.StateBehind, Message: "it ended its watch early"}
		}
	}
}

// Close runs after all of the session's work.
func (src *source) Close() {
	src.conn.close()
	src.bequeathSuspicion()
}

// cached reads one object, and the position at which the cache held it so. It never blocks on the cache.
func (src *source) cached(ctx context.Context, s scope, name string) (metadata, versioner.Version, error) {
	if err := src.reads.take(ctx); err != nil {
		return metadata{}, 0, err
	}
	defer src.reads.free()
	list, err := fetch[objectList](ctx, src.conn, s.list(name).cached(1))
	switch {
	case err != nil || len(list.Items) == 0:
		return metadata{}, list.Metadata.Version, err
	case list.Items[0].Metadata.Name != name || list.Items[0].Metadata.Namespace != s.namespace:
		src.cell.watch.tier.refreshCatalog(lookRest)
		return metadata{}, 0, errors.New("it gave another object than was asked for: the resource may have been defined anew")
	}
	return list.Items[0].Metadata, list.Metadata.Version, nil
}

func (src *source) stored(ctx context.Context, s scope, name string) (metadata, error) {
	if err := src.reads.take(ctx); err != nil {
		return metadata{}, err
	}
	defer src.reads.free()
	return src.conn.stored(ctx, s, name)
}

func (src *source) ready(ctx context.Context) (struct{}, error) {
	return struct{}{}, src.conn.ready(ctx)
}
