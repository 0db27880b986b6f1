// Package catalog knows what the names of resources mean to a cluster.
package catalog

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

const (
	// lookRest spaces out a host's looks at discovery, however many unknown names are asked for.
	lookRest    = 500 * time.Millisecond
	lookTimeout = 10 * time.Second
	// A look this much older than the newest no longer counts: its host is dead.
	lookOutdated = 10 * time.Second
)

// look is what one host's discovery showed. It may have entries, though incomplete, beside an error.
type look struct {
	began time.Time
	wire.Discovery
	err error
}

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
	// wanted is when a fresh look was last asked for.
	wanted time.Time
	// looking holds the hosts that have a goroutine.
	looking map[*replicas.Host]*looker

	findAggregated sync.Once
}

type looker struct {
	since time.Time
	// again says that it is to look once more.
	again bool
}

// view is replaced and never changed.
type view struct {
	entries        resource.Catalog
	looks          map[*replicas.Host]look
	configured     []Configured
	replaced, tick chan struct{}
	// aggregated holds the groups that other servers serve, once aggregatedRead is set.
	aggregated     []string
	aggregatedRead bool
}

// New returns an empty catalog, which reads discovery when it is first needed.
func New(cfg Config, set *replicas.Set, group *async.RunGroup) *Catalog {
	c := &Catalog{cfg: cfg, set: set, group: group, looking: map[*replicas.Host]*looker{}}
	c.now = view{replaced: make(chan struct{}), tick: make(chan struct{})}
	for i, spelling := range cfg.Resources {
		c.now.configured = append(c.now.configured, Configured{Spelling: spelling})
		group.Go(func(ctx context.Context) { c.keepResolving(ctx, i) })
	}
	group.Go(c.keepTicking)
	return c
}

func (c *Catalog) view() view {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

// Entries returns what is known to be served, from memory.
func (c *Catalog) Entries() resource.Catalog { return c.view().entries }

// Refresh asks every host for a fresh look, unless that was done within the given time.
func (c *Catalog) Refresh(unlessWithin time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.wanted) < unlessWithin {
		return
	}
	c.wanted = time.Now()
	for _, h := range c.set.Hosts() {
		c.request(h)
	}
}

// request needs c.mu.
func (c *Catalog) request(h *replicas.Host) {
	if c.looking[h] == nil {
		c.looking[h] = &looker{since: time.Now()}
		c.group.Go(func(ctx context.Context) { c.follow(ctx, h) })
	}
	c.looking[h].again = true
}

func (c *Catalog) follow(ctx context.Context, h *replicas.Host) {
	for c.takeRequest(h) {
		l := look{began: time.Now()}
		lookCtx, cancel := context.WithTimeout(ctx, lookTimeout)
		l.Discovery, l.err = replicas.Ask(lookCtx, h, (*wire.Conn).Discover)
		cancel()
		c.record(h, l, c.set.Hosts())
		if !async.Pause(ctx, lookRest) {
			return
		}
	}
}

func (c *Catalog) takeRequest(h *replicas.Host) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	again := c.looking[h].again
	c.looking[h].again = false
	if !again {
		delete(c.looking, h)
	}
	return again
}

func (c *Catalog) record(from *replicas.Host, l look, hosts []*replicas.Host) {
	c.mu.Lock()
	defer c.mu.Unlock()
	looks := map[*replicas.Host]look{}
	maps.Copy(looks, c.now.looks)
	looks[from] = l
	maps.DeleteFunc(looks, func(h *replicas.Host, _ look) bool { return !slices.Contains(hosts, h) })
	c.now.looks = looks
	defer async.Broadcast(&c.now.replaced)
	if len(l.Entries) == 0 {
		return
	}

	var merged resource.Catalog
	servedBy := map[tier.Resource]int{}
	for _, h := range hosts {
		if l.began.Sub(looks[h].began) > lookOutdated {
			continue
		}
		for _, e := range looks[h].Entries {
			servedBy[e.Resource]++
			if servedBy[e.Resource] == 1 {
				merged = append(merged, e)
			}
		}
	}
	// In mid-upgrade, the version to ask about is one that every replica serves.
	slices.SortStableFunc(merged, func(a, b resource.Entry) int { return servedBy[b.Resource] - servedBy[a.Resource] })
	c.now.entries = merged
}
