package sandbox

import (
	"context"
	"errors"
	"net/url"
	"os"
	"sync"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"

	"github.com/rvobserver/rvobserver/internal/sandbox/link"
)

// embedded is a server inside this process.
type embedded struct {
	etcd        *embed.Etcd
	log         *os.File
	unpaused    link.Gate
	mu          sync.Mutex
	grpcServers []*grpc.Server
}

func startEmbedded(m *Member) (*embedded, error) {
	log, err := os.OpenFile(m.LogFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	e := &embedded{log: log}
	config := embeddedConfig(m)
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(zapcore.NewTee(
		zapcore.NewCore(encoder, log, zap.WarnLevel),
		zapcore.NewCore(encoder, os.Stderr, zap.FatalLevel), // the whole process is about to exit
	)))
	config.GRPCAdditionalServerOptions = []grpc.ServerOption{
		grpc.WaitForHandlers(true), grpc.ChainUnaryInterceptor(e.gateCall), grpc.ChainStreamInterceptor(e.gateStream),
		// These two run outside etcd's own interceptors.
		grpc.UnaryInterceptor(shieldCall), grpc.StreamInterceptor(shieldStream),
	}
	config.ServiceRegister = func(server *grpc.Server) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.grpcServers = append(e.grpcServers, server)
	}
	if e.etcd, err = embed.StartEtcd(config); err != nil {
		_ = log.Close()
		return nil, err
	}
	return e, nil
}

func embeddedConfig(m *Member) *embed.Config {
	c := m.cluster
	urls := func(raw string) []url.URL { return types.MustNewURLs([]string{raw}) }
	config := embed.NewConfig()
	config.Name, config.Dir = m.Name, m.dataDir
	config.ListenClientUrls, config.AdvertiseClientUrls = urls(m.ClientURL), types.MustNewURLs(m.advertisedURLs())
	config.ListenPeerUrls, config.AdvertisePeerUrls = urls("http://"+m.peerListen), urls(m.peerURL)
	config.InitialCluster, config.InitialClusterToken, config.ClusterState = c.initialCluster(), clusterToken, m.clusterState()
	config.TickMs, config.ElectionMs = heartbeatMillis, electionMillis
	config.StrictReconfigCheck, config.ForceNewCluster = false, m.alone.Load()
	config.EnableGRPCGateway = c.options.Gateway
	config.UnsafeNoFsync = !c.options.Fsync
	config.BcryptCost = bcryptCost
	config.QuotaBackendBytes = c.options.QuotaBytes
	config.WatchProgressNotifyInterval = c.options.NotifyEvery
	if c.options.ShortLog {
		config.SnapshotCount, config.SnapshotCatchUpEntries = shortLogEntries, shortLogEntries
	}
	if c.options.TLS {
		config.ClientTLSInfo = transport.TLSInfo{
			CertFile: c.serverCert.CertFile, KeyFile: c.serverCert.KeyFile, TrustedCAFile: c.CA.File, ClientCertAuth: true,
		}
	}
	return config
}

func (e *embedded) Stop()                   { e.end(e.etcd.Server.Stop) }
func (e *embedded) Kill()                   { e.end(e.etcd.Server.HardStop) }
func (e *embedded) Pause()                  { e.unpaused.Shut() }
func (e *embedded) Resume()                 { e.unpaused.Open() }
func (e *embedded) Exited() <-chan struct{} { return e.etcd.Server.StopNotify() }

// end drops the clients first. Close alone waits seconds for their watches, and
// for ever on a server that never became ready.
func (e *embedded) end(stopRaft func()) {
	e.mu.Lock()
	for _, server := range e.grpcServers {
		server.Stop()
	}
	e.mu.Unlock()
	stopRaft()
	e.etcd.Close()
	_ = e.log.Close()
}

func shieldCall(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (_ any, err error) {
	defer surviveRemoval(&err)
	return handle(ctx, request)
}

func shieldStream(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) (err error) {
	defer surviveRemoval(&err)
	return handle(service, stream)
}

// surviveRemoval makes an error of etcd's panic at a request, such as Status, to a member that has applied its own removal.
// A process would only exit a moment early, but this one holds the other members too.
func surviveRemoval(err *error) {
	switch cause := recover(); cause {
	case nil:
	case "failed to find local ID in cluster members":
		*err = errors.New("the member has been removed")
	default:
		panic(cause)
	}
}

func (e *embedded) gateCall(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if err := e.unpaused.Wait(ctx); err != nil {
		return nil, err
	}
	return handle(ctx, request)
}

func (e *embedded) gateStream(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	return handle(service, gatedStream{stream, &e.unpaused})
}

type gatedStream struct {
	grpc.ServerStream
	gate *link.Gate
}

func (s gatedStream) SendMsg(message any) error {
	if err := s.gate.Wait(s.Context()); err != nil {
		return err
	}
	return s.ServerStream.SendMsg(message)
}
