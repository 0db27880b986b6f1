package proof

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// maxConfirmed is about as many writes as a standing watch remembers.
const maxConfirmed = 10_000

type objectAt struct {
	scope   wire.Scope
	name    string
	version versioner.Version
}

// StoredAt reads one object from etcd as of a version that the cache has reached. Callers who ask alike share reads.
func (c *Cache) StoredAt(ctx context.Context, s wire.Scope, name string, v versioner.Version) (wire.Metadata, error) {
	return c.pastReads.Do(ctx, c.life, objectAt{s, name, v}, func(ctx context.Context) (m wire.Metadata, err error) {
		err = c.Do(ctx, func(conn *wire.Conn) (err error) {
			m, err = conn.StoredAt(ctx, s, name, v)
			return err
		})
		if errors.Is(err, wire.ErrAhead) {
			c.MarkAhead()
		}
		return m, err
	})
}

// ConfirmWrite returns nil if etcd still has a write that the cache has shown, and wire.ErrNoPast if it cannot say.
// If etcd has lost it, the cache is ahead.
func (c *Cache) ConfirmWrite(ctx context.Context, shown feed.Revision) error {
	write := shown.First()
	scope, name := wire.Scope{Resource: c.Scope.Resource}.Locate(write.Key)
	left := write.Digest
	if write.Type == tier.Deleted {
		left = wire.Metadata{}.Digest()
	}
	stored, err := c.StoredAt(ctx, scope, name, shown.Version)
	if err == nil && stored.Digest() != left {
		c.MarkAhead()
		return wire.ErrAhead
	}
	return err
}

// trust says which of a cache's writes no restore can have lost. A gap in the audits may have been one.
type trust struct {
	mu sync.Mutex
	// The writes up to doubted are in doubt, but for those in confirmed, which etcd has shown since.
	doubted   versioner.Version
	confirmed map[versioner.Version]bool
	asked     atomic.Bool
}

// Doubt ends the trust in the writes up to a version.
func (c *Cache) Doubt(through versioner.Version) {
	c.trust.mu.Lock()
	defer c.trust.mu.Unlock()
	c.trust.doubted, c.trust.confirmed = max(c.trust.doubted, through), nil
}

// Trusts reports whether nothing has put the write at v in doubt since it was made, or was confirmed in etcd.
func (c *Cache) Trusts(v versioner.Version) bool {
	if c.trust.asked.Store(true); c.Audited.Passed() {
		return false
	}
	c.trust.mu.Lock()
	defer c.trust.mu.Unlock()
	return v > c.trust.doubted || c.trust.confirmed[v]
}

// TrustWasAsked reports whether Trusts was called since the last time.
func (c *Cache) TrustWasAsked() bool { return c.trust.asked.Swap(false) }

// Trust records that etcd has just shown the write at v.
func (c *Cache) Trust(v versioner.Version) {
	c.trust.mu.Lock()
	defer c.trust.mu.Unlock()
	if c.trust.confirmed == nil || len(c.trust.confirmed) >= maxConfirmed {
		c.trust.confirmed = map[versioner.Version]bool{}
	}
	c.trust.confirmed[v] = true
}
