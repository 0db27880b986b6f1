// Package catalog knows what the names of resources mean to a cluster.
package catalog

import (
	"context"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
)

// tickEvery is how often a question that waits for the catalog asks again, even if nothing was learnt.
const tickEvery = 250 * time.Millisecond

// Config describes a Catalog.
type Config struct {
	// Resources stand in when a question names none.
	Resources []string
	// OtherStores name the resources that are kept in another etcd.
	OtherStores []string
	// Limit, unless it is zero, is the most resources that one spelling may stand for, and rules out resource.Every.
	Limit int
}

// Catalog is what the hosts serve, taken together: a stale one lacks the newest resources.
type Catalog struct {
	cfg   Config
	set   *replicas.Set
	group *async.RunGroup

	mu  sync.Mutex
	now view
	// refreshed is when all hosts were last asked for their discovery.
	refreshed time.Time
	// readers holds the hosts whose discovery a goroutine is reading.
	readers map[*replicas.Host]*reader

	findAggregated sync.Once
}

// view is replaced and never changed.
type view struct {
	entries        resource.Catalog
	discoveries    map[*replicas.Host]discovery
	configured     []Configured
	replaced, tick chan struct{}
	// aggregated holds the groups that other servers serve, once aggregatedRead is set.
	aggregated     []string
	aggregatedRead bool
}

// New returns an empty catalog, which reads discovery when it is first needed.
func New(cfg Config, set *replicas.Set, group *async.RunGroup) *Catalog {
	cat := &Catalog{cfg: cfg, set: set, group: group, readers: map[*replicas.Host]*reader{}}
	cat.now = view{replaced: make(chan struct{}), tick: make(chan struct{})}
	for i, spelling := range cfg.Resources {
		cat.now.configured = append(cat.now.configured, Configured{Spelling: spelling})
		group.Go(func(ctx context.Context) { cat.keepResolving(ctx, i) })
	}
	group.Go(cat.keepTicking)
	return cat
}

func (cat *Catalog) view() view {
	cat.mu.Lock()
	defer cat.mu.Unlock()
	return cat.now
}

// update changes the view, and wakes those who wait for more to be known.
func (cat *Catalog) update(change func(*view)) {
	cat.mu.Lock()
	defer cat.mu.Unlock()
	change(&cat.now)
	async.Broadcast(&cat.now.replaced)
}

// Entries returns what is known to be served, from memory.
func (cat *Catalog) Entries() resource.Catalog { return cat.view().entries }

// Replaced returns a channel that is closed when the catalog has learnt more.
func (cat *Catalog) Replaced() <-chan struct{} { return cat.view().replaced }

// Tick returns a channel that is closed when more is known of the resources or the replicas, or else within tickEvery.
func (cat *Catalog) Tick() <-chan struct{} { return cat.view().tick }

func (cat *Catalog) keepTicking(ctx context.Context) {
	for ctx.Err() == nil {
		members := cat.set.View()
		cat.mu.Lock()
		async.Broadcast(&cat.now.tick)
		learnt := cat.now.replaced
		cat.mu.Unlock()
		select {
		case <-members.Changed:
		case <-learnt:
		case <-time.After(tickEvery):
		case <-ctx.Done():
		}
	}
}
