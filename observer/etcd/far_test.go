package etcd_test

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/etcd"
)

const (
	roundTrip   = 150 * time.Millisecond
	farRevision = 1000
)

// farCluster is three idle members, a round trip away. It runs in a synctest bubble, where
// only the distance takes time, so that the clock counts round trips on any machine.
type farCluster struct {
	version   string
	maxOps    int
	compacted int64
	valueSize int
	// dead is the id of a member that refuses connections.
	dead uint64
	// intercept, if set, stands before each call but the watches.
	intercept func(ctx context.Context, id uint64, req any, answer func() (any, error)) (any, error)
	// longest is the most keys of any transaction that was answered.
	longest atomic.Int64
}

// farMember holds, at each revision, a put of the key that is named after it.
type farMember struct {
	pb.UnimplementedKVServer
	pb.UnimplementedWatchServer
	pb.UnimplementedClusterServer
	pb.UnimplementedMaintenanceServer
	*farCluster
	id uint64
}

func farAddress(id uint64) string { return fmt.Sprintf("m%d.example:2379", id) }

func farKey(revision int64) string { return fmt.Sprint("/app/", revision) }

// open returns a cold observer that is given one endpoint. Nothing leaves the process.
func (c *farCluster) open(t *testing.T) *observer.Observer {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	listeners := map[string]*bufconn.Listener{}
	for id := uint64(1); id <= 3; id++ {
		m, l := &farMember{farCluster: c, id: id}, bufconn.Listen(1<<20)
		server := grpc.NewServer(grpc.UnaryInterceptor(m.serve))
		pb.RegisterKVServer(server, m)
		pb.RegisterWatchServer(server, m)
		pb.RegisterClusterServer(server, m)
		pb.RegisterMaintenanceServer(server, m)
		listeners[farAddress(id)] = l
		running.Go(func() { _ = server.Serve(l) })
		t.Cleanup(server.Stop)
	}
	network := func(ctx context.Context, address string) (net.Conn, error) {
		async.Pause(ctx, roundTrip) // TCP's handshake
		if address == farAddress(c.dead) {
			return nil, syscall.ECONNREFUSED
		}
		server, err := listeners[address].DialContext(ctx)
		if err != nil {
			return nil, err
		}
		ours, theirs := net.Pipe()
		hangUp := func() { theirs.Close(); server.Close() }
		delay := func(arrived time.Time) error { time.Sleep(time.Until(arrived.Add(roundTrip / 2))); return nil }
		running.Go(func() { _ = link.Relay(server, link.Chunks(theirs), delay, hangUp); hangUp() })
		running.Go(func() { _ = link.Relay(theirs, link.Chunks(server), delay, hangUp); hangUp() })
		return ours, nil
	}
	tier, err := etcd.NewOver(network, etcd.Config{Endpoints: []string{farAddress(1)}, Direct: true})
	sandboxtest.Must(t, err)
	o, err := observer.New(observer.Config{Tiers: []observer.Tier{tier}})
	sandboxtest.Must(t, err)
	running.Go(func() { tier.Run(t.Context()) })
	return o
}

func (m *farMember) serve(
	ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler,
) (any, error) {
	if m.intercept == nil {
		return handle(ctx, req)
	}
	return m.intercept(ctx, m.id, req, func() (any, error) { return handle(ctx, req) })
}

func (m *farMember) header() *pb.ResponseHeader {
	return &pb.ResponseHeader{ClusterId: 7, MemberId: m.id, Revision: farRevision}
}

func (m *farMember) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	return &pb.StatusResponse{Header: m.header(), Version: m.version, DbSizeInUse: 1 << 20}, nil
}

func (m *farMember) HashKV(context.Context, *pb.HashKVRequest) (*pb.HashKVResponse, error) {
	return &pb.HashKVResponse{Header: m.header(), Hash: 1, CompactRevision: -1}, nil
}

func (m *farMember) MemberList(context.Context, *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	resp := &pb.MemberListResponse{Header: m.header()}
	for id := uint64(1); id <= 3; id++ {
		resp.Members = append(resp.Members, &pb.Member{ID: id, Name: fmt.Sprint("m", id), ClientURLs: []string{"http://" + farAddress(id)}})
	}
	return resp, nil
}

func (m *farMember) Range(_ context.Context, req *pb.RangeRequest) (*pb.RangeResponse, error) {
	if req.Revision != 0 && req.Revision < m.compacted {
		return nil, rpctypes.ErrGRPCCompacted
	}
	resp, kv := &pb.RangeResponse{Header: m.header()}, &mvccpb.KeyValue{Key: req.Key, Version: 1, Value: make([]byte, m.valueSize)}
	if _, err := fmt.Sscanf(string(req.Key), "/app/%d", &kv.ModRevision); err == nil {
		resp.Kvs = append(resp.Kvs, kv)
	}
	return resp, nil
}

func (m *farMember) Txn(ctx context.Context, req *pb.TxnRequest) (*pb.TxnResponse, error) {
	if m.maxOps != 0 && len(req.Success) > m.maxOps {
		return nil, rpctypes.ErrGRPCTooManyOps
	}
	resp := &pb.TxnResponse{Header: m.header(), Succeeded: true}
	for _, op := range req.Success {
		read, err := m.Range(ctx, op.GetRequestRange())
		if err != nil {
			return nil, err
		}
		resp.Responses = append(resp.Responses, &pb.ResponseOp{Response: &pb.ResponseOp_ResponseRange{ResponseRange: read}})
	}
	for n, most := int64(len(req.Success)), m.longest.Load(); n > most && !m.longest.CompareAndSwap(most, n); {
		most = m.longest.Load()
	}
	return resp, nil
}

func (m *farMember) Watch(stream pb.Watch_WatchServer) error {
	for {
		req, err := stream.Recv()
		if err != nil {
			return err
		}
		_ = stream.Send(&pb.WatchResponse{Header: m.header(), Created: true})
		if from := req.GetCreateRequest().GetStartRevision(); from != 0 && from < m.compacted {
			_ = stream.Send(&pb.WatchResponse{Header: m.header(), Canceled: true, CompactRevision: m.compacted})
		}
	}
}
