package etcd

import (
	"cmp"
	"context"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/rvobserver/rvobserver/versioner"
)

// probeKey is read for the header alone. It lies in the watched range, so needs no further rights.
func (c *conn) probeKey() []byte { return []byte(cmp.Or(c.cfg.WatchPrefix, "\x00")) }

// localHeader makes a serializable read.
func (c *conn) localHeader(ctx context.Context) (*pb.ResponseHeader, error) {
	if c.blind {
		// An empty transaction is a serializable read that needs no permission.
		resp, err := c.kv.Txn(ctx, &pb.TxnRequest{})
		return resp.GetHeader(), err
	}
	resp, err := c.kv.Range(ctx, &pb.RangeRequest{Key: c.probeKey(), Serializable: true, CountOnly: true})
	return resp.GetHeader(), err
}

// Read is part of feed.Source. The heartbeat also learns whether the member has a leader.
func (c *conn) Read(ctx context.Context, want versioner.Version) (versioner.Version, error) {
	if want == 0 {
		header, err := c.localHeader(needingLeader(ctx))
		leaderless := is(err, rpctypes.ErrGRPCNoLeader)
		if c.leaderless.Store(leaderless); !leaderless {
			return revisionOf(header, err)
		}
	}
	return revisionOf(c.localHeader(ctx))
}

// Latest is part of feed.Source. A member that is current also knows the
// membership, so a question about latest never counts by an old one.
func (c *conn) Latest(ctx context.Context) (versioner.Version, error) {
	start := time.Now()
	resp, err := c.kv.Range(ctx, &pb.RangeRequest{Key: c.probeKey(), CountOnly: true})
	if err != nil {
		return revisionOf(nil, err)
	}
	list, err := c.members(ctx, false)
	if err == nil {
		c.link.store.listed(c, list, start)
	} else if !isForbidden(err) {
		return revisionOf(nil, err)
	}
	return revisionOf(resp.GetHeader(), nil)
}

// consistent makes a linearizable read that begins after the call. The key, if
// any, serves a user who may read nothing else.
func consistent(ctx context.Context, s *session, key string) (v versioner.Version, err error) {
	if c := s.Source; c.blind && key != "" {
		resp, readErr := c.key(ctx, &pb.RangeRequest{Key: []byte(key), CountOnly: true})
		v, err = revisionOf(resp.GetHeader(), readErr)
	} else {
		v, err = s.Latest(ctx)
	}
	if err == nil {
		s.Saw(v)
	}
	return v, err
}

func (c *conn) members(ctx context.Context, linearizable bool) ([]*pb.Member, error) {
	resp, err := pb.NewClusterClient(c.grpc).MemberList(ctx, &pb.MemberListRequest{Linearizable: linearizable})
	return resp.GetMembers(), err
}

func revisionOf(header *pb.ResponseHeader, err error) (versioner.Version, error) {
	return versioner.Version(header.GetRevision()), plain(forbidding(err, grantAll))
}
