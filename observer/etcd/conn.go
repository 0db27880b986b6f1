package etcd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// maxMessage lets a large delete arrive whole: fragmenting it costs the member far more.
	maxMessage = 256 << 20
	// window is fixed, which spares the pings that gRPC would send to size it.
	window = 4 << 20
	// maxReads bounds the reads of keys that are in flight on one member.
	maxReads = 4
)

// identity is who answers on a connection.
type identity struct{ cluster, member uint64 }

func hex(id uint64) string { return strconv.FormatUint(id, 16) }

// conn is one unbroken connection to one member, and the feed.Source for it.
// It uses etcd's gRPC services directly: clientv3 reconnects and resumes without a word.
type conn struct {
	link      *link
	cfg       *Config
	transport *transport
	grpc      *grpc.ClientConn
	kv        pb.KVClient

	// These are set by dial, and then never change.
	identity
	idText string
	access access
	// blind means that the user may not read the probe key.
	blind bool

	token      atomic.Pointer[string]
	leaderless atomic.Bool
	replays    replays
	// These bound the requests in flight: logins, those for alarms and hashes, and reads of keys.
	logins, upkeep, reads *semaphore.Weighted
}

type session = feed.Session[*conn]

func newConn(l *link, raw net.Conn) *conn {
	return &conn{
		link: l, cfg: l.store.cfg, transport: &transport{Conn: raw, lost: make(chan struct{})},
		logins: semaphore.NewWeighted(1), upkeep: semaphore.NewWeighted(1), reads: semaphore.NewWeighted(maxReads),
		replays: replays{slot: make(chan struct{}, 1), waiting: map[chan *stretch]versioner.Version{}},
	}
}

func (l *link) dial(ctx context.Context) (*conn, error) {
	cfg := l.store.cfg
	if cfg.Username != "" && l.store.secure && !l.endpoint.secure && !l.given {
		return nil, denied("advertises only an address without TLS, and the password is not sent there: give it in --endpoints")
	}
	tlsConfig, err := l.endpoint.tlsConfig(cfg.TLS)
	if err != nil {
		return nil, denied("%v", err)
	}
	raw, err := l.endpoint.connect(ctx, tlsConfig)
	if err != nil {
		return nil, l.endpoint.diagnose(ctx, tlsConfig, err)
	}
	c := newConn(l, raw)
	var dialled atomic.Bool
	c.grpc, err = grpc.NewClient("passthrough:///"+l.endpoint.host(),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if dialled.Swap(true) {
				return nil, errLost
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
	if err := c.greet(ctx); err != nil {
		c.Close()
		return nil, c.explain(err, func() error { return l.endpoint.diagnose(ctx, tlsConfig, err) })
	}
	return c, nil
}

var errLost = errors.New("the connection was lost")

// greet learns who answers, and what we may do there.
func (c *conn) greet(ctx context.Context) error {
	if c.cfg.Username != "" {
		if err := c.login(ctx, nil); err != nil {
			return err
		}
	}
	header, err := c.localHeader(ctx)
	if isForbidden(err) {
		c.blind = true
		header, err = c.localHeader(ctx)
	}
	if err != nil {
		return err
	}
	if header.GetClusterId() == 0 || header.GetMemberId() == 0 {
		return errNotEtcd("reports ids of 0")
	}
	c.identity, c.idText = identity{header.GetClusterId(), header.GetMemberId()}, hex(header.GetMemberId())
	c.access, err = c.tryWatches(ctx)
	return err
}

// explain words an error of greet.
func (c *conn) explain(err error, diagnose func() error) error {
	switch {
	case errors.As(err, new(*feed.Break)):
		return err
	case strings.Contains(strings.ToLower(brief(err)), "serializable"):
		return errNotEtcd("refuses serializable reads")
	case status.Code(err) == codes.Unimplemented:
		return denied("%s does not serve etcd's v3 API: check the address", c.link.endpoint.address)
	case isTransport(err):
		return diagnose()
	}
	return errors.New(brief(err))
}

func errNotEtcd(symptom string) error {
	return denied("it %s, as kine (k3s) does and no etcd member would: check the apiserver tier instead", symptom)
}

// Close is part of feed.Source.
func (c *conn) Close() {
	c.grpc.Close()
	c.transport.Close()
}

// intercept adds the token to each call, renews it once if need be, and checks who answered.
func (c *conn) intercept(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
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

// verify refuses a response from anybody but the member that first answered.
func (c *conn) verify(h *pb.ResponseHeader) error {
	if c.identity == (identity{}) || c.identity == (identity{h.GetClusterId(), h.GetMemberId()}) {
		return nil
	}
	err := denied("it answers as member %x and as %x, as a grpc-proxy or load balancer does: give the members' own addresses", c.member, h.GetMemberId())
	if s := c.link.feed.Session(); s != nil && s.Source == c {
		s.End(err)
	}
	return err
}

// key reads one key, as of a revision or, with zero, the present.
func (c *conn) key(ctx context.Context, req *pb.RangeRequest) (*pb.RangeResponse, error) {
	if err := c.reads.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.reads.Release(1)
	resp, err := c.kv.Range(ctx, req)
	if is(err, rpctypes.ErrGRPCCompacted) {
		return nil, fmt.Errorf("revision %d: %w", req.Revision, errCompacted)
	}
	return resp, forbidding(err, "grant the user read on that key")
}

var errCompacted = errors.New("compacted")
