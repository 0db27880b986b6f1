// Package watches keeps a bounded pool of watches, each of one resource on every replica, and audits their caches.
package watches

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/catalog"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
)

const (
	// refusedFor is how long a watch that no replica has ever granted is kept trying.
	refusedFor = 10 * time.Second
	tidyEvery  = 250 * time.Millisecond
)

// Default is what health is measured on while no resource is configured. Each replica renews its identity Lease
// there every ten seconds, so a stale cache soon shows. The Leases of the nodes are in another namespace.
var Default = wire.Scope{
	Resource:  tier.Resource{Group: "coordination.k8s.io", Version: "v1", Plural: "leases", Namespaced: true},
	Namespace: "kube-system",
}

// Config describes a Pool.
type Config struct {
	Replicas *replicas.Set
	Catalog  *catalog.Catalog
	Group    *async.RunGroup
	// OtherStores name the resources that are kept in another etcd.
	OtherStores []string
	// Unlimited lifts Max, for a program that serves no callers.
	Unlimited bool
	Listener  tier.Listener
	History   *feed.HistoryBudget
}

// Pool is the watches of one cluster.
type Pool struct {
	cfg Config

	mu sync.Mutex
	// view is the membership that the watches were last fitted to.
	view       *replicas.View
	schedules  map[*replicas.Host]*schedule
	configured []catalog.Configured
	// keepsDefault says that Default is watched for good.
	keepsDefault bool
	watches      map[wire.Scope]*Watch
	// queue holds the scopes that wait for a place among the watches.
	queue map[wire.Scope]ticket
	// displaced holds when a scope last lost its watch while a question waited.
	displaced map[wire.Scope]time.Time
	// admitted counts the scopes that have left the queue for a watch.
	admitted int
	// confined holds the resources that we may not read in all namespaces at once.
	confined map[tier.Resource]bool
	// tidied is closed when a question that waits for a watch should ask again.
	tidied chan struct{}
	// changed ends the rosters that use several watches.
	changed chan struct{}
}

// New returns a pool, which starts to watch once the group runs.
func New(cfg Config) *Pool {
	p := &Pool{
		cfg: cfg, view: &replicas.View{}, tidied: make(chan struct{}), changed: make(chan struct{}),
		watches: map[wire.Scope]*Watch{}, queue: map[wire.Scope]ticket{},
		displaced: map[wire.Scope]time.Time{}, confined: map[tier.Resource]bool{},
	}
	cfg.Group.Go(p.run)
	return p
}

// KeepDefault starts to watch Default, for good. Unlike a configured resource, it stands in for no question's.
func (p *Pool) KeepDefault() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keepsDefault = true
	if p.watches[Default] == nil {
		p.makeRoom(true)
		p.start(Default)
	}
}

// Snapshot is the pool at one moment.
type Snapshot struct {
	View       *replicas.View
	Configured []catalog.Configured
	// Watches is as in a Selection, by label.
	Watches [][]*ReplicaWatch
}

// Snapshot has the configured watches. With all, it also has the others that we have the rights for.
func (p *Pool) Snapshot(all bool) Snapshot {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fit()
	s := Snapshot{View: p.view, Configured: slices.Clone(p.configured)}
	byLabel := func(a, b *Watch) int { return strings.Compare(a.Label, b.Label) }
	for _, w := range slices.SortedFunc(maps.Values(p.watches), byLabel) {
		configured := p.isConfigured(w) && (p.isNamed(w) || !w.forbidden())
		if configured || all && w.granted.Load() && !w.forbidden() {
			s.Watches = append(s.Watches, w.all())
		}
	}
	return s
}

// Len counts all that is watched.
func (p *Pool) Len() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.watches)
}

// run follows the membership, and tidies.
func (p *Pool) run(ctx context.Context) {
	for ctx.Err() == nil {
		p.mu.Lock()
		p.fit()
		p.dropUnusable()
		p.moveQueue()
		async.Broadcast(&p.tidied)
		changed, learnt := p.view.Changed, p.cfg.Catalog.Replaced()
		p.mu.Unlock()
		select {
		case <-changed:
		case <-learnt:
		case <-time.After(tidyEvery):
		case <-ctx.Done():
		}
	}
}

// fit brings the watches into line with the membership and the configured resources.
// The caller holds p.mu, as for all below.
func (p *Pool) fit() {
	defer p.followConfigured()
	last := p.view
	p.view = p.cfg.Replicas.View()
	if p.view.Changed == last.Changed {
		return
	}
	schedules := map[*replicas.Host]*schedule{}
	for _, r := range p.view.Replicas {
		if schedules[r.Host] = p.schedules[r.Host]; schedules[r.Host] == nil {
			schedules[r.Host] = startSchedule(&p.cfg)
		}
	}
	for host, s := range p.schedules {
		if schedules[host] == nil {
			s.stop()
		}
	}
	p.schedules = schedules
	for _, w := range p.watches {
		p.setReplicas(w, p.view.Replicas)
	}
	p.restartQuestions()
}

func (p *Pool) restartQuestions() {
	async.Broadcast(&p.tidied)
	async.Broadcast(&p.changed)
	for _, w := range p.watches {
		async.Broadcast(&w.changed)
	}
}

// setReplicas starts and stops the feeds of w so that it has one for each of those replicas.
func (p *Pool) setReplicas(w *Watch, wanted []replicas.Replica) {
	var next []*ReplicaWatch
	for _, r := range wanted {
		if i := slices.IndexFunc(w.all(), func(rw *ReplicaWatch) bool { return rw.host == r.Host }); i >= 0 {
			next = append(next, w.all()[i])
		} else {
			next = append(next, startReplicaWatch(&p.cfg, w, r.Host, p.schedules[r.Host]))
		}
	}
	for _, rw := range w.all() {
		if !slices.Contains(next, rw) {
			rw.stop()
		}
	}
	w.replicas.Store(&next)
}

func (p *Pool) start(s wire.Scope) {
	w := &Watch{Scope: s, Label: p.cfg.Catalog.Label(s.Resource), changed: make(chan struct{})}
	w.lastUsed, w.turnEnds = time.Now(), time.Now().Add(longestTurn)
	for _, other := range p.watches {
		if other.Label == w.Label && other.Resource != s.Resource {
			w.Label = s.Plural + "." + s.Version + "." + s.Group
		}
	}
	w.replicas.Store(new([]*ReplicaWatch))
	p.setReplicas(w, p.view.Replicas)
	p.watches[s] = w
}

func (p *Pool) drop(w *Watch) {
	delete(p.watches, w.Scope)
	async.Broadcast(&w.changed)
	if w.inSeveral {
		async.Broadcast(&p.changed)
	}
	p.setReplicas(w, nil)
}

// dropUnusable drops the watches that a question started and that cannot work,
// such as that of a deleted custom resource. They would look like a sick cluster for ever.
func (p *Pool) dropUnusable() {
	served := p.cfg.Catalog.Entries()
	for _, w := range p.watches {
		if p.isConfigured(w) || w.hasSession() || w.Waiting.Load() > 0 {
			continue
		}
		isIts := func(e resource.Entry) bool { return e.Resource == w.Resource }
		gone := len(served) > 0 && !slices.ContainsFunc(served, isIts)
		if gone || (!w.granted.Load() || w.forbidden()) && time.Since(w.lastUsed) > refusedFor {
			p.drop(w)
		}
	}
}

func (p *Pool) isDefault(w *Watch) bool { return p.keepsDefault && w.Scope == Default }

func (p *Pool) isConfigured(w *Watch) bool {
	return p.isDefault(w) || w.Namespace == "" && slices.ContainsFunc(p.configured, func(r catalog.Configured) bool {
		return slices.Contains(r.Resources, w.Resource)
	})
}

// isNamed is isConfigured without what only resource.Every stands for.
func (p *Pool) isNamed(w *Watch) bool {
	return p.isDefault(w) || slices.ContainsFunc(p.configured, func(r catalog.Configured) bool {
		return !catalog.IsEvery(r.Spelling) && slices.Contains(r.Resources, w.Resource)
	})
}

// followConfigured starts to watch what the configured resources have come to mean.
func (p *Pool) followConfigured() {
	last := p.configured
	p.configured = p.cfg.Catalog.Configured()
	if slices.EqualFunc(last, p.configured, func(a, b catalog.Configured) bool { return a.Equal(b.Expansion) }) {
		return
	}
	for _, c := range p.configured {
		for _, resolved := range c.Resources {
			if wide := (wire.Scope{Resource: resolved}); p.watches[wide] == nil {
				p.makeRoom(true)
				p.start(wide)
			}
		}
	}
	p.restartQuestions()
}
