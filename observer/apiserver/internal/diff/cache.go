package diff

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/proof"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

// confirmTries is how often a suspect is compared in the hope that nobody writes it meanwhile.
// Each such write also replaces what the cache holds, so one that is always written needs no verdict.
const confirmTries = 3

// cache is one replica's cache of the resource that is being compared.
type cache struct {
	*reader
	of *comparison
	// index is its place among the tally's members.
	index    int
	position versioner.Version
	listed   listing
	// firstStored is what its etcd first gave for each suspect.
	firstStored map[string]wire.Metadata
	// differing holds the objects whose outcome is proof.Lags or proof.Wrong, until they are recorded.
	differing []*proof.Object
	stored    proof.StoredReader
}

// errNoCache takes a replica out of a comparison, with no blame: a cache that does not exist cannot be wrong.
var errNoCache = errors.New("the replica has no cache of the resource")

func (c *cache) list(ctx context.Context) error {
	if c.of.Optional && c.of.Custom && c.isUnbuilt(ctx) {
		return errNoCache
	}
	// The list would pass by a cache that cannot be filled. A question has made this probe already.
	if c.of.readsAll() {
		if err := c.probe(ctx, 0); err != nil {
			return err
		}
	}
	var listed wire.Listed
	err := c.retry(ctx, c.listPace, listTimeout, func(ctx context.Context, conn *wire.Conn) (_ int64, err error) {
		listed, err = c.listOn(ctx, conn)
		return listed.Bytes, err
	})
	if c.position = listed.Version; err == nil && listed.Continue != "" {
		return errNoCache
	}
	return err
}

// listOn returns a mere page only if there is no cache.
func (c *cache) listOn(ctx context.Context, conn *wire.Conn) (wire.Listed, error) {
	add := func(m wire.Metadata) { c.of.put(c.listed, entryOf(m)) }
	c.listed = listing{}
	listed, err := conn.ListIfCached(ctx, c.of.Scope, add)
	if listed.Continue == "" {
		return listed, err
	}
	if cached, err := conn.HasCache(ctx, c.of.Scope); !cached {
		return listed, err
	}
	clear(c.listed)
	return conn.ListCache(ctx, c.of.Scope, "", add)
}

func (c *cache) isUnbuilt(ctx context.Context) bool {
	// The list that follows reports a failure.
	built, _ := ask(ctx, c.reader, func(conn *wire.Conn, ctx context.Context) (wire.Caches, error) {
		return conn.Caches(ctx, c.of.Options.AskedAt)
	})
	return built.Lacks(c.of.Resource)
}

// confirm finds the suspects that the cache holds otherwise than etcd, once it has had its time to catch up.
func (c *cache) confirm(ctx context.Context, keys []string) error {
	suspects := make([]*proof.Object, len(keys))
	for i, key := range keys {
		suspects[i] = c.of.object(key)
	}
	for try := 0; try < confirmTries && len(suspects) > 0; try++ {
		err := forEach(ctx, suspects, func(ctx context.Context, o *proof.Object) (err error) {
			o.Before = c.position
			o.Stored, err = c.Stored(ctx, o.Scope, o.Name)
			return err
		})
		if err != nil {
			return err
		}
		if try == 0 {
			suspects = slices.DeleteFunc(suspects, c.listedAsStored)
		}
		if c.isWrong() {
			return nil // It was read only for what its etcd holds, which may show the others' to be wrong.
		}
		if suspects, err = c.compare(ctx, suspects); err != nil {
			return err
		}
	}
	if !c.of.readsAll() {
		return nil // A question has its own audits.
	}
	// A cache that has outlived a restore of etcd may hold nothing that shows it.
	_, err := ask(ctx, c.reader, func(conn *wire.Conn, ctx context.Context) (struct{}, error) {
		return struct{}{}, conn.Audit(ctx, c.of.Scope, c.position)
	})
	return err
}

// listedAsStored notes what etcd first gave, and reports whether the cache's list had the same.
func (c *cache) listedAsStored(o *proof.Object) bool {
	c.firstStored[keyOf(o)] = o.Stored
	return o.Stored.Digest() == c.listed[keyOf(o)].digest
}

// compare adds to differing, and returns the objects that must be compared again. One wait serves them all.
func (c *cache) compare(ctx context.Context, objects []*proof.Object) (rewritten []*proof.Object, _ error) {
	if len(objects) == 0 {
		return nil, nil
	}
	revision, err := c.latest(ctx)
	if err != nil {
		return nil, err
	}
	compare := func(ctx context.Context, o *proof.Object) error {
		o.After = revision
		return o.Compare(ctx, c)
	}
	if err := forEach(ctx, objects, compare); err != nil {
		return nil, err
	}
	// Most suspects were only written between two lists, and are worth no wait.
	lagging := slices.DeleteFunc(slices.Clone(objects), func(o *proof.Object) bool { return o.Outcome != proof.Lags })
	if len(lagging) > 0 {
		if err := c.catchUp(ctx, revision); err != nil {
			return nil, err
		}
		if err := forEach(ctx, lagging, compare); err != nil {
			return nil, err
		}
	}
	for _, o := range objects {
		c.position = max(c.position, o.Position)
		if o.Outcome == proof.Rewritten {
			rewritten = append(rewritten, o)
		} else if o.Outcome != proof.Equal {
			c.differing = append(c.differing, o)
		}
	}
	return rewritten, nil
}

// catchUp returns once the cache has reached v, or has had its time. Before Kubernetes 1.31 a quiet one never does.
func (c *cache) catchUp(ctx context.Context, v versioner.Version) error {
	for giveUp := time.Now().Add(c.patience); c.position < v; {
		if err := c.probe(ctx, v); !wire.StatusOf(err).TooLarge {
			return err
		}
		if c.lags.Load() || time.Now().After(giveUp) || !async.Pause(ctx, retryPause) {
			c.lags.Store(true)
			break
		}
	}
	return nil
}

func (c *cache) probe(ctx context.Context, atLeast versioner.Version) error {
	position, err := ask(ctx, c.reader, func(conn *wire.Conn, ctx context.Context) (versioner.Version, error) {
		return conn.Position(ctx, c.of.Scope, atLeast)
	})
	c.position = max(c.position, position)
	return err
}

func (c *cache) latest(ctx context.Context) (versioner.Version, error) {
	return ask(ctx, c.reader, func(conn *wire.Conn, ctx context.Context) (versioner.Version, error) {
		return conn.Latest(ctx, c.of.Scope)
	})
}

// Cached is part of proof.ObjectReader.
func (c *cache) Cached(ctx context.Context, s wire.Scope, name string) (wire.Metadata, versioner.Version, error) {
	var position versioner.Version
	m, err := ask(ctx, c.reader, func(conn *wire.Conn, ctx context.Context) (m wire.Metadata, err error) {
		m, position, err = conn.Cached(ctx, s, name)
		return m, err
	})
	return m, position, err
}

// Stored is part of proof.ObjectReader.
func (c *cache) Stored(ctx context.Context, s wire.Scope, name string) (wire.Metadata, error) {
	m, err := ask(ctx, c.reader, func(conn *wire.Conn, ctx context.Context) (wire.Metadata, error) {
		return c.stored.Read(ctx, conn, s, name)
	})
	if err == nil {
		c.of.advance(0, 1)
	}
	return m, err
}

// read is Stored for an object's key.
func (c *cache) read(ctx context.Context, key string) (wire.Metadata, error) {
	scope, name := c.of.Locate(key)
	return c.Stored(ctx, scope, name)
}
