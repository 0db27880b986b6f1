package replicatest

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"syscall"
	"time"

	"k8s.io/client-go/rest"
)

// certificate has only the name that all replicas share, and is valid on synctest's clock too.
var certificate = sync.OnceValue(func() tls.Certificate {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{DNSNames: []string{"kubernetes.default.svc"}, NotBefore: time.Unix(0, 0), NotAfter: time.Unix(1<<32, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		panic(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
})

// REST returns a client configuration that reaches this cluster and nothing else. Its server is the first replica.
func (c *Cluster) REST() *rest.Config {
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate().Certificate[0]})
	return &rest.Config{
		Host: "https://" + c.Replicas[0].Addr, BearerToken: token,
		TLSClientConfig: rest.TLSClientConfig{CAData: ca, ServerName: "kubernetes.default.svc"},
		Dial:            c.dial,
		Proxy:           func(*http.Request) (*url.URL, error) { return nil, nil },
	}
}

// link is one connection: two pipes, and a relay between them.
type link struct{ close context.CancelFunc }

func (c *Cluster) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if !c.await(ctx, func() bool { return c.routes[address] == nil || !c.routes[address].blackHole }) {
		return nil, ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dials++
	route := c.routes[address]
	r := route.pick()
	if r == nil || r.faults.Down {
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	client, front := net.Pipe()
	back, server := net.Pipe()
	ctx, cancel := context.WithCancel(context.Background())
	l := &link{close: func() {
		cancel()
		_ = front.Close()
		_ = back.Close()
	}}
	r.links[l] = true
	go r.relay(ctx, l, front, back)
	go r.relay(ctx, l, back, front)

	// A server for each connection lets the stream limit change.
	s := &http.Server{
		Handler:  http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { route.forRequest(r).serve(w, req) }),
		HTTP2:    &http.HTTP2Config{MaxConcurrentStreams: cmp.Or(r.faults.MaxStreams, 100)},
		ErrorLog: log.New(io.Discard, "", 0),
	}
	settings := &tls.Config{Certificates: []tls.Certificate{certificate()}, NextProtos: []string{"h2"}}
	if route.frontProxy {
		settings.NextProtos = nil
	}
	secure := tls.Server(server, settings)
	go func() { _ = s.Serve(&oneConn{conn: secure}) }()
	return client, nil
}

// relay buffers as a socket does. A bare pipe blocks its writer under TLS's mutex, which stops synctest's clock.
func (r *Replica) relay(ctx context.Context, l *link, from, to net.Conn) {
	chunks := make(chan []byte, 1024)
	go func() {
		for chunk := range chunks {
			if r.cluster.await(ctx, func() bool { return !r.faults.Silent }) {
				_, _ = to.Write(chunk) // The other direction notices a closed end.
			}
		}
	}()
	defer close(chunks)
	for buffer := make([]byte, 4096); ; {
		n, err := from.Read(buffer)
		if err != nil {
			break
		}
		chunks <- slices.Clone(buffer[:n])
	}
	l.close()
	r.cluster.change(func() { delete(r.links, l) })
}

// Disconnect breaks the replica's connections.
func (r *Replica) Disconnect() {
	r.cluster.change(func() {
		for l := range r.links {
			l.close()
		}
	})
}

// Connections counts those that are open.
func (r *Replica) Connections() int {
	r.cluster.mu.Lock()
	defer r.cluster.mu.Unlock()
	return len(r.links)
}

// oneConn is a listener that yields one connection, and is closed from then on.
type oneConn struct {
	conn  net.Conn
	taken bool
}

func (l *oneConn) Accept() (net.Conn, error) {
	if l.taken {
		return nil, net.ErrClosed
	}
	l.taken = true
	return l.conn, nil
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.conn.LocalAddr() }
