package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"go.etcd.io/etcd/client/pkg/v3/types"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"

	"github.com/rvobserver/rvobserver/internal/sandbox/port"
)

// A Member is one etcd server. It keeps its name, id and ports over restarts.
type Member struct {
	Name string
	ID   uint64
	// Addr is the host:port for clients, and ClientURL the same with its scheme.
	Addr, ClientURL string
	// LogFile holds the server's warnings and errors.
	LogFile string

	cluster    *Cluster
	dataDir    string
	peerURL    string // the proxy, which peers dial
	peerListen string // the server behind it
	proxy      *peerProxy
	faults     peerFaults
	client     atomic.Pointer[clientv3.Client]
	anonymous  *clientv3.Client // never logs in, so it can be made while the server is down

	joins bool // added to a running cluster

	learner, removed atomic.Bool
	// alone is --force-new-cluster for the next start.
	alone atomic.Bool

	mu     sync.Mutex
	binary string
	server server // nil while stopped
	// advertised replaces ClientURL in the member list.
	advertised []string
}

// A server is one run of a member, embedded or in a child process.
type server interface {
	Stop()
	Kill()
	Pause()
	Resume()
	Exited() <-chan struct{}
}

// newMember prepares the next member, which is neither listed nor started yet.
func (c *Cluster) newMember() (*Member, error) {
	var addrs [2]string
	for i := range addrs {
		reserved, err := port.Reserve()
		if err != nil {
			return nil, err
		}
		c.onClose(reserved.Release)
		addrs[i] = reserved.Addr
	}
	i := len(c.allMembers)
	m := &Member{
		Name: c.options.name(i), Addr: addrs[0], ClientURL: "http://" + addrs[0],
		LogFile: filepath.Join(c.Dir, fmt.Sprintf("m%d.log", i)),
		dataDir: filepath.Join(c.Dir, fmt.Sprintf("m%d", i)),
		cluster: c, peerListen: addrs[1], binary: c.options.binary(i),
	}
	if c.options.TLS {
		m.ClientURL = "https://" + m.Addr
	}
	proxyAddr, err := c.startPeerProxy(m)
	if err != nil {
		return nil, err
	}
	m.peerURL = "http://" + proxyAddr
	m.ID = m.initialID()
	if m.anonymous, err = c.dial(c.clientConfig(User{Cert: c.Root.Cert}, m.ClientURL)); err != nil {
		return nil, err
	}
	m.client.Store(m.anonymous)
	return m, nil
}

// initialID is the id that etcd derives for a member of a new or restored cluster.
func (m *Member) initialID() uint64 {
	return uint64(membership.NewMember(m.Name, types.MustNewURLs([]string{m.peerURL}), clusterToken, nil).ID)
}

// HexID is the id as etcd prints it.
func (m *Member) HexID() string { return types.ID(m.ID).String() }

// Running reports whether the member was started and has not been stopped since.
func (m *Member) Running() bool { return m.current() != nil }

func (m *Member) current() server {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.server
}

// faultless reports whether the member can be expected to keep up with the leader.
func (m *Member) faultless() bool {
	return m.Running() && !m.faults.paused.IsShut() && !m.faults.held.IsShut() && !m.faults.frozen.IsShut()
}

// Start starts a stopped member and waits until it has caught up. That takes a quorum, and
// a member that is neither held nor frozen. After a timeout the server is left running.
func (m *Member) Start(ctx context.Context) error {
	if err := m.launch(ctx); err != nil {
		return fmt.Errorf("start %s: %w", m.Name, err)
	}
	if err := m.WaitHealthy(ctx); err != nil {
		return err
	}
	return m.logIn(ctx)
}

func (m *Member) launch(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.server != nil {
		return errors.New("it is already running")
	}
	err := retry(ctx, "wait for its ports", m.portsFree)
	if err != nil {
		return err
	}
	var started server
	if m.binary == "" {
		started, err = startEmbedded(m)
	} else {
		started, err = startProcess(ctx, m)
	}
	if err == nil {
		m.server = started
	}
	return err
}

// portsFree fails while a listener outlives its Close, as in a child that this process has forked and that has yet to exec.
func (m *Member) portsFree(ctx context.Context) error {
	for _, addr := range []string{m.Addr, m.peerListen} {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr); err == nil {
			return errors.Join(fmt.Errorf("%s is in use", addr), conn.Close())
		}
	}
	return nil
}

// Stop shuts the member down in order: a leader hands over first. It does nothing to a stopped member.
func (m *Member) Stop() {
	if !m.faultless() {
		m.Kill() // a handover could only time out
		return
	}
	m.end(server.Stop)
}

// Kill ends the member with no handover. It does nothing to a stopped member.
func (m *Member) Kill() { m.end(server.Kill) }

func (m *Member) end(how func(server)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.server != nil {
		how(m.server)
		m.server = nil
	}
	m.faults.paused.Open()
}

// Restart is Stop, then Start.
func (m *Member) Restart(ctx context.Context) error {
	m.Stop()
	return m.Start(ctx)
}

// SetBinary chooses the etcd program for the next start, as in an upgrade. Empty means embedded.
// Write a key before leaving 3.4: otherwise 3.5 damages its member list, and 3.6 then fails to rejoin.
func (m *Member) SetBinary(path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.binary = path
}

// Advertise chooses the client URLs that the member lists from its next start. It still listens on ClientURL alone.
func (m *Member) Advertise(urls ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.advertised = urls
}

// advertisedURLs is called with m.mu held.
func (m *Member) advertisedURLs() []string {
	if len(m.advertised) == 0 {
		return []string{m.ClientURL}
	}
	return m.advertised
}

// Pause makes the member silent to clients and peers, with its connections open. A child
// process gets SIGSTOP. An embedded member still answers HTTP and gRPC's keepalive pings.
func (m *Member) Pause() {
	if s := m.current(); s != nil {
		m.faults.paused.Shut()
		s.Pause()
	}
}

// Resume ends Pause.
func (m *Member) Resume() {
	if s := m.current(); s != nil {
		s.Resume()
		m.faults.paused.Open()
	}
}

func (m *Member) clusterState() string {
	if m.joins {
		return "existing"
	}
	return "new"
}

// logTail explains a server that ended by itself.
func (m *Member) logTail() string {
	log, err := os.ReadFile(m.LogFile)
	if err != nil {
		return err.Error()
	}
	return string(log[max(0, len(log)-2000):])
}
