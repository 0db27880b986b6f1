// Package proof has the reads from which evidence about a replica's cache is made. All go over one verified connection.
// They need no watch: the service keeps one in front of them, and the command does not.
package proof

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/catalog"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// These are the pauses after a replica without a cache has lacked a version, and after a 429.
	uncachedPause, overloadPause = 100 * time.Millisecond, 250 * time.Millisecond
	// refreshWithin spaces out the looks at discovery that a missing or changed resource brings about.
	refreshWithin = 2 * time.Second
)

// Cursor follows how far a cache has got, for as long as its connection is unbroken.
type Cursor interface {
	// Position is what a read from the cache is known to see, and Saw raises it.
	Position() versioner.Version
	Saw(versioner.Version)
	AwaitPosition(context.Context, versioner.Version) error
	// Latest returns the result of a consistent read that began after the call.
	Latest(context.Context) (versioner.Version, error)
	// Context ends with the cursor, and End gives the cause.
	Context() context.Context
	End(error)
}

// Cache is one replica's cache of one resource, over one connection.
type Cache struct {
	Scope wire.Scope
	Link  *replicas.Link
	// Ahead ends when the cache is found ahead of etcd, by an audit or by MarkAhead.
	Ahead     context.Context
	MarkAhead context.CancelFunc
	// Audited holds while the last audit is good.
	Audited tier.Expiry
	// Covers is how far the other caches of its store have got, if its audits cover theirs too.
	Covers tier.Target

	host    *replicas.Host
	catalog *catalog.Catalog
	// life ends with Close, and bounds the reads that questions share.
	life                     context.Context
	end                      context.CancelFunc
	confirmations, readiness async.Shared[struct{}, struct{}]
	storedLists, cachedLists async.Shared[struct{}, ListDigest]
	// The read in flight of each of those owns these.
	nextStoredList time.Time
	lastCachedList ListDigest
	// ownReplay is one slot that other resources' replays cannot take.
	ownReplay chan struct{}
	replays   replays
	outages   async.Shared[wire.Scope, wire.Metadata]
	pastReads async.Shared[objectAt, wire.Metadata]
	trust     trust
	backlog   tier.Backlog
}

// Open takes a place on a connection to the host, until Close. Nothing read counts before Link.AwaitOneProcess.
func Open(ctx context.Context, host *replicas.Host, scope wire.Scope, known *catalog.Catalog, group *async.RunGroup) (*Cache, error) {
	link, err := host.Join(ctx)
	if err != nil {
		return nil, err
	}
	c := &Cache{Scope: scope, Link: link, host: host, catalog: known, ownReplay: make(chan struct{}, 1)}
	c.replays.newest, c.replays.group = map[wire.Scope]*replay{}, group
	c.Ahead, c.MarkAhead = context.WithCancel(context.Background())
	c.life, c.end = context.WithCancel(context.Background())
	return c, nil
}

// Close gives up the place on the connection.
func (c *Cache) Close() {
	c.end()
	c.host.Leave(c.Link)
}

// EndWithLink has the cursor end when the connection does.
func (c *Cache) EndWithLink(cursor Cursor) (stop func() bool) {
	return context.AfterFunc(c.Link.Life(), func() { cursor.End(wire.Explain(context.Cause(c.Link.Life()))) })
}

// Ready asks /readyz.
func (c *Cache) Ready(ctx context.Context) error {
	_, err := c.readiness.Do(ctx, c.life, struct{}{}, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, c.Link.Ready(ctx)
	})
	return err
}

// Bind adds to a finding the conditions that hold for every answer of a cache.
// Only a yes carries the replica's id, or a lagging address could be dropped from the total as a duplicate.
func (c *Cache) Bind(e tier.Evidence) tier.Evidence {
	e.Conditions.NotAhead, e.Conditions.AuditFresh = c.Ahead.Done(), &c.Audited
	e.Conditions.SameCluster = &c.Link.OtherCluster
	if e.State == tier.StateObserved {
		e.ID = c.host.Voter(c.Link)
	}
	return e
}

// Probe gives the cache's position.
// With want, it blocks for a while until the cache has got there, and gives zero if it has not.
func (c *Cache) Probe(ctx context.Context, want versioner.Version) (versioner.Version, error) {
	for {
		position, err := c.Link.Position(ctx, c.Scope, want)
		switch status := wire.StatusOf(err); {
		case err == nil:
			return position, nil
		case status.TooLarge && want != 0:
			// Where there is no cache, this answer comes at once.
			async.Pause(ctx, uncachedPause)
			return 0, nil
		case status.Code != http.StatusTooManyRequests || status.Outage != nil || !async.Pause(ctx, overloadPause):
			c.Notice(err)
			return 0, err
		case want != 0:
			return 0, nil
		}
	}
}

// Notice has discovery read again if an error shows that the resource has gone or changed.
func (c *Cache) Notice(err error) {
	if wire.StatusOf(err).Code == http.StatusNotFound || errors.Is(err, cause.Redefined) {
		c.catalog.Refresh(refreshWithin)
	}
}

// acquire takes a slot of either channel. A nil one has none.
func (c *Cache) acquire(ctx context.Context, shared, own chan struct{}) (release func(), err error) {
	leave := func(context.Context) {}
	if len(shared) == cap(shared) && len(own) == cap(own) {
		c.backlog.Add(1)
		leave = c.backlog.Leave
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
func (c *Cache) Backlog() *tier.Backlog {
	if c.host.EtcdAnswers.Passed() {
		return nil
	}
	return &c.backlog
}

// Do makes short requests, one at a time, within the bound on those in flight.
func (c *Cache) Do(ctx context.Context, requests func(*wire.Conn) error) error {
	release, err := c.acquire(ctx, c.Link.Reads, nil)
	if err != nil {
		return err
	}
	defer release()
	return requests(c.Link.Conn)
}

// Polls paces the requests to the replica that wait for nothing but time.
func (c *Cache) Polls() *async.Pacer { return c.host.Polls }

// Cached reads one object from the cache, and the position at which the cache held it so.
func (c *Cache) Cached(ctx context.Context, s wire.Scope, name string) (m wire.Metadata, position versioner.Version, _ error) {
	err := c.Do(ctx, func(conn *wire.Conn) (err error) {
		m, position, err = conn.Cached(ctx, s, name)
		return err
	})
	c.Notice(err)
	return m, position, err
}

// CachedUID finds an object in the cache by its name and uid, in whichever namespace of the scope it is.
func (c *Cache) CachedUID(ctx context.Context, s wire.Scope, name, uid string) (found wire.Metadata, _ error) {
	err := c.Do(ctx, func(conn *wire.Conn) error {
		_, err := conn.ListCache(ctx, s, name, func(m wire.Metadata) {
			if m.UID == uid {
				found = m
			}
		})
		return err
	})
	return found, err
}

// Stored reads one object from etcd.
func (c *Cache) Stored(ctx context.Context, s wire.Scope, name string) (m wire.Metadata, _ error) {
	err := c.Do(ctx, func(conn *wire.Conn) (err error) {
		m, err = conn.Stored(ctx, s, name)
		return err
	})
	return m, err
}

// Outage says why the replica cannot read an object from etcd, if that is so.
// Callers share reads, since any such object stops the cache.
func (c *Cache) Outage(ctx context.Context, s wire.Scope, name string) *cause.Cause {
	_, err := c.outages.Do(ctx, c.life, s, func(ctx context.Context) (wire.Metadata, error) {
		return c.Stored(ctx, s, name)
	})
	return wire.StatusOf(err).Outage
}

// Namespace reads a namespace from etcd, once for all the objects in it that are being asked about.
func (c *Cache) Namespace(ctx context.Context, name string) (wire.Metadata, error) {
	return c.Link.Namespaces.Do(ctx, c.Link.Life(), name, func(ctx context.Context) (wire.Metadata, error) {
		return c.Stored(ctx, wire.Namespaces, name)
	})
}
