package diff

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/compare"
)

// stoppingGrace is how much longer than the others a replica that is to be stopped may take, at the least.
const stoppingGrace = time.Second

// comparison is that of one resource.
type comparison struct {
	*run
	Target
	tally compare.Tally
	// caches holds those that are still being compared.
	caches []*cache
	// Of the replicas that stay, these count those that answered with 403 and with 404, and those that have no cache.
	stay, forbidden, gone, uncached int

	suspects sets.Set[string]
	// etcdKeys has what the etcd tier holds of each suspect. It is nil if that tier's keys were not compared.
	etcdKeys listing
	// agreed counts the objects that all caches have alike, where etcd's keys could not be held against them.
	// toRead holds those that are to be read from etcd instead.
	agreed int
	toRead []entry
}

func (r *run) newComparison(target Target, readers []*reader) *comparison {
	c := &comparison{run: r, Target: target, tally: compare.Tally{Limit: r.Options.Limit}}
	c.tally.Tier, c.tally.Resource = tier.APIServer, target.Label
	for _, reader := range readers {
		index := c.tally.Enter(reader.Identity())
		one := &cache{reader: reader, of: c, index: index, firstStored: map[string]wire.Metadata{}}
		c.caches = append(c.caches, one)
	}
	for _, a := range r.Absent {
		c.tally.LeaveOut(c.tally.Enter(a.Identity), a.Why)
	}
	c.stay = len(c.staying())
	return c
}

func (c *comparison) staying() []*cache {
	return slices.DeleteFunc(slices.Clone(c.caches), func(cache *cache) bool { return cache.stopping })
}

func (c *comparison) dispensable() bool {
	return c.Optional && c.forbidden+c.gone > 0 && max(c.forbidden, c.gone) == c.stay-c.uncached
}

// findSuspects holds the caches' lists against each other, and against etcd's keys if it can.
func (c *comparison) findSuspects(ctx context.Context) {
	c.suspects = sets.New[string]()
	if c.onEach(ctx, (*cache).list); len(c.staying()) == 0 {
		c.caches = nil
		return
	}
	freshest := slices.MaxFunc(c.staying(), func(a, b *cache) int { return a.position.Compare(b.position) })
	for _, other := range c.caches {
		if other != freshest {
			c.suspects.Insert(disagreements(freshest.listed, other.listed)...)
		}
	}
	if !c.compareKeys(ctx, freshest) {
		if c.readsAll() {
			c.compareStoredList(ctx)
		}
		c.toRead = freshest.listed.without(c.suspects)
	}
	c.agreed, c.tally.Compared = len(c.toRead), int64(len(freshest.listed))
	for key := range c.suspects {
		if _, counted := freshest.listed[key]; !counted {
			c.tally.Compared++
		}
	}
	if !c.readsAll() {
		c.toRead = likeliestLost(c.toRead, sampleSize)
	}
	// The lists of all resources together could be large.
	for _, cache := range c.caches {
		cache.listed = cache.listed.only(c.suspects)
	}
}

// onEach takes a step on every cache at once, and leaves out those where it fails.
func (c *comparison) onEach(ctx context.Context, step func(*cache, context.Context) error) {
	var left []*cache
	for i, err := range c.stepAll(ctx, step) {
		cache, uncached := c.caches[i], errors.Is(err, errNoCache)
		if err == nil {
			left = append(left, cache)
		} else if !uncached && ctx.Err() == nil {
			c.tally.LeaveOut(cache.index, wire.Explain(err).Evidence())
		}
		switch code := wire.StatusOf(err).Code; {
		case cache.stopping:
		case uncached:
			c.uncached++
		case code == http.StatusForbidden:
			c.forbidden++
		case code == http.StatusNotFound:
			c.gone++
		}
	}
	c.caches = left
}

// stepAll gives up for good on a replica that is to be stopped, once it has kept the others waiting.
func (c *comparison) stepAll(ctx context.Context, step func(*cache, context.Context) error) []error {
	errs, start := make([]error, len(c.caches)), time.Now()
	grace, endGrace := context.WithCancel(ctx)
	defer endGrace()
	var staying, stopping sync.WaitGroup
	for i, cache := range c.caches {
		if !cache.stopping {
			staying.Go(func() { errs[i] = step(cache, ctx) })
			continue
		}
		stopping.Go(func() {
			if errs[i] = step(cache, grace); errs[i] != nil && grace.Err() != nil {
				cache.down.Store(wire.Explain(grace.Err()))
			}
		})
	}
	staying.Wait()
	timer := time.AfterFunc(stoppingGrace+time.Since(start), endGrace)
	defer timer.Stop()
	stopping.Wait()
	return errs
}
