package etcdclient

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// change is a put, or a delete that found something.
type change struct {
	claim observer.Claim
	// end is empty unless it deleted a range, which begins at key.
	key, end string
	// deleted is set once the program has deleted what it put, which explains its absence.
	deleted atomic.Bool
}

func newChange(op clientv3.Op, header *pb.ResponseHeader) *change {
	c := &change{key: string(op.KeyBytes()), end: string(op.RangeBytes())}
	c.claim = observer.Claim{
		Version: versioner.Version(header.GetRevision()), ClusterID: header.GetClusterId(), Expect: observer.ExpectWrite,
	}
	if op.IsDelete() {
		c.claim.Expect = observer.ExpectDelete
	}
	if c.end == "" {
		c.claim.Key = c.key
	}
	return c
}

// noteDeletes looks for the key among what was changed at a version.
func (c *change) noteDeletes(changed []clientv3.Op, version versioner.Version) {
	for _, op := range changed {
		from, end := string(op.KeyBytes()), string(op.RangeBytes())
		covers := c.key == from || c.key > from && (c.key < end || end == "\x00")
		if op.IsDelete() && covers && version >= c.claim.Version {
			c.deleted.Store(true)
		}
	}
}

// observeChange falls back to latest for a change that no member can show any more. That would
// pass though a restore has lost it, so the keys as they stand must follow from the change.
func (r *Recorder) observeChange(ctx context.Context, c *change) error {
	verdict := r.ask(ctx, c.claim)
	expired := errors.Is(verdict, observer.ErrExpired)
	// After a restore, another delete may have the revision of a range's.
	if !expired && (verdict != nil || c.end == "") {
		return verdict
	}
	// These are the keys that have stood since the change, or before.
	since := int64(c.claim.Version)
	if c.claim.Expect == observer.ExpectDelete {
		since--
	}
	old, err := r.Get(ctx, c.key,
		clientv3.WithRange(c.end), clientv3.WithMaxCreateRev(since), clientv3.WithKeysOnly(), clientv3.WithLimit(1))
	switch deletes := c.claim.Expect == observer.ExpectDelete; {
	case err != nil:
		return fmt.Errorf("%w: reading what revision %d changed: %w", observer.ErrUnavailable, c.claim.Version, err)
	case deletes && len(old.Kvs) > 0:
		return fmt.Errorf("%w: a key that revision %d deleted stands again, as after a restore",
			observer.ErrMismatch, c.claim.Version)
	case !deletes && len(old.Kvs) == 0 && !c.deleted.Load():
		return verdict
	case expired:
		return r.ask(ctx, observer.Claim{Latest: true})
	}
	return nil
}
