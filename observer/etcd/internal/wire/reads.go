package wire

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// currentTimeout is above etcd's own for a linearizable read.
const currentTimeout = 10 * time.Second

// probeKey is read for the header alone. It lies in the watched range, so needs no further rights.
func (c *Conn) probeKey() []byte { return []byte(cmp.Or(c.cfg.WatchPrefix, "\x00")) }

// localHeader makes a serializable read.
func (c *Conn) localHeader(ctx context.Context) (*pb.ResponseHeader, error) {
	if c.ProbeForbidden {
		// An empty transaction is a serializable read that needs no permission.
		resp, err := c.kv.Txn(ctx, &pb.TxnRequest{})
		return resp.GetHeader(), err
	}
	resp, err := c.kv.Range(ctx, &pb.RangeRequest{Key: c.probeKey(), Serializable: true, CountOnly: true})
	return resp.GetHeader(), err
}

// LocalRevision returns the revision that a serializable read sees.
func (c *Conn) LocalRevision(ctx context.Context) (versioner.Version, error) {
	return revisionOf(c.localHeader(ctx))
}

// Read is part of feed.Source.
func (c *Conn) Read(ctx context.Context, want versioner.Version) (versioner.Version, error) {
	if want != 0 {
		return c.LocalRevision(ctx)
	}
	return revisionOf(c.heartbeat(ctx))
}

// heartbeat also learns whether the member has a leader. There is one at a time.
func (c *Conn) heartbeat(ctx context.Context) (*pb.ResponseHeader, error) {
	start := time.Now()
	header, err := c.localHeader(needingLeader(ctx))
	if took := time.Since(start); took < c.RoundTrip() || c.RoundTrip() == 0 {
		c.roundTrip.Store(int64(took))
	}
	leaderless := is(err, rpctypes.ErrGRPCNoLeader)
	c.Leaderless.Store(leaderless)
	if leaderless {
		return c.localHeader(ctx)
	}
	return header, err
}

// RoundTrip returns the time of the quickest heartbeat so far.
func (c *Conn) RoundTrip() time.Duration { return time.Duration(c.roundTrip.Load()) }

// Current is a member's revision and member list, each with all that was committed before Began.
type Current struct {
	Began   time.Time
	Version versioner.Version
	// Members is nil if we may not list them.
	Members []*pb.Member
}

// ReadCurrent makes a linearizable read of a key, or with none of the probe key, and lists the members.
func (c *Conn) ReadCurrent(ctx context.Context, key string) (Current, error) {
	var listing sync.WaitGroup
	defer listing.Wait()
	ctx, cancel := context.WithTimeout(ctx, currentTimeout)
	defer cancel()
	began := time.Now()
	var list []*pb.Member
	var listErr error
	// Reads of keys are not shared, so on a member without a leader their lists would hold up the periodic one.
	together := c.release.linearizableLists && key == ""
	if together {
		listing.Go(func() { list, listErr = c.Members(ctx, true) })
	}
	v, err := c.linearizable(ctx, key)
	if err != nil {
		return Current{}, err
	}
	if !together {
		list, listErr = c.Members(ctx, false) // the read has made the local list current
	}
	listing.Wait()
	if listErr != nil && !IsForbidden(listErr) {
		return Current{}, Plain(listErr)
	}
	return Current{Began: began, Version: v, Members: list}, nil
}

func (c *Conn) linearizable(ctx context.Context, key string) (versioner.Version, error) {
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
	req := &pb.RangeRequest{Key: []byte(key), Revision: int64(at), Serializable: true, KeysOnly: !withValue}
	resp, err := c.read(ctx, req)
	if err != nil || len(resp.Kvs) == 0 {
		return nil, err
	}
	return resp.Kvs[0], nil
}

// ErrFuture says that the cluster has not reached a revision.
var ErrFuture = errors.New("that revision is in the future")

// CurrentKey is Key as a linearizable read, with the value. The error may also be ErrFuture.
func (c *Conn) CurrentKey(ctx context.Context, key string, at versioner.Version) (*mvccpb.KeyValue, error) {
	resp, err := c.kv.Range(ctx, &pb.RangeRequest{Key: []byte(key), Revision: int64(at)})
	switch {
	case is(err, rpctypes.ErrGRPCFutureRev):
		return nil, ErrFuture
	case is(err, rpctypes.ErrGRPCCompacted):
		return nil, cause.Compacted
	case err != nil || len(resp.Kvs) == 0:
		return nil, forbidding(err, cause.GrantKey)
	}
	return resp.Kvs[0], nil
}

// OldestKey reads a key as of the compact revision. It is nil if the key was absent, or nothing is compacted.
func (c *Conn) OldestKey(ctx context.Context, key string) (*mvccpb.KeyValue, error) {
	if _, err := c.Key(ctx, key, 1, false); !errors.Is(err, cause.Compacted) {
		return nil, err
	}
	at, err := c.compactRevision(ctx, []byte(key))
	if at == 0 {
		return nil, err
	}
	return c.Key(ctx, key, at, false)
}

// compactRevision is for a member that is known to have compacted, and a key that we may read.
// Only a watch tells that revision. One from below it is refused without a scan.
func (c *Conn) compactRevision(ctx context.Context, key []byte) (versioner.Version, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w, err := c.openWatch(ctx)
	if err == nil {
		_, err = w.create(key, nil, 1)
	}
	if err == nil {
		_, err = w.next()
	}
	if compacted, ok := errors.AsType[compactedError](err); ok {
		return compacted.at, nil
	}
	return 0, err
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
