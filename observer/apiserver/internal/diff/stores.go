package diff

import (
	"context"
	"slices"
	"sync"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/compare"
)

// compareStores finds the suspects for which the replicas' etcd members disagree. Each cache may then be true to its own.
// As between etcd members, a difference counts only if every replica gives the same three times running.
func (c *comparison) compareStores(ctx context.Context, keys []string) {
	readings := map[*cache]map[string]wire.Metadata{}
	for _, cache := range c.caches {
		readings[cache] = cache.firstStored
	}
	keys = slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		return !slices.ContainsFunc(c.caches, func(other *cache) bool { return digestOf(readings[other][key]) != digestOf(readings[c.caches[0]][key]) })
	})
	for range 2 {
		var mu sync.Mutex
		moved := map[string]bool{}
		c.onEach(ctx, func(ctx context.Context, cache *cache) error {
			return forEach(ctx, keys, func(ctx context.Context, key string) error {
				now, err := c.stored(ctx, cache, key)
				mu.Lock()
				defer mu.Unlock()
				moved[key] = moved[key] || err == nil && digestOf(now) != digestOf(readings[cache][key])
				return err
			})
		})
		keys = slices.DeleteFunc(keys, func(key string) bool { return moved[key] })
	}
	for _, key := range keys {
		var copies []compare.Copy
		for _, cache := range c.caches {
			m := readings[cache][key]
			copies = append(copies, compare.Copy{Member: cache.index, Voting: true, Digest: digestOf(m), Version: m.Version})
		}
		if slices.ContainsFunc(copies, func(other compare.Copy) bool { return other.Digest != copies[0].Digest }) {
			c.tally.Add(c.named(key, c.tally.Blame(key, copies, cause.StoreDiffers, cause.InATie(cause.StoreDiffers))))
		}
	}
}
