package diff

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/compare"
	"github.com/rvobserver/rvobserver/versioner"
)

// A sample is how many objects of a resource are read from etcd although all lists agree on them.
const fullSample, gentleSample = 1000, 100

// comparison is that of one resource.
type comparison struct {
	Job
	Target
	tally compare.Tally
	// caches holds those that are still being compared.
	caches []*cache
	// forbidden and gone count the replicas that answered its list with 403 and 404,
	// and unbuilt those that have no cache of it.
	forbidden, gone, unbuilt int
	// sampled is set if some objects were compared by lists alone, and mayNotGet if all were.
	sampled   bool
	mayNotGet atomic.Bool
}

func (j Job) newComparison(target Target, readers []*reader) *comparison {
	c := &comparison{Job: j, Target: target, tally: compare.Tally{Limit: j.Options.Limit}}
	c.tally.Tier, c.tally.Resource = tier.APIServer, target.Label
	for _, r := range readers {
		index := c.tally.Enter(r.Identity())
		c.caches = append(c.caches, &cache{reader: r, of: c, index: index, firstStored: map[string]wire.Metadata{}})
	}
	for _, a := range j.Absent {
		c.tally.LeaveOut(c.tally.Enter(a.Identity), a.Why)
	}
	return c
}

func (c *comparison) dispensable() bool {
	return c.Optional && c.forbidden+c.gone > 0 && max(c.forbidden, c.gone) == len(c.Replicas)-c.unbuilt
}

func (c *comparison) run(ctx context.Context) {
	defer func() { c.caches = nil }()
	if c.mayBeUnbuilt() {
		c.caches = slices.DeleteFunc(c.caches, func(cache *cache) bool { return cache.built.Lacks(c.Resource) })
		if c.unbuilt = len(c.Replicas) - len(c.caches); len(c.caches) == 0 {
			c.tally.Finish()
		}
	}
	c.onEach(ctx, (*cache).list)
	if len(c.caches) == 0 {
		return
	}
	suspects := sets.New[string]()
	first := c.caches[0].listed
	for _, other := range c.caches[1:] {
		suspects.Insert(disagreements(first, other.listed)...)
	}
	c.tally.Compared = int64(len(first))
	if err := c.addFromEtcd(ctx, suspects); err != nil {
		c.onEach(ctx, func(*cache, context.Context) error { return err })
		return
	}
	keys := sets.List(suspects)
	for _, key := range keys {
		if first[key] == 0 {
			c.tally.Compared++
		}
	}
	all := c.caches
	c.onEach(ctx, func(cache *cache, ctx context.Context) error { return cache.confirm(ctx, keys) })
	c.record(all)
	c.compareStores(ctx, keys)
	if ctx.Err() == nil {
		c.tally.Finish()
	}
}

// onEach takes a step on every cache at once, and leaves out those where it fails.
func (c *comparison) onEach(ctx context.Context, step func(*cache, context.Context) error) {
	if len(c.caches) == 0 {
		return
	}
	var left []*cache
	for i, err := range async.Map(c.caches, func(cache *cache) error { return step(cache, ctx) }) {
		switch wire.StatusOf(err).Code {
		case http.StatusForbidden:
			c.forbidden++
		case http.StatusNotFound:
			c.gone++
		}
		if err == nil {
			left = append(left, c.caches[i])
		} else if ctx.Err() == nil {
			c.tally.LeaveOut(c.caches[i].index, wire.Explain(err).Evidence())
		}
	}
	c.caches = left
}

// addFromEtcd looks for what all caches have wrong alike, through the freshest replica that answers.
func (c *comparison) addFromEtcd(ctx context.Context, suspects sets.Set[string]) (err error) {
	freshestFirst := func(a, b *cache) int { return b.position.Compare(a.position) }
	for _, via := range slices.SortedFunc(slices.Values(c.caches), freshestFirst) {
		var stored listing
		if stored, err = c.listStored(ctx, via); err != nil {
			continue
		}
		suspects.Insert(disagreements(via.listed, stored)...)
		if c.Options.Depth != tier.Everything && len(c.caches) > 1 {
			c.sampled = len(via.listed) > 0
			return nil
		}
		if err = c.sample(ctx, via, suspects); err == nil {
			return nil
		}
	}
	return err
}

// listStored asks for an exact version, which goes to etcd more often than a consistent list does.
func (c *comparison) listStored(ctx context.Context, via *cache) (listing, error) {
	at, next, stored := c.revision(ctx, via), "", listing{}
	for {
		err := via.retry(ctx, listTimeout, func(ctx context.Context, conn *wire.Conn) (int64, error) {
			page, err := conn.ListPage(ctx, c.Scope, at, next, stored.add)
			if err == nil {
				next = page.Continue
			}
			return page.Bytes, err
		})
		switch status := wire.StatusOf(err); {
		case status.Code == http.StatusGone, status.TooLarge && at != 0:
			// A compaction has come in between, or the cache is too stale to serve that version.
			at, next = 0, ""
			clear(stored)
			async.Pause(ctx, retryPause)
		case err != nil || next == "":
			return stored, err
		}
	}
}

// revision is etcd's, or zero. Any replica may give it, unless the request would make one build a cache.
func (c *comparison) revision(ctx context.Context, via *cache) (at versioner.Version) {
	ctx, cancel := context.WithTimeout(ctx, via.patience)
	defer cancel()
	if c.unbuilt > 0 {
		at, _ = via.latest(ctx)
		return at
	}
	at, _ = replicas.AskAny(ctx, c.Set, func(conn *wire.Conn, ctx context.Context) (versioner.Version, error) {
		return conn.Latest(ctx, c.Scope)
	})
	return at
}

// sample reads objects that no list has put in doubt. A map's order is random, so each comparison reads others.
func (c *comparison) sample(ctx context.Context, via *cache, suspects sets.Set[string]) error {
	size := fullSample
	if c.Options.Gentle {
		size = gentleSample
	}
	var keys []string
	for key := range via.listed {
		if c.sampled = len(keys) == size; c.sampled {
			break
		}
		if !suspects.Has(key) {
			keys = append(keys, key)
		}
	}
	var mu sync.Mutex
	err := forEach(ctx, keys, func(ctx context.Context, key string) error {
		scope, name := c.Locate(key)
		stored, err := via.get(ctx, scope, name)
		if err == nil && stored.Digest() != via.listed[key] {
			mu.Lock()
			defer mu.Unlock()
			suspects.Insert(key)
		}
		return err
	})
	if wire.StatusOf(err).Code == http.StatusForbidden {
		c.sampled = false // The report says instead that we may not get them.
		return nil
	}
	return err
}
