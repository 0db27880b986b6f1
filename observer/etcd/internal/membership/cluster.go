// Package membership knows who the members of an etcd cluster are, and keeps a session with each.
package membership

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
)

const (
	// listEvery is how often each member is asked for the membership, and confirmEvery
	// how often it must show by a linearizable read that its list is current.
	listEvery, confirmEvery = 250 * time.Millisecond, time.Second
	// startGrace is how long the first roster waits for a slow endpoint or a confirmed list.
	startGrace = 500 * time.Millisecond
)

// Cluster is one etcd cluster: a link to each endpoint, and the roster that they add up to.
type Cluster struct {
	cfg Config
	// secure is set if any given endpoint uses TLS.
	secure bool
	roster atomic.Pointer[Roster]

	mu      sync.Mutex
	ctx     context.Context // set while Run is
	running sync.WaitGroup
	given   []*givenEndpoint
	// links holds the given endpoints in order, then the discovered ones.
	links []*link
	// id is that of the cluster that is being counted, and zero until one has answered.
	id         uint64
	membership []*pb.Member
	// heard is how many given endpoints had answered when id was chosen.
	heard int
	// grace starts with the first voter's answer; settled is set once a roster is known.
	grace              *time.Timer
	graceOver, settled bool
}

// Config describes one cluster.
type Config struct {
	// Store is empty for the main cluster.
	Store     string
	Endpoints []string
	// Fixed counts only Endpoints.
	Fixed    bool
	Dialer   *wire.Dialer
	Listener tier.Listener
	History  *feed.HistoryBudget
}

// link is the feed of one endpoint. The fields after feed are guarded by cluster.mu.
type link struct {
	cluster  *Cluster
	endpoint wire.Endpoint
	feed     *feed.Feed[*Source]

	given bool
	stop  context.CancelFunc
	// last is who answered last, and live whether that session still stands.
	last          wire.Identity
	live, learner bool
	// hiddenLearner is set while that member says that it is a learner, which its own list does not.
	hiddenLearner bool
	// lookalike is set while an earlier given endpoint shows the same ids.
	lookalike *lookalike
	// tried is set once the endpoint has failed, or has said what it can about the membership.
	tried bool
	// listForbidden is set if we may not list the members there.
	listForbidden bool
	list          []*pb.Member
	// confirmed is when the list was last known to be current.
	confirmed time.Time
}

// New checks the endpoints. Nothing is dialled until Run.
func New(cfg Config) (*Cluster, error) {
	cl := &Cluster{cfg: cfg}
	for _, text := range cfg.Endpoints {
		e, err := wire.ParseEndpoint(text, cfg.Dialer.TLS != nil)
		if err != nil {
			return nil, err
		}
		cl.secure = cl.secure || e.Secure()
		resolving := e.HasName() && cfg.Dialer.Network == nil
		cl.given = append(cl.given, &givenEndpoint{Endpoint: e, standsFor: []wire.Endpoint{e}, resolving: resolving})
	}
	cl.markGiven()
	if len(cl.links) == 0 {
		return nil, errors.New("no etcd endpoint is given")
	}
	cl.rebuild()
	return cl, nil
}

// linkTo returns the link of an endpoint, made if need be. The caller holds cl.mu.
func (cl *Cluster) linkTo(e wire.Endpoint) *link {
	if i := slices.IndexFunc(cl.links, func(l *link) bool { return l.endpoint.Same(e) }); i >= 0 {
		return cl.links[i]
	}
	l := &link{cluster: cl, endpoint: e}
	l.feed = feed.New(feed.Config[*Source]{
		ID:   tier.FeedID{Tier: tier.Etcd, Store: cl.cfg.Store, Endpoint: e.String()},
		Dial: l.dial, Run: l.followMembers, Budget: cl.cfg.History,
		Listener: func(event tier.FeedEvent) {
			if event.Kind == tier.Broke {
				cl.update(func() { l.live, l.hiddenLearner, l.tried = false, false, true })
			}
			if cl.cfg.Listener != nil {
				cl.cfg.Listener(event)
			}
		},
	})
	cl.links = append(cl.links, l)
	return l
}

// Roster returns the members as they are now.
func (cl *Cluster) Roster() *Roster { return cl.roster.Load() }

// Run keeps the links until ctx ends, and returns once they are closed.
func (cl *Cluster) Run(ctx context.Context) {
	cl.update(func() { cl.ctx = ctx })
	for _, g := range cl.given {
		if g.resolving {
			cl.running.Go(func() { cl.followName(ctx, g) })
		}
	}
	<-ctx.Done()
	cl.update(func() {
		cl.ctx = nil
		if cl.grace != nil {
			cl.grace.Stop()
		}
	})
	cl.running.Wait()
}

// update applies a change, and brings the roster and the running links into line with it.
func (cl *Cluster) update(change func()) {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	change()
	if cl.ctx == nil || cl.ctx.Err() != nil {
		return
	}
	cl.pairLookalikes()
	now := cl.rebuild()
	cl.links = slices.DeleteFunc(cl.links, func(l *link) bool {
		usesIt := func(m *Member) bool { return slices.Contains(m.dialled, l) }
		needed := l.given || slices.ContainsFunc(now.Listed, usesIt)
		if !needed && l.stop != nil {
			l.stop()
		} else if needed && l.stop == nil {
			var ctx context.Context
			ctx, l.stop = context.WithCancel(cl.ctx)
			cl.running.Go(func() { l.feed.Run(ctx) })
		}
		return !needed
	})
}
