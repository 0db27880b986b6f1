package kube

import (
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rvobserver/rvobserver/internal/sandbox/link"
)

const watchMethod = "/etcdserverpb.Watch/Watch"

// relay passes gRPC calls to one etcd member, and can hold back or edit what its watches say. Other
// messages travel as the unknown fields of an empty message, so they need none of etcd's types.
type relay struct {
	addr     string
	server   *grpc.Server
	upstream *grpc.ClientConn
	watches  link.Gate
	edits    eventEdits
	running  sync.WaitGroup
}

func startRelay(endpoint string, tlsConfig *tls.Config) (*relay, error) {
	creds := insecure.NewCredentials()
	if tlsConfig != nil {
		creds = credentials.NewTLS(tlsConfig)
	}
	target := strings.TrimPrefix(strings.TrimPrefix(endpoint, "http://"), "https://")
	upstream, err := grpc.NewClient("passthrough:///"+target,
		grpc.WithTransportCredentials(creds),
		grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true), grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		// A member that comes back is found again at once.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1, MaxDelay: 100 * time.Millisecond},
			MinConnectTimeout: 10 * time.Second,
		}))
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
	if err != nil {
		return nil, errors.Join(err, upstream.Close())
	}
	r := &relay{addr: listener.Addr().String(), upstream: upstream}
	r.server = grpc.NewServer(
		grpc.UnknownServiceHandler(r.pass),
		grpc.WaitForHandlers(true),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}))
	r.running.Go(func() { _ = r.server.Serve(listener) })
	return r, nil
}

func (r *relay) close() {
	r.server.Stop()
	_ = r.upstream.Close()
	r.running.Wait()
}

func (r *relay) pass(_ any, caller grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(caller)
	header, _ := metadata.FromIncomingContext(caller.Context())
	ctx := metadata.NewOutgoingContext(caller.Context(), header)
	member, err := r.upstream.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return err
	}
	// The caller's RecvMsg may end only once this handler has returned, so close does the waiting.
	r.running.Go(func() { passRequests(caller, member) })
	for {
		var response any = &emptypb.Empty{}
		if method == watchMethod {
			response = &etcdserverpb.WatchResponse{}
		}
		if err := member.RecvMsg(response); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if watched, ok := response.(*etcdserverpb.WatchResponse); ok {
			if err := r.watches.Wait(ctx); err != nil {
				return err
			}
			if !r.edits.apply(watched) {
				continue
			}
		}
		if err := caller.SendMsg(response); err != nil {
			return err
		}
	}
}

func passRequests(caller grpc.ServerStream, member grpc.ClientStream) {
	for {
		var request emptypb.Empty
		if caller.RecvMsg(&request) != nil || member.SendMsg(&request) != nil {
			_ = member.CloseSend()
			return
		}
	}
}
