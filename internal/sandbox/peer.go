package sandbox

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/link"
)

// peerFaults is what is wrong with one member's peer traffic. It outlasts a restart.
type peerFaults struct {
	held, frozen, paused link.Gate
	delay                atomic.Int64
}

// Hold cuts the member off from its peers in both directions. Clients still reach it: it
// serves stale reads, and gives up on its leader after a second or two.
func (m *Member) Hold() { m.faults.held.Shut() }

// Freeze keeps log entries and snapshots from a follower, and passes the leader's heartbeats.
func (m *Member) Freeze() { m.faults.frozen.Shut() }

// Slow adds d of latency to the member's peer traffic in each direction.
func (m *Member) Slow(d time.Duration) { m.faults.delay.Store(int64(d)) }

// Release ends Hold, Freeze and Slow.
func (m *Member) Release() {
	m.Slow(0)
	m.faults.frozen.Open()
	m.faults.held.Open()
}

// A route is the two ends of one peer request. A member receives over streams that it
// dials itself, so a fault at either end applies.
type route struct{ caller, callee *peerFaults }

func (r route) admit(ctx context.Context, arrived time.Time) error {
	delay := time.Duration(max(r.caller.delay.Load(), r.callee.delay.Load()))
	return errors.Join(link.Sleep(ctx, time.Until(arrived.Add(delay))),
		r.caller.held.Wait(ctx), r.caller.paused.Wait(ctx),
		r.callee.held.Wait(ctx), r.callee.paused.Wait(ctx), ctx.Err())
}

// peerProxy stands before one member's peer port.
type peerProxy struct {
	member    *Member
	transport *http.Transport
	era       atomic.Int64
}

// cut drops the requests that have come so far, and that a fault still holds back.
func (p *peerProxy) cut() { p.era.Add(1) }

func (c *Cluster) startPeerProxy(m *Member) (addr string, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		cancel()
		return "", err
	}
	m.proxy = &peerProxy{member: m, transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}
	var running sync.WaitGroup
	server := &http.Server{
		Handler:           m.proxy,
		ReadHeaderTimeout: time.Minute,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				running.Add(1)
			}
			if state == http.StateClosed {
				running.Done()
			}
		},
	}
	running.Go(func() { _ = server.Serve(listener) })
	c.onClose(func() {
		cancel()
		_ = server.Close()
		running.Wait()
	})
	return listener.Addr().String(), nil
}

func (p *peerProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, abort := context.WithCancel(r.Context())
	defer abort()
	via := route{caller: p.member.cluster.faultsOf(r.Header.Get("X-Server-From")), callee: &p.member.faults}
	response, err := p.forward(r.Clone(ctx), via)
	if err != nil {
		panic(http.ErrAbortHandler) // hang up, as a dead server would
	}
	defer func() { _ = response.Body.Close() }()
	if via.admit(ctx, time.Now()) != nil {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), response.Header)
	w.WriteHeader(response.StatusCode)
	out := flusher{w}
	_, _ = out.Write(nil)

	next, admit := link.Chunks(response.Body), func(arrived time.Time) error { return via.admit(ctx, arrived) }
	if response.StatusCode == http.StatusOK {
		switch streamOf(r) {
		case "message":
			next = messagesUnlessFrozen(response.Body, &via.caller.frozen)
		case "msgapp":
			next = appendFrames(response.Body)
			admit = func(arrived time.Time) error { return via.admitAppend(ctx, arrived, out) }
		}
	}
	_ = link.Relay(out, next, admit, abort)
}

func (p *peerProxy) forward(r *http.Request, via route) (*http.Response, error) {
	era := p.era.Load()
	if err := via.admit(r.Context(), time.Now()); err != nil {
		return nil, err
	}
	if era != p.era.Load() || via.callee.frozen.IsShut() && carriesEntries(r) {
		return nil, errors.New("dropped")
	}
	r.RequestURI, r.URL.Scheme, r.URL.Host = "", "http", p.member.peerListen
	return p.transport.RoundTrip(r)
}

// faultsOf finds a caller by its id. Probes and version requests name none.
func (c *Cluster) faultsOf(hexID string) *peerFaults {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.allMembers {
		if m.HexID() == hexID {
			return &m.faults
		}
	}
	return new(peerFaults)
}

type flusher struct{ w http.ResponseWriter }

func (f flusher) Write(data []byte) (int, error) {
	n, err := f.w.Write(data)
	if err != nil && len(data) > 0 {
		return n, err
	}
	return n, http.NewResponseController(f.w).Flush()
}
