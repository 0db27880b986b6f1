// Package health watches a cluster with no caller needed: how far each member
// lags, which has diverged, whether the quorum holds, and how the canary fares.
package health

import (
	"cmp"
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// tick paces the refreshes from the feeds. With their heartbeats, it keeps lag within a second of the truth.
const tick = 200 * time.Millisecond

// Monitor follows the health of one cluster. It is safe for concurrent use.
type Monitor struct {
	cfg      Config
	observer Observer
	// record is the observer's.
	record *findings.Record
	tiers  []tier.Backend
	// etcd and replicas are among the tiers, or nil.
	etcd     tier.EtcdBackend
	replicas tier.APIServerBackend
	// applied has room for one signal: the settings have changed.
	applied chan struct{}
	// refreshed has room for one signal too.
	refreshed chan struct{}
	budget    probeBudget

	// refreshing keeps the refreshes in order. It is taken before mu.
	// Tiers are called without mu, since they may hold a lock of their own in Listen.
	refreshing sync.Mutex

	// mu is taken on every write that a feed shows, so nothing may wait while holding it.
	mu       sync.Mutex
	settings Settings
	groups   map[groupID]*group
	// defaultClaim is what the replicas are measured on, if no resource is configured.
	defaultClaim observer.Claim
	// notes holds those of each probe's last answer.
	notes map[probeID]notes
	// awaited counts each tier's probes that have not yet had a first answer.
	awaited     map[observer.TierName]int
	canary      *CanaryStatus
	scrub       *ScrubStatus
	failures    []FailedCheck
	divergences []pastDivergence
	// lock is nil while that is free. lockRefused says that we may not read it.
	lock        *LockStatus
	lockRefused *cause.Cause
	// unwatched has when each resource that is no longer watched was last compared, for a minute.
	unwatched map[groupID]time.Time
	// surveying and positionsAlone are set by Survey. audience is who reads why a comparison has failed.
	surveying, positionsAlone bool
	audience                  cause.Audience
}

// New returns a Monitor of the observer's tiers.
func New(cfg Config, o Observer, tiers ...tier.Backend) *Monitor {
	cfg.CanaryPrefix = cmp.Or(cfg.CanaryPrefix, DefaultCanaryPrefix)
	cfg.CanaryNamespace = cmp.Or(cfg.CanaryNamespace, DefaultCanaryNamespace)
	cfg.Logger = cmp.Or(cfg.Logger, zap.NewNop())
	m := &Monitor{
		cfg: cfg, observer: o, record: o.Findings(), tiers: tiers, budget: newProbeBudget(), audience: cause.Public,
		applied: make(chan struct{}, 1), refreshed: make(chan struct{}, 1), unwatched: map[groupID]time.Time{},
		groups: map[groupID]*group{}, notes: map[probeID]notes{}, awaited: map[observer.TierName]int{},
	}
	for _, t := range tiers {
		if t.Name() == observer.Etcd {
			m.etcd = t.(tier.EtcdBackend)
		} else {
			m.replicas = t.(tier.APIServerBackend)
		}
		m.awaited[t.Name()] = len(m.spellingsOf(t))
	}
	m.Apply(cfg.Settings)
	return m
}

// Apply replaces the settings.
func (m *Monitor) Apply(s Settings) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.settings = s.withDefaults()
	if s.CanaryInterval <= 0 {
		m.canary = nil
	} else {
		m.canary = cmp.Or(m.canary, &CanaryStatus{EnabledSince: time.Now()})
		m.canary.IntervalSeconds = s.CanaryInterval.Seconds()
	}
	if s.ScrubInterval <= 0 {
		m.scrub = nil
	} else {
		m.scrub = cmp.Or(m.scrub, &ScrubStatus{EnabledSince: time.Now()})
		m.scrub.IntervalSeconds = s.ScrubInterval.Seconds()
	}
	async.Signal(m.applied)
}

func (m *Monitor) currentSettings() Settings {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.settings
}

// Listen must be the Listener of the cluster's tiers.
func (m *Monitor) Listen(e tier.FeedEvent) {
	m.mu.Lock()
	defer m.mu.Unlock()
	g := m.group(groupOf(e.Feed))
	switch who := g.member(e.Feed.Endpoint, e.Feed.Instance); e.Kind {
	case tier.Began:
		g.began(who, e.Version)
	case tier.Showed:
		g.showed(who, event{version: e.Version, digest: e.Digest, sinceEpoch: time.Since(epoch)})
	case tier.Broke:
		g.broke(who, time.Now())
		// A replica ends connections on purpose. etcd does not, and may be back before a dial has failed.
		if (e.Gone || g.tier == observer.Etcd) && who.compared.mayHaveRestarted() {
			if g.tier == observer.Etcd {
				m.suspectRestore(g)
			}
			m.publishCoverage()
		}
	}
}

func (m *Monitor) group(id groupID) *group {
	g := m.groups[id]
	if g == nil {
		g = &group{groupID: id, record: m.record, since: time.Now()}
		m.groups[id] = g
	}
	return g
}

// Run follows the tiers until ctx ends. The caller keeps them running. Call it once.
func (m *Monitor) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, q := range m.probes() {
		running.Go(func() { m.keepProbing(ctx, q) })
	}
	running.Go(func() { m.runCanary(ctx) })
	running.Go(func() { m.keepComparing(ctx) })
	running.Go(func() { m.followRepairs(ctx) })
	running.Go(func() { m.followLock(ctx) })

	log := newChangeLog(m.cfg.Logger, m.cfg.Cluster)
	for async.Pause(ctx, tick) {
		// Feeds break when the service stops, which says nothing about the members.
		if status := m.Status(); ctx.Err() == nil {
			log.note(status)
		}
	}
}
