package wire

import (
	"cmp"
	"context"
	"errors"

	"github.com/cespare/xxhash/v2"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// probeKey is read for the header alone. It lies in the watched range, so needs no further rights.
func (c *Conn) probeKey() []byte { return []byte(cmp.Or(c.cfg.WatchPrefix, "\x00")) }

// localHeader makes a serializable read.
func (c *Conn) localHeader(ctx context.Context) (*pb.ResponseHeader, error) {
	if c.Blind {
		// An empty transaction is a serializable read that needs no permission.
		resp, err := c.kv.Txn(ctx, &pb.TxnRequest{})
		return resp.GetHeader(), err
	}
	resp, err := c.kv.Range(ctx, &pb.RangeRequest{Key: c.probeKey(), Serializable: true, CountOnly: true})
	return resp.GetHeader(), err
}

// Read is part of feed.Source. The heartbeat also learns whether the member has a leader.
func (c *Conn) Read(ctx context.Context, want versioner.Version) (versioner.Version, error) {
	if want == 0 {
		header, err := c.localHeader(needingLeader(ctx))
		leaderless := is(err, rpctypes.ErrGRPCNoLeader)
		c.Leaderless.Store(leaderless)
		if !leaderless {
			return revisionOf(header, err)
		}
	}
	return revisionOf(c.localHeader(ctx))
}

// Linearizable returns the revision of a linearizable read of a key, or with none of the probe key.
func (c *Conn) Linearizable(ctx context.Context, key string) (versioner.Version, error) {
	if key != "" {
		resp, err := c.read(ctx, &pb.RangeRequest{Key: []byte(key), CountOnly: true})
		return revisionOf(resp.GetHeader(), err)
	}
	resp, err := c.kv.Range(ctx, &pb.RangeRequest{Key: c.probeKey(), CountOnly: true})
	return revisionOf(resp.GetHeader(), err)
}

// Key makes a local read of one key as of a revision or, with zero, the present. An absent key is nil.
// The error is cause.Compacted if the revision is gone.
func (c *Conn) Key(ctx context.Context, key string, at versioner.Version, withValue bool) (*mvccpb.KeyValue, error) {
	resp, err := c.read(ctx, &pb.RangeRequest{Key: []byte(key), Revision: int64(at), Serializable: true, KeysOnly: !withValue})
	if err != nil || len(resp.Kvs) == 0 {
		return nil, err
	}
	return resp.Kvs[0], nil
}

// OldestKey reads a key as of the compact revision. It is nil if the key was absent, or nothing is compacted.
func (c *Conn) OldestKey(ctx context.Context, key string) (*mvccpb.KeyValue, error) {
	// Only a watch tells the compact revision. One from below it is refused without a scan.
	if _, err := c.Key(ctx, key, 1, false); !errors.Is(err, cause.Compacted) {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w, err := c.openWatch(ctx)
	if err == nil {
		_, err = w.create([]byte(key), nil, 1)
	}
	if err == nil {
		_, err = w.next()
	}
	if compacted, ok := errors.AsType[compactedError](err); ok {
		return c.Key(ctx, key, compacted.at, false)
	}
	return nil, err
}

// PrefixDigest covers the number of keys under the watched prefix as of a revision, and the newest of them.
func (c *Conn) PrefixDigest(ctx context.Context, at versioner.Version) (uint64, error) {
	key, end := keysUnder(c.cfg.WatchPrefix)
	resp, err := c.read(ctx, &pb.RangeRequest{
		Key: key, RangeEnd: end, Revision: int64(at), Serializable: true, KeysOnly: true,
		Limit: 2, SortTarget: pb.RangeRequest_MOD, SortOrder: pb.RangeRequest_DESCEND,
	})
	if err != nil || len(resp.Kvs) == 0 {
		return feed.NotWritten, err
	}
	newest := resp.Kvs[0]
	if len(resp.Kvs) > 1 && resp.Kvs[1].ModRevision == newest.ModRevision {
		newest = &mvccpb.KeyValue{ModRevision: newest.ModRevision} // releases order a tie differently
	}
	return feed.Digest(uint64(resp.Count), xxhash.Sum64(newest.Key), DigestOf(newest)), nil
}

func (c *Conn) read(ctx context.Context, req *pb.RangeRequest) (*pb.RangeResponse, error) {
	if err := c.reads.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.reads.Release(1)
	resp, err := c.kv.Range(ctx, req)
	if is(err, rpctypes.ErrGRPCCompacted) {
		return nil, cause.Compacted
	}
	return resp, forbidding(err, cause.GrantKey)
}

// Members returns the member list.
func (c *Conn) Members(ctx context.Context, linearizable bool) ([]*pb.Member, error) {
	if err := c.lists.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.lists.Release(1)
	resp, err := pb.NewClusterClient(c.grpc).MemberList(ctx, &pb.MemberListRequest{Linearizable: linearizable})
	return resp.GetMembers(), err
}

func revisionOf(header *pb.ResponseHeader, err error) (versioner.Version, error) {
	return versioner.Version(header.GetRevision()), Plain(forbidding(err, cause.GrantAll))
}
