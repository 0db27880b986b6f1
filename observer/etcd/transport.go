package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
)

// diagnoseFor bounds each extra connection that is made to explain a failure.
const diagnoseFor = time.Second

// transport is the one network connection of a session. gRPC would redial
// silently, and hide the restart or restore that lay in between.
type transport struct {
	net.Conn
	once sync.Once
	// lost is closed when the connection ends.
	lost chan struct{}
}

func (t *transport) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	if err != nil {
		t.once.Do(func() { close(t.lost) })
	}
	return n, err
}

func (e endpoint) connect(ctx context.Context, cfg *tls.Config) (net.Conn, error) {
	conn, err := (&net.Dialer{}).DialContext(ctx, e.network, e.address)
	if err != nil || cfg == nil {
		return conn, err
	}
	secured := tls.Client(conn, cfg)
	if err := secured.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return secured, nil
}

// tlsConfig returns nil for an endpoint without TLS.
func (e endpoint) tlsConfig(load func() (*tls.Config, error)) (*tls.Config, error) {
	if !e.secure {
		return nil, nil
	}
	cfg := &tls.Config{MinVersion: tls.VersionTLS12}
	if load != nil {
		loaded, err := load()
		if err != nil {
			return nil, err
		}
		cfg = loaded.Clone()
	}
	if cfg.ServerName == "" {
		cfg.ServerName = e.host()
	}
	cfg.NextProtos = []string{"h2"}
	return cfg, nil
}

// diagnose names the cause of a failure to get a first answer. A member that is
// stopping and one that speaks another protocol both just hang up, so it looks again.
func (e endpoint) diagnose(ctx context.Context, cfg *tls.Config, cause error) error {
	if op, ok := errors.AsType[*net.OpError](cause); ok && op.Op == "dial" {
		return fmt.Errorf("cannot connect to %s: %w", e.address, op.Err)
	}
	if refusal := tlsRefusal(cause); refusal != nil {
		return refusal
	}
	if e.secure {
		// In TLS 1.3 the refusal of a client certificate comes after the handshake.
		if _, err := e.exchange(ctx, cfg, ""); tlsRefusal(err) != nil {
			return tlsRefusal(err)
		}
	} else if _, err := e.exchange(ctx, &tls.Config{ServerName: e.host()}, ""); speaksTLS(err) {
		return denied("%s speaks TLS: use https://, with --cacert", e.address)
	}
	reply, _ := e.exchange(ctx, nil, "GET /version HTTP/1.0\r\n\r\n")
	switch isEtcd := strings.Contains(reply, "etcdserver"); {
	case e.secure && isEtcd:
		return denied("%s does not speak TLS: use http://", e.address)
	case !e.secure && !isEtcd && strings.HasPrefix(reply, "HTTP/1"):
		return denied("%s answers, but not as etcd's client port does: check the address", e.address)
	}
	return fmt.Errorf("%s does not answer as etcd's client port (usually 2379) does: %s", e.address, brief(cause))
}

// exchange sends the request over a new connection, and returns the start of the reply.
func (e endpoint) exchange(ctx context.Context, cfg *tls.Config, request string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, diagnoseFor)
	defer cancel()
	conn, err := e.connect(ctx, cfg)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if request != "" {
		if _, err := conn.Write([]byte(request)); err != nil {
			return "", err
		}
	}
	reply := make([]byte, 1024)
	n, err := conn.Read(reply)
	return string(reply[:n]), err
}

func speaksTLS(err error) bool {
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	return !plain && (err == nil || tlsRefusal(err) != nil)
}

// tlsRefusal returns nil unless err is one that dialling again will not cure.
func tlsRefusal(err error) error {
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return denied("TLS: its certificate is not accepted (%v): check --cacert and the endpoint's name", bad.Err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return denied("TLS: it does not speak TLS: use http://")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return denied("TLS: it refuses us (%v): give a client certificate that it trusts, with --cert and --key", op.Err)
	}
	return nil
}

func denied(format string, args ...any) *feed.Break {
	return &feed.Break{Reason: feed.ReasonDenied, State: observer.StateDenied, Message: fmt.Sprintf(format, args...)}
}
