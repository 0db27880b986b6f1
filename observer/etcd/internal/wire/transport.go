package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
)

// diagnoseFor bounds each extra connection that is made to explain a failure.
const diagnoseFor = time.Second

// transport is the one network connection of a session. gRPC would redial
// silently, and hide the restart or restore that lay in between.
type transport struct {
	net.Conn
	// life ends when the connection can no longer be used, and its cause says why.
	life context.Context
	end  context.CancelCauseFunc
}

func (t *transport) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	if err != nil {
		t.end(cause.ConnectionLost)
	}
	return n, err
}

func (e Endpoint) connect(ctx context.Context, cfg *tls.Config) (net.Conn, error) {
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
func (e Endpoint) tlsConfig(load func() (*tls.Config, error)) (*tls.Config, error) {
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
func (e Endpoint) diagnose(ctx context.Context, cfg *tls.Config, failure error) error {
	if op, ok := errors.AsType[*net.OpError](failure); ok && op.Op == "dial" {
		return cause.CannotConnect(e.address, op.Err.Error())
	}
	if refusal := tlsRefusal(failure); refusal != nil {
		return refusal
	}
	if e.secure {
		// In TLS 1.3 the refusal of a client certificate comes after the handshake.
		if _, err := e.exchange(ctx, cfg, ""); tlsRefusal(err) != nil {
			return tlsRefusal(err)
		}
	} else if _, err := e.exchange(ctx, &tls.Config{ServerName: e.host()}, ""); speaksTLS(err) {
		return Denied(cause.SpeaksTLS(e.address))
	}
	reply, _ := e.exchange(ctx, nil, "GET /version HTTP/1.0\r\n\r\n")
	switch isEtcd := strings.Contains(reply, "etcdserver"); {
	case e.secure && isEtcd:
		return Denied(cause.SpeaksNoTLS(e.address))
	case !e.secure && !isEtcd && strings.HasPrefix(reply, "HTTP/1"):
		return Denied(cause.OtherPort(e.address))
	}
	return cause.NoClientPort(e.address, brief(failure))
}

// exchange sends the request over a new connection, and returns the start of the reply.
func (e Endpoint) exchange(ctx context.Context, cfg *tls.Config, request string) (string, error) {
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
	_, inClear := errors.AsType[tls.RecordHeaderError](err)
	return !inClear && (err == nil || tlsRefusal(err) != nil)
}

// tlsRefusal returns nil unless err is one that dialling again will not cure.
func tlsRefusal(err error) error {
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return Denied(cause.MemberUntrusted(bad.Err.Error()))
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return Denied(cause.SpeaksNoTLS("TLS: it"))
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return Denied(cause.MemberRefusesCert(op.Err.Error()))
	}
	return nil
}
