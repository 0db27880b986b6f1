package diff

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/observer/internal/compare"
)

// compareStores finds the suspects on which the replicas' etcd members disagree. Each cache may then be true to
// its own. As between etcd members, a difference counts only if every replica gives the same three times running.
func (c *comparison) compareStores(ctx context.Context, keys []string) {
	keys = slices.DeleteFunc(keys, c.storesAgree)
	for range 2 {
		var mu sync.Mutex
		written := sets.New[string]()
		c.onEach(ctx, func(cache *cache, ctx context.Context) error {
			return forEach(ctx, keys, func(ctx context.Context, key string) error {
				now, err := cache.read(ctx, key)
				if err == nil && now.Digest() != cache.firstStored[key].Digest() {
					mu.Lock()
					defer mu.Unlock()
					written.Insert(key)
				}
				return err
			})
		})
		keys = slices.DeleteFunc(keys, written.Has)
	}
	// The replica that disagreed may have been left out since.
	for _, key := range slices.DeleteFunc(keys, c.storesAgree) {
		copies := make([]compare.Copy, len(c.caches))
		for i, cache := range c.caches {
			m := cache.firstStored[key]
			copies[i] = compare.Copy{Member: cache.index, Voting: true, Digest: m.Digest(), Version: m.Version}
		}
		c.add(key, c.tally.Blame(key, copies, cause.StoreDiffers, cause.InATie(cause.StoreDiffers)))
	}
}

func (c *comparison) storesAgree(key string) bool {
	return !slices.ContainsFunc(c.caches, func(other *cache) bool {
		return other.firstStored[key].Digest() != c.caches[0].firstStored[key].Digest()
	})
}
