package wire

import (
	"context"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

// Hash is a hash of a member's whole store. Two compare only at equal compact revisions.
type Hash struct {
	At        versioner.Version
	Sum       uint32
	Compacted int64
}

// Hash scans the store as of a revision, which present says is likely the current one.
//
// Asked by number for the revision that it compacted at, a member refuses, hashes afresh or gives
// the hash that it stored before compacting, by its release and whether it has restarted since.
// Asked for the present, every member hashes afresh.
func (c *Conn) Hash(ctx context.Context, at versioner.Version, present bool) (Hash, error) {
	if err := c.hashes.Acquire(ctx, 1); err != nil {
		return Hash{}, err
	}
	defer c.hashes.Release(1)
	maintenance := pb.NewMaintenanceClient(c.grpc)
	var resp *pb.HashKVResponse
	var err error
	if present {
		resp, err = maintenance.HashKV(ctx, &pb.HashKVRequest{})
	}
	if err == nil && resp.GetHeader().GetRevision() != int64(at) {
		resp, err = maintenance.HashKV(ctx, &pb.HashKVRequest{Revision: int64(at)})
	}
	if is(err, rpctypes.ErrGRPCCompacted) {
		return Hash{}, cause.Compacted
	}
	if err != nil {
		return Hash{}, forbidding(err, cause.GrantHash)
	}
	return Hash{At: at, Sum: resp.Hash, Compacted: resp.CompactRevision}, nil
}

// PutLeased writes a key that etcd removes after life, unless revoke is called sooner.
func (c *Conn) PutLeased(
	ctx context.Context, key string, life time.Duration,
) (v versioner.Version, revoke func(context.Context), err error) {
	leases := pb.NewLeaseClient(c.grpc)
	lease, err := leases.LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: int64(life.Seconds())})
	if err != nil {
		return 0, nil, Plain(forbidding(err, cause.GrantCanary))
	}
	revoke = func(ctx context.Context) { _, _ = leases.LeaseRevoke(ctx, &pb.LeaseRevokeRequest{ID: lease.ID}) }
	put, err := c.kv.Put(ctx, &pb.PutRequest{Key: []byte(key), Lease: lease.ID})
	if err != nil {
		revoke(ctx)
		return 0, nil, Plain(forbidding(err, cause.GrantCanary))
	}
	return versioner.Version(put.Header.Revision), revoke, nil
}
