package proof

import (
	"context"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// After a list from etcd, the next waits as long as it took, but not so long that its question times out.
const longestListRest = 500 * time.Millisecond

// ListDigest sums up the names and versions of a whole scope. Before Kubernetes 1.31, or over
// an old etcd, it is the only way to show that the cache of a quiet resource lacks nothing.
type ListDigest struct {
	Version versioner.Version
	Sum     uint64
}

// add sums, because a cache lists in no fixed order.
func (d *ListDigest) add(m wire.Metadata) {
	d.Sum += feed.Digest(xxhash.Sum64String(m.Key()), m.Digest())
}

// StoredDigest makes a consistent list of the whole scope.
func (c *Cache) StoredDigest(ctx context.Context) (ListDigest, error) {
	return c.storedLists.Do(ctx, c.life, struct{}{}, func(ctx context.Context) (d ListDigest, _ error) {
		async.Pause(ctx, time.Until(c.nextStoredList))
		start := time.Now()
		listed, err := c.Link.ListStored(ctx, c.Scope, "", d.add)
		c.nextStoredList = time.Now().Add(min(time.Since(start), longestListRest))
		d.Version = listed.Version
		return d, err
	})
}

// CachedDigest lists the cache, unless it has not moved since the last time.
func (c *Cache) CachedDigest(ctx context.Context) (ListDigest, error) {
	return c.cachedLists.Do(ctx, c.life, struct{}{}, func(ctx context.Context) (d ListDigest, _ error) {
		position, err := c.Link.Position(ctx, c.Scope, 0)
		if err != nil || position == c.lastCachedList.Version {
			return c.lastCachedList, err
		}
		listed, err := c.Link.ListCache(ctx, c.Scope, "", d.add)
		if err == nil {
			d.Version = listed.Version
			c.lastCachedList = d
		}
		return d, err
	})
}
