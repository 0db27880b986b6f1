// Package wire is one connection to one etcd member: TLS, login, the calls and their errors.
package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// maxMessage lets a large delete arrive whole: fragmenting it costs the member far more.
	maxMessage = 256 << 20
	// window is fixed, which spares the pings that gRPC would send to size it.
	window = 4 << 20
	// maxLists bounds the reads of the member list that are in flight: the periodic read, and one for questions.
	maxLists = 2
)

// Identity is who answers on a connection.
type Identity struct{ Cluster, Member uint64 }

// Hex spells an id as etcdctl does.
func Hex(id uint64) string { return strconv.FormatUint(id, 16) }

// Dialer connects to the members of one cluster.
type Dialer struct {
	TLS                func() (*tls.Config, error)
	Username, Password string
	WatchPrefix        string
	// Direct keeps no standing watch.
	Direct bool
	// Network, if set, stands in for TCP and TLS, so that a test can count round trips in virtual time.
	Network func(ctx context.Context, address string) (net.Conn, error)

	// token is the last one that a voter issued, for learners.
	token atomic.Pointer[string]
}

// Conn is one unbroken connection to one member.
// It uses etcd's gRPC services directly: clientv3 reconnects and resumes without a word.
type Conn struct {
	// These are set by Dial, and then never change.
	Identity
	// ID is the member's id in hex.
	ID     string
	Access Access
	// ProbeForbidden means that the user may not read the probe key.
	ProbeForbidden bool
	// FirstList is the member list that came with the first answer. It may be stale, or nil.
	FirstList     []*pb.Member
	firstRevision versioner.Version

	// Leaderless is raised while the heartbeat finds the member without a leader.
	Leaderless tier.Flag
	// Backlog counts the reads of keys and the replays that have had to wait their turn.
	Backlog tier.Backlog

	cfg       *Dialer
	endpoint  Endpoint
	transport *transport
	grpc      *grpc.ClientConn
	kv        pb.KVClient
	release   release
	token     atomic.Pointer[string]
	// first is who gave the first answer, and roundTrip the time of the quickest heartbeat.
	first     atomic.Pointer[Identity]
	roundTrip atomic.Int64
	queue     readQueue
	replays   replays
	// alarms is the last reading, and statusForbidden says that it takes a raft entry.
	alarms          atomic.Pointer[alarmReading]
	statusForbidden atomic.Bool
	alarmReads      async.Shared[struct{}, Alarms]
	// These bound the requests in flight.
	logins, lists *semaphore.Weighted
	// running holds the requests that outlive their callers.
	running sync.WaitGroup
}

func (d *Dialer) newConn(raw net.Conn) *Conn {
	t := &transport{Conn: raw}
	t.life, t.end = context.WithCancelCause(context.Background())
	return &Conn{
		cfg: d, transport: t,
		logins: semaphore.NewWeighted(1), lists: semaphore.NewWeighted(maxLists),
		queue:   readQueue{maxOps: maxBatch},
		replays: replays{turn: make(chan struct{}, 1), waiting: map[chan *replay]versioner.Version{}},
	}
}

// Dial connects, logs in, and learns who answers and what we may do there.
func (d *Dialer) Dial(ctx context.Context, to Endpoint) (*Conn, error) {
	tlsConfig, err := to.tlsConfig(d.TLS)
	if err != nil {
		return nil, Denied(cause.BadTLSFiles(err.Error()))
	}
	var raw net.Conn
	diagnose := to.diagnose
	if d.Network != nil {
		raw, err = d.Network(ctx, to.address)
		diagnose = func(_ context.Context, _ *tls.Config, err error) error { return err } // It would use the real one.
	} else {
		raw, err = to.connect(ctx, tlsConfig)
	}
	if err != nil {
		return nil, diagnose(ctx, tlsConfig, err)
	}
	c := d.newConn(raw)
	c.endpoint = to
	var dialled atomic.Bool
	c.grpc, err = grpc.NewClient("passthrough:///"+to.host(),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if dialled.Swap(true) {
				return nil, cause.ConnectionLost
			}
			return c.transport, nil
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), // TLS is below, in the transport
		grpc.WithUnaryInterceptor(c.intercept),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)),
		grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window),
		grpc.WithDisableRetry(), grpc.WithIdleTimeout(0), grpc.WithUserAgent("rvobserver"))
	if err != nil {
		raw.Close()
		return nil, err
	}
	c.kv = pb.NewKVClient(c.grpc)
	if err = c.identify(ctx); err == nil {
		return c, nil
	}
	c.Close()
	switch {
	case errors.As(err, new(*feed.Break)):
		return nil, err
	case strings.Contains(strings.ToLower(brief(err)), "serializable"):
		return nil, Denied(cause.Kine("refuses serializable reads"))
	case status.Code(err) == codes.Unimplemented:
		return nil, Denied(cause.NoV3API(to.address))
	case isTransport(err):
		return nil, diagnose(ctx, tlsConfig, err)
	}
	return nil, Plain(err)
}

// WatchPrefix returns the prefix that the standing watch is narrowed to.
func (c *Conn) WatchPrefix() string { return c.cfg.WatchPrefix }

// Close is part of feed.Source.
func (c *Conn) Close() {
	c.queue.mu.Lock()
	c.transport.end(cause.ConnectionLost)
	c.queue.mu.Unlock()
	c.grpc.Close()
	c.transport.Close()
	c.running.Wait()
}

// intercept adds the token to each call, renews it once if need be, and checks who answered.
func (c *Conn) intercept(
	ctx context.Context, method string, req, reply any,
	cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	if _, ok := req.(*pb.AuthenticateRequest); ok {
		return invoke(ctx, method, req, reply, cc, opts...)
	}
	token := c.token.Load()
	err := invoke(withToken(ctx, token), method, req, reply, cc, opts...)
	if needsLogin(err) {
		if err := c.login(ctx, token); err != nil {
			return err
		}
		err = invoke(withToken(ctx, c.token.Load()), method, req, reply, cc, opts...)
	}
	if r, ok := reply.(interface{ GetHeader() *pb.ResponseHeader }); ok && err == nil {
		return c.verify(r.GetHeader())
	}
	return err
}

// verify ends the connection at a response from anybody but the member that first answered.
func (c *Conn) verify(h *pb.ResponseHeader) error {
	who := Identity{h.GetClusterId(), h.GetMemberId()}
	c.first.CompareAndSwap(nil, &who)
	first := *c.first.Load()
	if who == first {
		return nil
	}
	err := Denied(cause.GRPCProxy(first.Member, who.Member))
	c.transport.end(err)
	return err
}
