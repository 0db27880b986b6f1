package diff

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/resource"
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
	// forbidden and gone count the replicas that answered its list with 403 and 404, and unbuilt those that have no cache of it.
	forbidden, gone, unbuilt int
	// sampled is set if some objects were compared by lists alone, and mayNotGet if all were.
	sampled   bool
	mayNotGet atomic.Bool
}

// cache is one replica's cache of the resource.
type cache struct {
	*reader
	// index is its place among the tally's members.
	index    int
	position versioner.Version
	// listed maps each wire.ObjectKey to the digest of the object.
	listed map[string]uint64
	// firstStored is what its etcd first gave for each suspect.
	firstStored map[string]wire.Metadata
	// findings are the objects that it has wrong. Unless it has caught up, that may be lag.
	findings []finding
	caughtUp bool
}

func (j Job) newComparison(target Target, readers []*reader) *comparison {
	c := &comparison{Job: j, Target: target, tally: compare.Tally{Limit: j.Options.Limit}}
	c.tally.Tier, c.tally.Resource = tier.APIServer, target.Label
	for _, r := range readers {
		c.caches = append(c.caches, &cache{reader: r, index: c.tally.Enter(r.Identity())})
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
	c.onEach(ctx, c.listCache)
	if len(c.caches) == 0 {
		return
	}
	suspects := map[string]bool{}
	first := c.caches[0].listed
	for _, other := range c.caches[1:] {
		addDisagreements(suspects, first, other.listed)
	}
	c.tally.Compared = int64(len(first))
	if err := c.addFromEtcd(ctx, suspects); err != nil {
		c.onEach(ctx, func(context.Context, *cache) error { return err })
		return
	}
	keys := slices.Sorted(maps.Keys(suspects))
	for _, key := range keys {
		if first[key] == 0 {
			c.tally.Compared++
		}
	}
	all := c.caches
	c.onEach(ctx, func(ctx context.Context, cache *cache) error { return c.confirm(ctx, cache, keys) })
	c.record(all)
	c.compareStores(ctx, keys)
	if ctx.Err() == nil {
		c.tally.Finish()
	}
}

// onEach takes a step on every cache at once, and leaves out those where it fails.
func (c *comparison) onEach(ctx context.Context, step func(context.Context, *cache) error) {
	if len(c.caches) == 0 {
		return
	}
	var left []*cache
	for i, err := range async.Map(c.caches, func(cache *cache) error { return step(ctx, cache) }) {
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

func (c *comparison) listCache(ctx context.Context, cache *cache) error {
	return cache.persist(ctx, listTimeout, func(ctx context.Context, conn *wire.Conn) (int64, error) {
		cache.listed = map[string]uint64{}
		listed, err := conn.ListCache(ctx, c.Scope, into(cache.listed))
		cache.position = listed.Version
		return listed.Bytes, err
	})
}

func into(digests map[string]uint64) func(wire.Metadata) {
	return func(m wire.Metadata) { digests[wire.ObjectKey(m.Namespace, m.Name)] = digestOf(m) }
}

// digestOf is zero for an absent object, as is its entry in a list.
func digestOf(m wire.Metadata) uint64 {
	if m.Version == 0 {
		return 0
	}
	return m.Digest()
}

func addDisagreements(suspects map[string]bool, a, b map[string]uint64) {
	for _, list := range [...]map[string]uint64{a, b} {
		for key := range list {
			if a[key] != b[key] {
				suspects[key] = true
			}
		}
	}
}

// addFromEtcd looks for what all caches have wrong alike, through the freshest replica that answers.
func (c *comparison) addFromEtcd(ctx context.Context, suspects map[string]bool) (err error) {
	for _, via := range slices.SortedFunc(slices.Values(c.caches), func(a, b *cache) int { return b.position.Compare(a.position) }) {
		var stored map[string]uint64
		if stored, err = c.listStored(ctx, via); err != nil {
			continue
		}
		addDisagreements(suspects, via.listed, stored)
		if c.Quick && len(c.caches) > 1 {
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
func (c *comparison) listStored(ctx context.Context, via *cache) (map[string]uint64, error) {
	at := c.present(ctx, via)
	stored := map[string]uint64{}
	for last := (wire.Listed{}); ; {
		err := via.persist(ctx, listTimeout, func(ctx context.Context, conn *wire.Conn) (int64, error) {
			page, err := conn.ListPage(ctx, c.Scope, at, last, into(stored))
			if err == nil {
				last = page
			}
			return page.Bytes, err
		})
		switch status := wire.StatusOf(err); {
		case status.Code == http.StatusGone, status.TooLarge && at != 0:
			// A compaction has come in between, or the cache is too stale to serve that version.
			at, last = 0, wire.Listed{}
			clear(stored)
			async.Pause(ctx, retryPause)
		case err != nil || last.Continue == "":
			return stored, err
		}
	}
}

// present is etcd's revision, or zero. Any replica may give it, unless the request would make one build a cache.
func (c *comparison) present(ctx context.Context, via *cache) (at versioner.Version) {
	ctx, cancel := context.WithTimeout(ctx, via.patience)
	defer cancel()
	if c.unbuilt > 0 {
		at, _ = c.latest(ctx, via)
		return at
	}
	at, _ = replicas.AskAny(ctx, c.Set, func(conn *wire.Conn, ctx context.Context) (versioner.Version, error) {
		return conn.Latest(ctx, c.Scope)
	})
	return at
}

// sample reads objects that no list has put in doubt. A map's order is random, so each comparison reads others.
func (c *comparison) sample(ctx context.Context, via *cache, suspects map[string]bool) error {
	size := fullSample
	if c.Options.Gentle {
		size = gentleSample
	}
	var keys []string
	for key := range via.listed {
		if c.sampled = len(keys) == size; c.sampled {
			break
		}
		if !suspects[key] {
			keys = append(keys, key)
		}
	}
	var mu sync.Mutex
	errRefused := errors.New("refused")
	err := forEach(ctx, keys, func(ctx context.Context, key string) error {
		stored, err := c.get(ctx, via, key)
		if wire.StatusOf(err).Code == http.StatusForbidden {
			return errRefused
		}
		if err == nil && digestOf(stored) != via.listed[key] {
			mu.Lock()
			defer mu.Unlock()
			suspects[key] = true
		}
		return err
	})
	if errors.Is(err, errRefused) {
		c.mayNotGet.Store(true)
		c.sampled, err = false, nil
	}
	return err
}

// record makes one difference of each object that any cache has wrong.
func (c *comparison) record(caches []*cache) {
	byKey := map[string]*tier.Difference{}
	for _, cache := range caches {
		c.tally.Members[cache.index].ResourceVersion = cache.position
		if len(cache.findings) > 0 && cache.caughtUp {
			c.tally.Mark(cache.index, tier.StateDiverged, cause.WrongObjects(c.Label))
		} else if len(cache.findings) > 0 {
			c.tally.Mark(cache.index, tier.StateBehind, cause.CacheLags(c.Label))
		}
		for _, f := range cache.findings {
			byKey[f.key] = cmp.Or(byKey[f.key], &tier.Difference{Kind: f.kind(), Sides: []tier.Side{sideOf("etcd", f.stored, true)}})
			byKey[f.key].Sides = append(byKey[f.key].Sides, sideOf(cache.Name(), f.cached, false))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		c.tally.Add(c.named(key, *byKey[key]))
	}
}

// named says which object a difference is about.
func (c *comparison) named(key string, d tier.Difference) tier.Difference {
	d.Tier, d.Resource = tier.APIServer, c.Label
	d.Namespace, d.Name, _ = strings.Cut(key, "/")
	d.Key = tier.Key(resource.StorageKey(c.StoragePrefix, c.Resource, d.Namespace, d.Name))
	return d
}

func sideOf(member string, holds wire.Metadata, sound bool) tier.Side {
	return tier.Side{Present: holds.Version != 0, Sound: sound, Members: []tier.Holder{{Name: member, ResourceVersion: holds.Version}}}
}
