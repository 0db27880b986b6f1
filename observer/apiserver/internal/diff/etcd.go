package diff

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/compare"
	"github.com/rvobserver/rvobserver/versioner"
)

// This file finds the suspects that all caches have alike, which only etcd can show.

// compareKeys adds the objects that the etcd tier has otherwise than a cache, and reports whether it could.
func (c *comparison) compareKeys(ctx context.Context, cache *cache) bool {
	stored, ok := c.listKeys(ctx)
	if !ok {
		return false
	}
	differing := disagreements(cache.listed, stored)
	// The resource may be stored elsewhere, as with an aggregated API or an override that we were not told of.
	// A GET then gives what the cache listed, although the keys were read in between.
	if len(differing) > len(cache.listed)/2 {
		written := func(key string) versioner.Version { return max(cache.listed[key].version, stored[key].version) }
		oldest := slices.MinFunc(differing, func(a, b string) int { return written(a).Compare(written(b)) })
		if m, err := cache.read(ctx, oldest); err == nil && m.Digest() == cache.listed[oldest].digest {
			return false
		}
	}
	c.etcdKeys = stored.only(c.suspects.Insert(differing...))
	return true
}

func (c *comparison) listKeys(ctx context.Context) (stored listing, ok bool) {
	if c.Keys == nil || c.keysDown.Load() {
		return nil, false
	}
	opts := c.Options
	opts.Among, opts.Stopping, opts.Progress = nil, nil, nil // Those are about the replicas.
	stored, start := listing{}, time.Now()
	claim := tier.Claim{Resolved: c.Resource, Namespace: c.Namespace}
	broken, err := c.Keys.ListKeys(ctx, opts, claim, func(key string, v versioner.Version) {
		if !c.Namespaced {
			key = wire.ObjectKey("", key)
		}
		if strings.Count(key, "/") == 1 { // No replica could be asked about any other.
			c.put(stored, entry{key: key, version: v})
		}
	})
	c.tally.Broken = append(c.tally.Broken, broken)
	// A refusal comes at once, and may be of this resource alone.
	if err != nil && time.Since(start) > compare.Patience(opts)/2 {
		c.keysDown.Store(true)
	}
	if err != nil {
		c.keysUnread.Store(true)
	}
	return stored, err == nil
}

// compareStoredList adds what a list at etcd's revision shows, through the freshest replica that answers: that all
// caches are stale, or, before Kubernetes 1.34, that all have missed a create. No GET would show either.
func (c *comparison) compareStoredList(ctx context.Context) {
	var err error
	freshestFirst := func(a, b *cache) int { return b.position.Compare(a.position) }
	for _, via := range slices.SortedFunc(slices.Values(c.caches), freshestFirst) {
		var stored listing
		if stored, err = via.listStored(ctx); err == nil {
			c.suspects.Insert(disagreements(via.listed, stored)...)
			return
		}
	}
	c.onEach(ctx, func(*cache, context.Context) error { return err })
}

// listStored asks for an exact version, which goes to etcd more often than a consistent list does.
func (c *cache) listStored(ctx context.Context) (listing, error) {
	at, _ := c.latest(ctx) // Without it, the list is a consistent one.
	stored, next := listing{}, ""
	add := func(m wire.Metadata) { c.of.put(stored, entryOf(m)) }
	for {
		err := c.retry(ctx, c.listPace, listTimeout, func(ctx context.Context, conn *wire.Conn) (int64, error) {
			page, err := conn.ListPage(ctx, c.of.Scope, at, next, add)
			if err == nil {
				next = page.Continue
			}
			return page.Bytes, err
		})
		switch status := wire.StatusOf(err); {
		case status.Code == http.StatusGone, status.TooLarge && at != 0:
			// A compaction has come in between, or the cache is too stale to serve that version.
			// The rest is listed as it is now, since a list that started over might never end.
			at, next = 0, cmp.Or(status.Continue, next)
			async.Pause(ctx, retryPause)
		case err != nil || next == "":
			return stored, err
		}
	}
}

// readAgreed shares toRead out among the replicas, and adds the objects that etcd has otherwise.
func (c *comparison) readAgreed(ctx context.Context) {
	for len(c.toRead) > 0 && len(c.staying()) > 0 {
		shares, staying := map[*cache][]entry{}, c.staying()
		for _, e := range c.toRead {
			via := staying[e.digest%uint64(len(staying))]
			shares[via] = append(shares[via], e)
		}
		c.toRead = nil
		var mu sync.Mutex
		c.onEach(ctx, func(via *cache, ctx context.Context) error {
			err := forEach(ctx, shares[via], func(ctx context.Context, e entry) error {
				stored, err := via.read(ctx, e.key)
				if err == nil && stored.Digest() != e.digest {
					mu.Lock()
					defer mu.Unlock()
					c.suspects.Insert(e.key)
					for _, cache := range c.caches {
						cache.listed[e.key] = e
					}
				}
				return err
			})
			if err != nil {
				mu.Lock()
				defer mu.Unlock()
				c.toRead = append(c.toRead, shares[via]...)
			}
			return err
		})
	}
}
