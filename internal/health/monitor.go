// Package health watches a cluster with no caller needed: how far each member
// lags, which has diverged, whether the quorum holds, and how the canary fares.
package health

import (
	"cmp"
	"context"
	"slices"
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
	cfg Config
	// applied has room for one signal: the settings have changed.
	applied chan struct{}
	budget  probeBudget

	// refreshing keeps the refreshes in order, and guards tiers. It is taken before mu.
	// Tiers are called without mu, since they may hold a lock of their own in Listen.
	refreshing sync.Mutex
	tiers      []tier.Backend
	// replicas is that tier, if it is on. It is set before the first probe.
	replicas tier.APIServerBackend

	// mu is taken on every write that a feed shows, so nothing may wait while holding it.
	mu       sync.Mutex
	settings Settings
	groups   map[groupID]*group
	record   findings.Record
	// notes holds those of each probe's last answer.
	notes map[probeID]notes
	// awaited counts each tier's probes that have not yet had a first answer.
	awaited     map[observer.TierName]int
	canary      *CanaryStatus
	scrub       *ScrubStatus
	failures    []FailedCheck
	divergences []Divergence
}

// New returns a Monitor. Give its Listen to each tier as the tier.Listener, then call Run.
func New(cfg Config) *Monitor {
	cfg.CanaryPrefix = cmp.Or(cfg.CanaryPrefix, DefaultCanaryPrefix)
	cfg.CanaryNamespace = cmp.Or(cfg.CanaryNamespace, DefaultCanaryNamespace)
	cfg.Logger = cmp.Or(cfg.Logger, zap.NewNop())
	m := &Monitor{
		cfg: cfg, applied: make(chan struct{}, 1), budget: newProbeBudget(),
		groups: map[groupID]*group{}, notes: map[probeID]notes{}, awaited: map[observer.TierName]int{},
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

// Listen is the tier.Listener of the cluster's tiers.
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
	}
}

func (m *Monitor) group(id groupID) *group {
	g := m.groups[id]
	if g == nil {
		g = &group{groupID: id, record: &m.record}
		m.groups[id] = g
	}
	return g
}

// Succeed takes over the findings of the Monitor that m replaces, and holds o's answers to them from now on.
// Call it before m's tiers run.
func (m *Monitor) Succeed(old *Monitor, o *observer.Observer) {
	m.record.Inherit(&old.record)
	o.Divergences().Follow(&m.record)
}

// Run follows the tiers until ctx ends. The caller keeps them running. Call it once.
// If o is an *observer.Observer, its answers take account of the divergences that the Monitor finds, and the scrub can run.
func (m *Monitor) Run(ctx context.Context, o Observer, tiers ...tier.Backend) {
	if gate, ok := o.(interface{ Divergences() *findings.View }); ok {
		gate.Divergences().Follow(&m.record) // They stand after Run too, for the questions that still wait.
	}
	var running sync.WaitGroup
	defer running.Wait()
	for _, q := range m.attach(tiers) {
		running.Go(func() { m.keepProbing(ctx, o, q) })
	}
	running.Go(func() { m.runCanary(ctx, o, tiers) })
	if d, ok := o.(differ); ok {
		running.Go(func() { m.keepScrubbing(ctx, d) })
	}
	for _, t := range tiers {
		if etcd, ok := t.(tier.EtcdBackend); ok {
			m.record.Rereads(string(t.Name()))
			running.Go(func() { m.followRepairs(ctx, o, etcd) })
		}
	}

	log := newChangeLog(m.cfg.Logger, m.cfg.Cluster)
	for async.Pause(ctx, tick) {
		// Feeds break when the service stops, which says nothing about the members.
		if status := m.Status(); ctx.Err() == nil {
			log.note(status)
		}
	}
}

// Survey is Run for a program that only wants one Status: it returns as soon as every
// member has been heard out, or after Settings.Timeout. It writes nothing.
func (m *Monitor) Survey(ctx context.Context, o Observer, tiers ...tier.Backend) Status {
	timeout := m.currentSettings().Timeout
	deadline := time.Now().Add(timeout)
	var running sync.WaitGroup
	for _, q := range m.attach(tiers) {
		q.Timeout = timeout
		running.Go(func() { m.probeAll(ctx, o, q) })
	}
	running.Wait()
	for {
		status := m.Status()
		if !status.pending() || time.Now().After(deadline) || !async.Pause(ctx, tick/10) {
			status.giveUpOnPending()
			return status
		}
	}
}

// giveUpOnPending words a member that has had its time, and has no other cause, as a check does.
func (s Status) giveUpOnPending() {
	for _, t := range s.Tiers {
		for i := range t.Members {
			if m := &t.Members[i]; m.State == observer.StatePending && m.Message == "" {
				m.State, m.Reason, m.Message = observer.StateUnreachable, string(cause.NoAnswer), cause.SilentAtDeadline.Error()
			}
		}
	}
}

func (s Status) pending() bool {
	return slices.ContainsFunc(s.Tiers, func(t TierStatus) bool {
		return len(t.Members) == 0 || slices.ContainsFunc(t.Members, func(m MemberStatus) bool { return m.State == observer.StatePending })
	})
}

// attach takes the tiers on, and returns the questions to probe them with.
func (m *Monitor) attach(tiers []tier.Backend) (probes []observer.Question) {
	m.refreshing.Lock()
	defer m.refreshing.Unlock()
	m.tiers = slices.Clone(tiers)
	for _, t := range tiers {
		probes = append(probes, m.probesOf(t)...)
		if e, ok := t.(tier.APIServerBackend); ok {
			m.replicas = e
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, q := range probes {
		m.awaited[q.Tier]++
	}
	return probes
}
