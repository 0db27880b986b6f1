package sandbox

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// The one write that the fake kine holds, and shows to any watch that starts early enough.
const (
	KineKey      = "/kine/key"
	KineRevision = 2
)

// StartKine starts a fake with the traits of kine, the store of k3s, that matter to an
// observer: cluster and member ids are 0, and serializable reads are refused. Call stop.
func StartKine() (url string, stop func(), err error) {
	fake := &kine{}
	return serveGRPC(func(server *grpc.Server) {
		pb.RegisterKVServer(server, fake)
		pb.RegisterWatchServer(server, fake)
		pb.RegisterClusterServer(server, fake)
		pb.RegisterMaintenanceServer(server, fake)
	})
}

type kine struct {
	pb.UnimplementedKVServer
	pb.UnimplementedWatchServer
	pb.UnimplementedClusterServer
	pb.UnimplementedMaintenanceServer
}

func kineHeader() *pb.ResponseHeader { return &pb.ResponseHeader{Revision: KineRevision} }

func kineWrite() *mvccpb.KeyValue {
	return &mvccpb.KeyValue{Key: []byte(KineKey), Value: []byte("value"), CreateRevision: KineRevision, ModRevision: KineRevision}
}

func (*kine) Range(_ context.Context, request *pb.RangeRequest) (*pb.RangeResponse, error) {
	if request.Serializable {
		return nil, status.Error(codes.Unimplemented, "serializable is not implemented by kine")
	}
	response := &pb.RangeResponse{Header: kineHeader()}
	if string(request.Key) == KineKey {
		response.Kvs, response.Count = []*mvccpb.KeyValue{kineWrite()}, 1
	}
	return response, nil
}

func (*kine) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	return &pb.StatusResponse{Header: &pb.ResponseHeader{}, Version: "3.5.13"}, nil
}

// MemberList names one member, at the address that the caller dialled.
func (*kine) MemberList(ctx context.Context, _ *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	self := &pb.Member{Name: "kine"}
	for _, authority := range metadata.ValueFromIncomingContext(ctx, ":authority") {
		self.ClientURLs = append(self.ClientURLs, "http://"+authority)
	}
	return &pb.MemberListResponse{Header: &pb.ResponseHeader{}, Members: []*pb.Member{self}}, nil
}

func (*kine) Watch(stream pb.Watch_WatchServer) error {
	for id := int64(1); ; id++ {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		create := request.GetCreateRequest()
		if create == nil {
			continue
		}
		err = stream.Send(&pb.WatchResponse{Header: &pb.ResponseHeader{}, WatchId: id, Created: true})
		if err == nil && create.StartRevision > 0 && create.StartRevision <= KineRevision {
			err = stream.Send(&pb.WatchResponse{Header: kineHeader(), WatchId: id, Events: []*mvccpb.Event{{Kv: kineWrite()}}})
		}
		if err != nil {
			return err
		}
	}
}
