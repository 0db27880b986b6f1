// Package replicas knows who the kube-apiserver replicas are, and keeps the connections to each.
//
// An address leads to one replica until it shows two processes at once. Then it is a balancer, and
// each process behind it is a replica, reached over the connections that happen to land on it.
//
// So a Replica, which has a vote, belongs either to an address or to a backend of the balancers. Its Host holds
// its connections, each a Link. Processes are compared with Differs where two must be proved,
// and with == where one must.
//
// The Set reads, dials, and forgets what is gone. After each change it copies what it knows into facts,
// of which the Count is a pure function, and publishes that as a View.
package replicas

import (
	"context"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	heartbeatEvery   = time.Second
	heartbeatTimeout = 2 * time.Second
	deniedBackoff    = 2 * time.Second
	// retryRights is how often a right that we can do without is tried again.
	retryRights = 10 * time.Second
	// goneAfter is how long a replica that no list or Lease shows must be silent to leave the count.
	goneAfter = 10 * time.Second
)

// Config describes a Set.
type Config struct {
	REST *rest.Config
	// Named are the addresses of the replicas. With none, Seed is set, and lists them.
	Named []*url.URL
	Seed  *url.URL
	// Minimum is how many replicas to look for, if the Leases show fewer.
	Minimum int
	// Direct says that no connection holds a standing watch.
	Direct bool
	Group  *async.RunGroup
}

// Set is the replicas of one cluster.
type Set struct {
	// Seed is the kubeconfig's server. It is nil when the replicas were named.
	Seed *Host

	cfg       Config
	favourite atomic.Pointer[Host]
	view      atomic.Pointer[View]
	// wake has room for one signal: the search may have work.
	wake chan struct{}

	// mu guards the fields below and all that they point to, but for the hosts. It is taken before a host's.
	mu        sync.Mutex
	addresses []*address
	backends  []*backend
	// links holds the open connections to all replicas.
	links  []*Link
	slice  sliceState
	leases leaseFacts
	// closed is set once the group has stopped, and no host will close a new connection.
	closed bool
}

// Replica is one member, and what it last said of itself.
type Replica struct {
	*Host
	// ID and Process are empty until it has answered. ID is the same for every address of a replica.
	ID      string
	Process wire.Process
	// Tried is set after its first heartbeat; Fault is why the last one failed.
	Tried     bool
	Fault     error
	LastHeard time.Time
	// Hostname is that of its Lease, if that is known. OwnAddress says that its address leads to it alone.
	Hostname   string
	OwnAddress bool

	// leaseless says that it is shutting down, and has deleted its Lease.
	leaseless bool
	stop      context.CancelFunc
}

// Reconnecting is true of a replica that has only ended a connection, as with --goaway-chance.
func (r Replica) Reconnecting() bool { return r.Fault != nil && wire.Explain(r.Fault).Transient }

// Identity returns the replica's names.
func (r Replica) Identity() tier.Identity {
	return tier.Identity{
		Name: r.Name(), ID: r.ID, Endpoint: r.URL.String(), Host: r.Hostname, Instance: r.Instance,
		Voting: true, Aliases: []string{r.advertised(), r.Hostname},
	}
}

func (r Replica) advertised() string {
	if r.Instance != "" {
		return r.Process.Advertised
	}
	return r.ID
}

// New returns the replicas of a cluster. They are dialled once the group runs.
func New(cfg Config) *Set {
	s := &Set{cfg: cfg, wake: make(chan struct{}, 1)}
	s.slice.past = map[versioner.Version]wire.List{}
	s.view.Store(&View{Changed: make(chan struct{}), Replaced: make(chan struct{})})
	if len(cfg.Named) == 0 {
		s.Seed = newHost(wire.Address{URL: cfg.Seed}, cfg.Direct)
		s.Seed.supply = func(ctx context.Context) error { return s.dialUntied(ctx, s.Seed, false) }
		cfg.Group.Go(s.Seed.run)
	}
	s.change(func() {
		for _, u := range cfg.Named {
			s.add(wire.Address{URL: u}, named)
		}
	})
	cfg.Group.Go(s.followSlice)
	cfg.Group.Go(s.followLeases)
	cfg.Group.Go(s.followPast)
	cfg.Group.Go(func(ctx context.Context) {
		s.search(ctx)
		s.close()
	})
	return s
}

func (s *Set) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, l := range s.links {
		l.Close()
	}
}

// change runs do under the lock, draws the consequences and publishes the view.
func (s *Set) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	// Each step relies on those before it. No balancer may be left without a replica behind it.
	s.reconcileLinks()
	s.reconcileHints()
	s.reconcileFallback()
	s.reconcileBalancers()
	s.reconcileSearch()
	s.publish()
	async.Signal(s.wake)
}

// start runs a replica's host and its heartbeat.
func (s *Set) start(r *Replica) {
	r.LastHeard = time.Now()
	r.stop = s.cfg.Group.Go(func(ctx context.Context) {
		var running sync.WaitGroup
		defer running.Wait()
		running.Go(func() { r.run(ctx) })
		s.heartbeat(ctx, r)
	})
}

// heartbeat learns whether a replica still answers, whatever is watched, and whether it is still one process that does.
func (s *Set) heartbeat(ctx context.Context, r *Replica) {
	rightsTried := time.Now()
	for {
		callCtx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
		_, err := Ask(callCtx, r.Host, func(c *wire.Conn, ctx context.Context) (struct{}, error) {
			if time.Since(rightsTried) > retryRights {
				rightsTried = time.Now()
				c.RenewIfGranted(ctx)
			}
			return struct{}{}, c.Confirm(ctx)
		})
		cancel()
		s.change(func() { r.heard(err) })
		pause := heartbeatEvery
		if wire.IsDenied(err) {
			pause += deniedBackoff
		}
		if !async.Pause(ctx, pause) {
			return
		}
	}
}

func (r *Replica) heard(err error) {
	if err == nil || wire.StatusOf(err).Code != 0 || wire.Explain(err).State == tier.StateBehind {
		r.LastHeard = time.Now()
	}
	r.Tried, r.Fault = true, err
}
