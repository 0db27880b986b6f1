package diff

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// confirmTries is how often a suspect is read in the hope that it holds still. A cache in which it never does is following it.
const confirmTries = 3

// finding is an object as a cache holds it, and as that replica's etcd does.
type finding struct {
	key            string
	cached, stored wire.Metadata
}

func (f finding) kind() tier.DifferenceKind {
	switch {
	case f.stored.Version == 0:
		return tier.DifferenceDeleted
	case f.cached.Version == 0:
		return tier.DifferenceMissing
	}
	return tier.DifferenceOutdated
}

// suspect is an object that a cache may have wrong.
type suspect struct {
	finding
	// held is the digest of what the cache held before etcd was read.
	held           uint64
	agrees, stands bool
}

// confirm finds the suspects that a cache held otherwise than etcd, and still holds so once it has caught up.
func (c *comparison) confirm(ctx context.Context, cache *cache, keys []string) error {
	suspects := make([]*suspect, len(keys))
	for i, key := range keys {
		suspects[i] = &suspect{finding: finding{key: key}, held: cache.listed[key]}
	}
	settled := func(s *suspect) bool { return s.agrees || s.stands }
	for range confirmTries {
		if err := forEach(ctx, suspects, func(ctx context.Context, s *suspect) (err error) {
			s.stored, err = c.stored(ctx, cache, s.key)
			s.agrees = digestOf(s.stored) == s.held
			return err
		}); err != nil {
			return err
		}
		if cache.firstStored == nil {
			cache.firstStored = map[string]wire.Metadata{}
			for _, s := range suspects {
				cache.firstStored[s.key] = s.stored
			}
		}
		if suspects = slices.DeleteFunc(suspects, settled); len(suspects) == 0 {
			break
		}
		present, err := c.catchUp(ctx, cache)
		if err != nil {
			return err
		}
		if err := forEach(ctx, suspects, func(ctx context.Context, s *suspect) error { return c.reread(ctx, cache, s) }); err != nil {
			return err
		}
		for _, s := range suspects {
			if s.stands {
				// Before Kubernetes 1.31 a quiet cache never reaches the present, but it may be past the object's write.
				cache.caughtUp = cache.caughtUp || cache.position >= cmp.Or(s.stored.Version, present)
				cache.findings = append(cache.findings, s.finding)
			}
		}
		suspects = slices.DeleteFunc(suspects, settled)
	}
	return c.audit(ctx, cache)
}

// catchUp returns etcd's present revision once the cache has reached it, or has had its time.
func (c *comparison) catchUp(ctx context.Context, cache *cache) (versioner.Version, error) {
	present, err := c.latest(ctx, cache)
	for giveUp := time.Now().Add(cache.patience); err == nil && cache.position < present; {
		var position versioner.Version
		position, err = ask(ctx, cache.reader, func(conn *wire.Conn, ctx context.Context) (versioner.Version, error) {
			return conn.Position(ctx, c.Scope, present)
		})
		cache.position = max(cache.position, position)
		if wire.StatusOf(err).TooLarge {
			if err = nil; cache.lags.Load() || time.Now().After(giveUp) || !async.Pause(ctx, retryPause) {
				cache.lags.Store(true)
				break
			}
		}
	}
	return present, err
}

func (c *comparison) latest(ctx context.Context, cache *cache) (versioner.Version, error) {
	return ask(ctx, cache.reader, func(conn *wire.Conn, ctx context.Context) (versioner.Version, error) {
		return conn.Latest(ctx, c.Scope)
	})
}

// reread follows a catchUp that began after etcd was read.
func (c *comparison) reread(ctx context.Context, cache *cache, s *suspect) (err error) {
	scope, name := c.locate(s.key)
	if s.cached, err = ask(ctx, cache.reader, func(conn *wire.Conn, ctx context.Context) (wire.Metadata, error) {
		m, _, err := conn.Cached(ctx, scope, name)
		return m, err
	}); err != nil {
		return err
	}
	switch now := digestOf(s.cached); {
	case now == digestOf(s.stored):
		s.agrees = true
	case now != s.held:
		s.held = now
	case now != 0:
		s.stands = true
	default:
		// The cache is right to lack an object that has come and gone meanwhile.
		again, err := c.stored(ctx, cache, s.key)
		s.stands = again.Version != 0 && again.UID == s.stored.UID
		return err
	}
	return nil
}

// audit finds a cache that has outlived a restore of etcd, whose lists all agree with it.
func (c *comparison) audit(ctx context.Context, cache *cache) error {
	_, err := ask(ctx, cache.reader, func(conn *wire.Conn, ctx context.Context) (struct{}, error) {
		return struct{}{}, conn.EtcdHas(ctx, c.Scope, cache.position)
	})
	if wire.StatusOf(err).TooLarge {
		return &feed.Break{State: tier.StateDiverged, Cause: cause.AheadOfEtcd}
	}
	return err
}

func (c *comparison) locate(key string) (_ wire.Scope, name string) {
	namespace, name, _ := strings.Cut(key, "/")
	return c.Within(namespace), name
}

func (c *comparison) get(ctx context.Context, cache *cache, key string) (wire.Metadata, error) {
	scope, name := c.locate(key)
	return ask(ctx, cache.reader, func(conn *wire.Conn, ctx context.Context) (wire.Metadata, error) {
		return conn.Stored(ctx, scope, name)
	})
}

// stored reads an object from the replica's etcd, by a list of its name if we may not get it.
func (c *comparison) stored(ctx context.Context, cache *cache, key string) (wire.Metadata, error) {
	if !c.mayNotGet.Load() {
		if m, err := c.get(ctx, cache, key); wire.StatusOf(err).Code != http.StatusForbidden {
			return m, err
		}
		c.mayNotGet.Store(true)
	}
	for {
		present, err := c.latest(ctx, cache)
		if err != nil {
			return wire.Metadata{}, err
		}
		scope, name := c.locate(key)
		m, err := ask(ctx, cache.reader, func(conn *wire.Conn, ctx context.Context) (wire.Metadata, error) {
			return conn.Listed(ctx, scope, name, present)
		})
		if wire.StatusOf(err).Code != http.StatusGone || !async.Pause(ctx, retryPause) {
			return m, err
		}
	}
}
