package wire

import (
	"context"

	"github.com/cespare/xxhash/v2"

	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// ListDigest sums up the names and versions of a whole scope. Before Kubernetes 1.31, or over
// an old etcd, it is the only way to show that the cache of a quiet resource lacks nothing.
type ListDigest struct {
	Version versioner.Version
	Sum     uint64
}

// StoredDigest makes a consistent list.
func (c *Conn) StoredDigest(ctx context.Context, s Scope) (ListDigest, error) {
	return c.listDigest(ctx, s.list(""))
}

// CachedDigest lists the cache as it is.
func (c *Conn) CachedDigest(ctx context.Context, s Scope) (ListDigest, error) {
	return c.listDigest(ctx, s.list("").cached(1))
}

// listDigest adds, because a cache lists in no fixed order.
func (c *Conn) listDigest(ctx context.Context, r request) (d ListDigest, _ error) {
	listed, err := c.stream(ctx, r, func(m Metadata) {
		d.Sum += feed.Digest(xxhash.Sum64String(ObjectKey(m.Namespace, m.Name)), m.Digest())
	})
	if err != nil {
		return ListDigest{}, err
	}
	d.Version = listed.Version
	return d, nil
}
