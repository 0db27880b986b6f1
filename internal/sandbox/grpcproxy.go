package sandbox

import (
	"context"
	"net"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/proxy/grpcproxy"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

// GRPCProxy starts etcd's own grpc-proxy before the given members, or before all, and
// returns its URL. It serves plain HTTP, reaches the members as root and closes with the cluster.
func (c *Cluster) GRPCProxy(members ...*Member) (url string, err error) {
	if len(members) == 0 {
		members = c.Members()
	}
	config := c.clientConfig(c.Root, clientURLs(members)...)
	config.DialTimeout = patience
	client, err := clientv3.New(config)
	if err != nil {
		return "", err
	}
	kv, kvDone := grpcproxy.NewKvProxy(client)
	watch, watchDone := grpcproxy.NewWatchProxy(client.Ctx(), zap.NewNop(), client)
	lease, leaseDone := grpcproxy.NewLeaseProxy(client.Ctx(), client)
	cluster, clusterDone := grpcproxy.NewClusterProxy(zap.NewNop(), client, "", "")
	url, stop, err := serveGRPC(func(server *grpc.Server) {
		pb.RegisterKVServer(server, kv)
		pb.RegisterWatchServer(server, watch)
		pb.RegisterLeaseServer(server, lease)
		pb.RegisterClusterServer(server, cluster)
		pb.RegisterMaintenanceServer(server, grpcproxy.NewMaintenanceProxy(client))
		pb.RegisterAuthServer(server, grpcproxy.NewAuthProxy(client))
	})
	c.onClose(func() {
		stop()
		_ = client.Close()
		for _, done := range []<-chan struct{}{kvDone, watchDone, leaseDone, clusterDone} {
			<-done
		}
	})
	return url, err
}

// serveGRPC serves on a free loopback port. It returns a usable stop even with an error.
func serveGRPC(register func(*grpc.Server)) (url string, stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return "", func() {}, err
	}
	server := grpc.NewServer()
	register(server)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	return "http://" + listener.Addr().String(), func() {
		server.Stop()
		serving.Wait()
	}, nil
}
