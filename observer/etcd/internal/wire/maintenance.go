package wire

import (
	"cmp"
	"context"
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

// errRefusedByOldRelease is how 3.4 refuses a hash to a user who is not root.
var errRefusedByOldRelease = errors.New("auth: permission denied")

// Hash is a hash of a member's whole store. Two compare only at equal compact revisions.
type Hash struct {
	At, Compacted versioner.Version
	Sum           uint32
}

// Hash scans the store as of a revision or, with zero, the present. The member's writes wait meanwhile.
// The error may be ErrFuture or cause.Compacted.
//
// Asked by number for the revision that it compacted at, a member refuses, hashes afresh or gives
// the hash that it stored before compacting, by its release and whether it has restarted since.
// Asked for the present, every member hashes afresh.
func (c *Conn) Hash(ctx context.Context, at versioner.Version) (Hash, error) {
	resp, err := pb.NewMaintenanceClient(c.grpc).HashKV(ctx, &pb.HashKVRequest{Revision: int64(at)})
	switch {
	case is(err, rpctypes.ErrGRPCFutureRev):
		return Hash{}, ErrFuture
	case is(err, rpctypes.ErrGRPCCompacted):
		return Hash{}, cause.Compacted
	case is(err, errRefusedByOldRelease):
		return Hash{}, rpctypes.ErrGRPCPermissionDenied
	case err != nil:
		return Hash{}, err
	}
	at = cmp.Or(at, versioner.Version(resp.Header.GetRevision()))
	return Hash{At: at, Compacted: versioner.Version(max(resp.CompactRevision, 0)), Sum: resp.Hash}, nil
}

// Size returns the bytes of the database that are in use, or zero if the member does not tell us.
func (c *Conn) Size(ctx context.Context) int64 {
	status, _ := c.status(ctx)
	return status.GetDbSizeInUse()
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
