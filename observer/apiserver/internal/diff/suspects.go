package diff

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// firstBatch is how many suspects a question reads before it looks at what they showed. Each further batch is doubled.
const firstBatch = 64

// conclude reads the objects that are left to read, and confirms or clears the suspects.
func (c *comparison) conclude(ctx context.Context) {
	c.readAgreed(ctx)
	if anyRead := len(c.caches)+c.uncached > 0; c.settleSuspects(ctx) && anyRead && ctx.Err() == nil {
		c.tally.Finish()
	}
	c.caches, c.suspects, c.etcdKeys, c.toRead = nil, nil, nil, nil
}

// settleSuspects reports whether each cache has been found either wrong or right. Only a diff needs every difference.
func (c *comparison) settleSuspects(ctx context.Context) bool {
	keys := sets.List(c.suspects)
	if c.readsAll() {
		c.settle(ctx, keys)
		return true
	}
	for size := firstBatch; ; size *= 2 {
		n := min(size, len(keys))
		c.settle(ctx, keys[:n])
		if keys = slices.DeleteFunc(keys[n:], c.accusesNoMore); len(keys) == 0 || ctx.Err() != nil {
			return true
		}
		if c.Options.UntilWrong && len(keys) > sampleSize && slices.ContainsFunc(c.staying(), (*cache).isWrong) {
			for _, cache := range c.caches {
				if c.tally.Members[cache.index].State == tier.StatePending {
					c.tally.Mark(cache.index, tier.StatePending, cause.LeftUncompared)
				}
			}
			return false
		}
	}
}

func (c *comparison) settle(ctx context.Context, keys []string) {
	caches := c.caches
	c.onEach(ctx, func(cache *cache, ctx context.Context) error { return cache.confirm(ctx, keys) })
	c.record(caches)
	c.compareStores(ctx, keys)
}

func (c *cache) isWrong() bool { return c.of.tally.Members[c.index].State == tier.StateDiverged }

// accusesNoMore reports whether only caches that are known to be wrong can have a suspect wrong.
// One that is wrong in much may be the only one that is right in this, so nothing but etcd's keys clears the others.
func (c *comparison) accusesNoMore(key string) bool {
	return !slices.ContainsFunc(c.caches, func(one *cache) bool {
		held := one.listed[key]
		// After a restore, another object may have the same version.
		isRival := func(other *cache) bool {
			return other.listed[key].version == held.version && other.listed[key].digest != held.digest
		}
		cleared := c.etcdKeys != nil && c.etcdKeys[key].version == held.version && !slices.ContainsFunc(c.caches, isRival)
		return !cleared && !one.isWrong()
	})
}
