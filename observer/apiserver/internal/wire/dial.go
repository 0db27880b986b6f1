// Package wire is one connection to one kube-apiserver, and the requests whose answers are sound on it.
package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// A connection that has been silent for pingAfter, and then as long again, is closed.
const pingAfter = 3 * time.Second

// Address is where to dial.
type Address struct {
	URL *url.URL
	// ServerName, if set, replaces the kubeconfig's TLS name.
	ServerName string
}

// mostIdle is how many further connections are kept for a server without HTTP/2.
const mostIdle = 64

// Conn is one connection, or after OutlastGoAways an unbroken chain of them. All its answers come from one process.
// That is not so after Redial, which a server without HTTP/2 gets at once: it is a front proxy in any case.
type Conn struct {
	// Process and Cluster are who answers, once Identify has asked. Cluster is empty if we may not know it.
	Process Process
	Cluster string
	// Leaseless says that the process has given up its identity Lease.
	Leaseless atomic.Bool
	// Peer is the IP address and port that the connection goes to, unless its name has others.
	Peer string

	base *url.URL
	// client sends a request as it is, and signed with the credentials.
	client atomic.Pointer[http.ClientConn]
	signed http.RoundTripper
	plugin bool
	// overflow is dialer after Redial. It takes the requests while client is busy or closed.
	dialer, overflow *http.Transport
	// another dials the same address again.
	another func(context.Context) (*Conn, error)
	// rotated reports whether the credential files have changed since the dial.
	rotated func() bool
	// accepted is set once the credentials have been accepted, and multiplexed by an answer over HTTP/2.
	accepted, multiplexed atomic.Bool
	// answered is set by any answer, a refusal too.
	answered atomic.Bool
	// clients counts those that are still open. confirm is set by OutlastGoAways.
	clients   atomic.Int64
	confirm   atomic.Pointer[func(context.Context, *Conn) error]
	handovers async.Shared[*http.ClientConn, struct{}]
	// scraping guards scraped.
	scraping *semaphore.Weighted
	scraped  scrape

	life context.Context
	end  context.CancelCauseFunc
}

// Dial connects. It reads the credentials anew, and sends no request.
func Dial(ctx context.Context, cfg *rest.Config, at Address) (*Conn, error) {
	c, err := dialAs(ctx, cfg, at)
	if _, wrongName := errors.AsType[x509.HostnameError](err); wrongName && at.ServerName == "" {
		at.ServerName = tier.ServiceName
		if c, err := dialAs(ctx, cfg, at); err == nil {
			return c, nil
		}
	}
	return c, err
}

func dialAs(ctx context.Context, cfg *rest.Config, at Address) (*Conn, error) {
	credentials := credentialDigest(cfg)
	settings, secure, err := clientSettings(cfg)
	if err != nil {
		return nil, credentialsFailed(err)
	}
	secure.ServerName = cmp.Or(at.ServerName, secure.ServerName)
	if load := secure.GetClientCertificate; load != nil {
		secure.GetClientCertificate = func(info *tls.CertificateRequestInfo) (*tls.Certificate, error) {
			cert, err := load(info)
			if err != nil {
				return nil, credentialsFailed(err)
			}
			return cert, nil
		}
	}
	dialer := &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure, ForceAttemptHTTP2: true,
		MaxIdleConnsPerHost: mostIdle,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingAfter},
	}
	if settings.Proxy != nil {
		dialer.Proxy = settings.Proxy
	}
	c := &Conn{base: at.URL, plugin: cfg.ExecProvider != nil || cfg.AuthProvider != nil}
	c.scraping = semaphore.NewWeighted(1)
	var first sync.Once
	dialer.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if settings.DialHolder != nil {
			return settings.DialHolder.Dial(ctx, network, address)
		}
		conn, only, err := dialAnyAddress(ctx, network, address)
		if err == nil && only {
			first.Do(func() { c.Peer = conn.RemoteAddr().String() })
		}
		return conn, err
	}
	c.rotated = func() bool { return credentialDigest(cfg) != credentials }
	c.another = func(ctx context.Context) (*Conn, error) { return dialAs(ctx, cfg, at) }
	if c.signed, err = transport.HTTPWrappersForConfig(settings, roundTripper(c.send)); err != nil {
		return nil, credentialsFailed(err)
	}
	client, err := unlessStuck(ctx, c.plugin, func() (*http.ClientConn, error) {
		return dialer.NewClientConn(ctx, at.URL.Scheme, at.URL.Host)
	}, (*http.ClientConn).Close)
	if err != nil {
		return nil, err
	}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.dialer = dialer
	c.use(client)
	if client.Available() == 1 {
		c.Redial()
	}
	return c, nil
}

// use sends further requests on a client, which is closed when c ends. With the last of its clients, c ends too.
func (c *Conn) use(client *http.ClientConn) {
	c.clients.Add(1)
	c.client.Store(client)
	stop := context.AfterFunc(c.life, func() { _ = client.Close() })
	client.SetStateHook(func(client *http.ClientConn) {
		if client.Err() != nil && stop() && c.clients.Add(-1) == 0 {
			c.end(&connError{cause.ConnectionLost})
		}
	})
}

// Redial has it make further connections as it needs them, so its answers are no longer those of one process.
// Call it before the connection is shared.
func (c *Conn) Redial() {
	c.client.Load().SetStateHook(nil)
	c.overflow = c.dialer
}

// Answered reports whether the server has answered any request.
func (c *Conn) Answered() bool { return c.answered.Load() }

// Life ends when the connection can no longer be used, and its cause says why.
func (c *Conn) Life() context.Context { return c.life }

// Close ends the connection, and every request on it.
func (c *Conn) Close() { c.Fail(cause.ConnectionLost) }

// Fail is Close for a reason.
func (c *Conn) Fail(why error) {
	c.end(&connError{why})
	_ = c.client.Load().Close()
	if c.overflow != nil {
		c.overflow.CloseIdleConnections()
	}
}

// Streams returns how many requests the server allows at once. Call it after a first answer.
func (c *Conn) Streams() (int, error) {
	if !c.multiplexed.Load() || c.overflow != nil {
		return 0, Denied(cause.NoHTTP2)
	}
	client := c.client.Load()
	available := client.Available()
	if available == 0 {
		return 0, &connError{cause.ConnectionLost} // That answer came with a GOAWAY.
	}
	return available + client.InFlight(), nil
}

// send marks the errors of the connection, to tell them from those of the credentials.
func (c *Conn) send(req *http.Request) (*http.Response, error) {
	for {
		client := c.client.Load()
		var via http.RoundTripper = client
		if c.overflow != nil && c.life.Err() == nil && client.Reserve() != nil {
			via = c.overflow
		}
		resp, err := via.RoundTrip(req)
		if err == nil {
			c.answered.Store(true)
			return resp, nil
		}
		// After a GOAWAY no stream is available. The failure of one stream leaves the others alone.
		if req.Context().Err() != nil || c.overflow != nil || client.Available() > 0 {
			return nil, &connError{err}
		}
		// Only a read is sure to be safe to send again.
		if !c.handOver(req.Context(), client) || req.Method != http.MethodGet {
			return nil, &connError{cmp.Or(req.Context().Err(), error(cause.ConnectionLost))}
		}
	}
}
