// Package replicas knows who the kube-apiserver replicas are, and keeps the connections to each.
package replicas

import (
	"context"
	"errors"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/internal/async"
	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/feed"
)

const (
	heartbeatEvery   = time.Second
	heartbeatTimeout = 2 * time.Second
	deniedRest       = 2 * time.Second
	listTimeout      = 5 * time.Second
	// goneAfter is how long a replica that left the list must be silent to leave the count.
	goneAfter = 10 * time.Second
)

// Replica is one address of the membership, and what it last said of itself.
type Replica struct {
	*Host
	// ID is the address that it advertises, and empty until it has answered.
	ID string
	// Tried is set after its first heartbeat; Fault is why the last one failed.
	Tried     bool
	Fault     error
	LastHeard time.Time

	stop context.CancelFunc
}

// Identity returns the replica's names.
func (r Replica) Identity() observer.Identity {
	return observer.Identity{Name: r.Name(), ID: r.ID, Endpoint: r.URL.String(), Voting: true, Aliases: []string{r.ID}}
}

// View is the replicas at one moment. It is never changed once it is published.
type View struct {
	Replicas []Replica
	// Listing is how the last read of the EndpointSlice went; StateObserved is success.
	Listing observer.Evidence
	// ClusterUnknown is set while a replica refuses to show which cluster it is of.
	ClusterUnknown bool
	// Changed is closed when a question must start over, and Replaced when there is any newer View.
	Changed, Replaced chan struct{}
}

// Set is the replicas of one cluster.
type Set struct {
	// Seed is the kubeconfig's server. It is nil when the replicas were named.
	Seed *Host

	rest      *rest.Config
	group     *async.RunGroup
	favourite atomic.Pointer[Host]
	view      atomic.Pointer[View]

	// mu orders the updates of view, and guards verified.
	mu sync.Mutex
	// verified holds the open connections to all replicas.
	verified []*Link
}

// New returns the named replicas or, with none, those that seed lists. They are dialled once group runs.
func New(cfg *rest.Config, seed *url.URL, named []*url.URL, group *async.RunGroup) *Set {
	s := &Set{rest: cfg, group: group}
	first := &View{Changed: make(chan struct{}), Replaced: make(chan struct{})}
	for _, u := range named {
		first.Replicas = append(first.Replicas, s.start(wire.Address{URL: u}))
	}
	s.view.Store(first)
	if len(named) == 0 {
		s.Seed = newHost(wire.Address{URL: seed})
		s.Seed.open = func(ctx context.Context) (*Link, error) {
			conn, err := wire.Dial(ctx, cfg, s.Seed.Address)
			return &Link{Conn: conn}, err
		}
		group.Go(s.Seed.run)
		group.Go(s.followList)
	}
	return s
}

// View returns the replicas as they are now.
func (s *Set) View() *View { return s.view.Load() }

// update publishes a changed copy of the view. change reports whether questions must start over.
func (s *Set) update(change func(*View) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.View()
	next := *last
	next.Replicas, next.Replaced = slices.Clone(last.Replicas), make(chan struct{})
	if change(&next) {
		next.Changed = make(chan struct{})
		defer close(last.Changed)
	}
	s.view.Store(&next)
	close(last.Replaced)
}

func (s *Set) start(at wire.Address) Replica {
	h := newHost(at)
	h.open = func(ctx context.Context) (*Link, error) { return s.open(ctx, h) }
	return Replica{Host: h, LastHeard: time.Now(), stop: s.group.Go(func(ctx context.Context) {
		var running sync.WaitGroup
		defer running.Wait()
		running.Go(func() { h.run(ctx) })
		s.heartbeat(ctx, h)
	})}
}

// heartbeat learns who a replica is and whether it still answers, whatever is watched.
func (s *Set) heartbeat(ctx context.Context, h *Host) {
	for {
		callCtx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
		advertised, err := Ask(callCtx, h, (*wire.Conn).Advertised)
		cancel()
		s.heard(h, advertised, err)
		if !feed.Pause(ctx, heartbeatEvery) || wire.IsDenied(err) && !feed.Pause(ctx, deniedRest) {
			return
		}
	}
}

// heard records the outcome of a GET /api, and returns the replica's id.
func (s *Set) heard(h *Host, advertised string, err error) (id string) {
	id = advertised
	if _, notIP := netip.ParseAddrPort(id); notIP != nil && s.Seed != nil {
		id = h.Name() // That is an --external-hostname, which replicas share. The list has the --advertise-address.
	}
	s.update(func(v *View) (changed bool) {
		i := slices.IndexFunc(v.Replicas, func(r Replica) bool { return r.Host == h })
		if i < 0 {
			return false
		}
		r := &v.Replicas[i]
		if err == nil {
			r.ID, changed = id, r.Tried && id != r.ID
		}
		if err == nil || wire.StatusOf(err).Code != 0 || wire.Explain(err).State == observer.StateBehind {
			r.LastHeard = time.Now()
		}
		r.Tried, r.Fault = true, err
		return changed
	})
	return id
}

// followList polls with reads from etcd: a watch of the list could be as stale as the replica that serves it.
func (s *Set) followList(ctx context.Context) {
	for {
		listCtx, cancel := context.WithTimeout(ctx, listTimeout)
		listed, err := AskAny(listCtx, s, (*wire.Conn).ListReplicas)
		cancel()
		if ctx.Err() != nil {
			return
		}
		s.update(func(v *View) bool { return s.applyList(v, listed, err) })
		pause := heartbeatEvery
		if err != nil && !wire.IsDenied(err) {
			pause /= 4
		}
		if !feed.Pause(ctx, pause) {
			return
		}
	}
}

// applyList adds the replicas that are new. One that is cut off from etcd leaves the
// list while it still serves stale reads, so a replica is dropped only once it is silent too.
func (s *Set) applyList(v *View, listed []string, err error) (changed bool) {
	for _, name := range listed {
		if !slices.ContainsFunc(v.Replicas, func(r Replica) bool { return r.Name() == name }) {
			v.Replicas = append(v.Replicas, s.start(wire.Address{URL: &url.URL{Scheme: "https", Host: name}, ServerName: wire.ServiceName}))
			changed = true
		}
	}
	v.Replicas = slices.DeleteFunc(v.Replicas, func(r Replica) bool {
		gone := err == nil && !slices.Contains(listed, r.Name()) && r.silent()
		if gone {
			r.stop()
			changed = true
		}
		return gone
	})

	last := v.Listing
	v.Listing = observer.Evidence{State: observer.StateObserved}
	if err != nil {
		v.Listing = wire.Explain(err).Evidence()
	} else if len(v.Replicas) == 0 {
		v.Listing = wire.Behind(cause.EmptySlice).Evidence()
	}
	return changed || v.Listing.State != last.State || len(v.Replicas) == 0 && v.Listing.Message != last.Message
}

func (r Replica) silent() bool {
	return len(r.live()) == 0 && (errors.Is(r.Fault, syscall.ECONNREFUSED) || r.Fault != nil && time.Since(r.LastHeard) > goneAfter)
}
