package wire

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/versioner"
)

// ReadLock makes a linearizable read of the lock's key, or of its Lease's.
func (c *Conn) ReadLock(ctx context.Context, key string) (tier.StoredLock, error) {
	resp, err := c.kv.Range(needingLeader(ctx), &pb.RangeRequest{Key: []byte(key)})
	switch {
	case IsForbidden(err):
		return tier.StoredLock{}, cause.GrantLockKey("read", key)
	case err != nil || len(resp.Kvs) == 0:
		return tier.StoredLock{}, Plain(err)
	}
	return tier.StoredLock{Record: resp.Kvs[0].Value, Version: versioner.Version(resp.Kvs[0].ModRevision)}, nil
}

// SwapLock is that of tier.LockStore. The key has no lease, since time releases nothing.
func (c *Conn) SwapLock(ctx context.Context, old versioner.Version, record []byte) (swapped bool, _ error) {
	key := []byte(tier.LockKey)
	write := &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: key, Value: record}}}
	if record == nil {
		write.Request = &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: key}}
	}
	unchanged := &pb.Compare{Key: key, Target: pb.Compare_MOD, TargetUnion: &pb.Compare_ModRevision{ModRevision: int64(old)}}
	resp, err := c.kv.Txn(needingLeader(ctx), &pb.TxnRequest{Compare: []*pb.Compare{unchanged}, Success: []*pb.RequestOp{write}})
	if IsForbidden(err) {
		return false, cause.GrantLockKey("readwrite", tier.LockKey)
	}
	return resp.GetSucceeded(), Plain(err)
}
