package apiserver

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

// serviceName is in the certificate of every replica, unlike its own address.
const serviceName = "kubernetes.default.svc"

type address struct {
	url *url.URL
	// serverName, if set, replaces the kubeconfig's TLS name.
	serverName string
}

// conn is one connection. It never redials, so all its answers come from one process.
type conn struct {
	base *url.URL
	// wire sends a request as it is, and signed with the credentials.
	wire   *http.ClientConn
	signed http.RoundTripper
	plugin bool
	// another dials the same address again.
	another func(context.Context) (*conn, error)
	// proven is set once the credentials have been accepted, and multiplexed by an answer over HTTP/2.
	proven, multiplexed atomic.Bool
}

// clientSettings reads the credential files anew.
func clientSettings(cfg *rest.Config) (*transport.Config, *tls.Config, error) {
	settings, err := cfg.TransportConfig()
	if err != nil {
		return nil, nil, err
	}
	secure, err := transport.TLSConfigFor(settings)
	return settings, cmp.Or(secure, &tls.Config{MinVersion: tls.VersionTLS12}), err
}

func dial(ctx context.Context, cfg *rest.Config, at address) (*conn, error) {
	c, err := dialAs(ctx, cfg, at)
	if _, wrongName := errors.AsType[x509.HostnameError](err); wrongName && at.serverName == "" {
		at.serverName = serviceName
		if c, err := dialAs(ctx, cfg, at); err == nil {
			return c, nil
		}
	}
	return c, err
}

func dialAs(ctx context.Context, cfg *rest.Config, at address) (*conn, error) {
	settings, secure, err := clientSettings(cfg)
	if err != nil {
		return nil, credentialsFailed(err)
	}
	secure.ServerName = cmp.Or(at.serverName, secure.ServerName)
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
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure, ForceAttemptHTTP2: true, DisableCompression: true,
		HTTP2: &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 5 * time.Second},
	}
	if settings.Proxy != nil {
		dialer.Proxy = settings.Proxy
	}
	if settings.DialHolder != nil {
		dialer.DialContext = settings.DialHolder.Dial
	}

	c := &conn{base: at.url, plugin: cfg.ExecProvider != nil || cfg.AuthProvider != nil}
	c.another = func(ctx context.Context) (*conn, error) { return dialAs(ctx, cfg, at) }
	if c.signed, err = transport.HTTPWrappersForConfig(settings, roundTripper(c.send)); err != nil {
		return nil, credentialsFailed(err)
	}
	c.wire, err = unlessStuck(ctx, c.plugin, func() (*http.ClientConn, error) {
		return dialer.NewClientConn(ctx, at.url.Scheme, at.url.Host)
	}, (*http.ClientConn).Close)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *conn) close() { _ = c.wire.Close() }

// send marks the errors of the connection, to tell them from those of the credentials.
func (c *conn) send(req *http.Request) (*http.Response, error) {
	resp, err := c.wire.RoundTrip(req)
	if err != nil {
		return nil, &wireError{err}
	}
	return resp, nil
}

// RoundTrip sends a request with the credentials.
func (c *conn) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := unlessStuck(req.Context(), c.plugin, func() (*http.Response, error) {
		return c.signed.RoundTrip(req)
	}, func(resp *http.Response) error { return resp.Body.Close() })
	if _, onWire := errors.AsType[*wireError](err); err != nil && !onWire && req.Context().Err() == nil {
		return nil, credentialsFailed(err)
	}
	return resp, err
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// unlessStuck gives up on a call when ctx ends. client-go runs a credential plugin without
// a context, so the goroutine of a call that may run one lasts as long as the plugin does.
func unlessStuck[T any](ctx context.Context, mayStick bool, call func() (T, error), discard func(T) error) (T, error) {
	if !mayStick {
		return call()
	}
	done := make(chan outcome[T])
	go func() {
		value, err := call()
		select {
		case done <- outcome[T]{value: value, err: err}:
		case <-ctx.Done():
			if err == nil {
				_ = discard(value)
			}
		}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}
