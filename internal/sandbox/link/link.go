// Package link is a TCP proxy on loopback that can hold, delay and cut what passes through it.
//
//	l, err := link.New("127.0.0.1:2379")
//	defer l.Close()
//	// Dial l.Addr() in place of the target, then:
//	l.Hold()    // silence: connections stay up and nothing is lost
//	l.Release() // everything held arrives
package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A Link forwards connections to a target. Its methods are safe for concurrent use.
type Link struct {
	listener net.Listener
	gate     Gate
	running  sync.WaitGroup
	// delay holds up each piece, and handshake each new connection.
	delay, handshake atomic.Int64
	fromTarget       atomic.Int64

	mu     sync.Mutex
	target string
	ctx    context.Context // of the current connections; Cut replaces it
	cut    context.CancelFunc
	closed bool
}

// New listens on a free loopback port and forwards to target, a host:port.
func New(target string) (*Link, error) { return Listen("127.0.0.1:0", target) }

// Listen is New on a given host:port.
func Listen(addr, target string) (*Link, error) {
	if _, _, err := net.SplitHostPort(target); err != nil {
		return nil, fmt.Errorf("link target must be host:port: %w", err)
	}
	l := &Link{target: target}
	l.ctx, l.cut = context.WithCancel(context.Background())
	var err error
	if l.listener, err = new(net.ListenConfig).Listen(l.ctx, "tcp", addr); err != nil {
		l.cut()
		return nil, err
	}
	l.running.Go(l.accept)
	return l, nil
}

// Addr is the host:port to dial.
func (l *Link) Addr() string { return l.listener.Addr().String() }

// URL is Addr with the scheme http.
func (l *Link) URL() string { return "http://" + l.Addr() }

// Hold stops all bytes in both directions, on present and future connections, and closes none.
func (l *Link) Hold() { l.gate.Shut() }

// Release ends Hold and delivers what was held.
func (l *Link) Release() { l.gate.Open() }

// Delay adds d of latency in each direction. Zero removes it.
func (l *Link) Delay(d time.Duration) { l.delay.Store(int64(d)) }

// Distance makes every round trip take that long, and a new connection wait for one, as for TCP's handshake.
func (l *Link) Distance(roundTrip time.Duration) {
	l.Delay(roundTrip / 2)
	l.handshake.Store(int64(roundTrip))
}

// BytesFromTarget counts what the target has sent, over all connections.
func (l *Link) BytesFromTarget() int64 { return l.fromTarget.Load() }

// Cut closes the present connections and drops what they held. New ones are accepted.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut()
	if !l.closed {
		l.ctx, l.cut = context.WithCancel(context.Background())
	}
}

// Retarget sends new connections to another host:port, as a load balancer might.
func (l *Link) Retarget(target string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.target = target
}

// Close cuts every connection, stops listening and waits until all is quiet.
func (l *Link) Close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	_ = l.listener.Close()
	l.Cut()
	l.running.Wait()
}

func (l *Link) accept() {
	for {
		conn, err := l.listener.Accept()
		if err != nil {
			return
		}
		l.mu.Lock()
		ctx, target := l.ctx, l.target
		l.mu.Unlock()
		l.running.Go(func() { l.forward(ctx, conn, target) })
	}
}

func (l *Link) forward(ctx context.Context, client net.Conn, target string) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	if Sleep(ctx, time.Duration(l.handshake.Load())) != nil || l.gate.Wait(ctx) != nil {
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })

	admit := func(arrived time.Time) error {
		due := arrived.Add(time.Duration(l.delay.Load()))
		return errors.Join(Sleep(ctx, time.Until(due)), l.gate.Wait(ctx), ctx.Err())
	}
	pump := func(dst, src net.Conn) {
		next := Chunks(src)
		err := Relay(dst, func() ([]byte, error) {
			chunk, err := next()
			if src == server {
				l.fromTarget.Add(int64(len(chunk)))
			}
			return chunk, err
		}, admit, hangUp)
		if tcp, ok := dst.(*net.TCPConn); !ok || !errors.Is(err, io.EOF) || tcp.CloseWrite() != nil {
			hangUp()
		}
	}
	var upstream sync.WaitGroup
	upstream.Go(func() { pump(server, client) })
	pump(client, server)
	upstream.Wait()
}
