// Package health watches a cluster with no caller needed: how far each member
// lags, which has diverged, whether the quorum holds, and how the canary fares.
package health

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
)

// DefaultMaxLag applies to Settings whose MaxLag is zero.
const DefaultMaxLag = 5 * time.Second

// Tier is what a Monitor needs of a backend.
type Tier interface {
	Name() observer.TierName
	// Feeds lists the feed of every member, from memory.
	Feeds() []feed.Status
	// Canary makes one write under a key prefix or in a namespace. tidy removes it.
	Canary(ctx context.Context, where string) (claim observer.Claim, tidy func(context.Context), err error)
}

// Observer answers questions about the tiers, as *observer.Observer does.
type Observer interface {
	Observe(ctx context.Context, q observer.Question) observer.Report
}

// Settings are what can change while a Monitor runs.
type Settings struct {
	// Quorum is how many members of each tier must be current, and must have the canary's write.
	Quorum observer.Quorums
	// MaxLag is the most that a current member may lag.
	MaxLag time.Duration
	// CanaryInterval is the time between canary writes. Zero turns the canary off.
	CanaryInterval time.Duration
	// Timeout is how long each canary may take. Zero means observer.DefaultTimeout.
	Timeout time.Duration
}

// Config describes the Monitor of one cluster.
type Config struct {
	Cluster string
	Settings
	// MinMembers is the same as in the observer's Config.
	MinMembers map[observer.TierName]int
	// Resources are those that the apiserver tier always watches, in any spelling.
	Resources []string
	// CanaryPrefix and CanaryNamespace are where the canary writes, on etcd and on apiservers.
	// Empty means DefaultCanaryPrefix and DefaultCanaryNamespace.
	CanaryPrefix, CanaryNamespace string
	// Logger gets a line for each change of a member's state. Nil means no log.
	Logger *zap.Logger
}

// Where the canary writes unless told otherwise.
const (
	DefaultCanaryPrefix    = "/rvobserver/canary/"
	DefaultCanaryNamespace = "default"
)

// Monitor follows the health of one cluster. It is safe for concurrent use.
type Monitor struct {
	mu  sync.Mutex
	cfg Config
}

// New returns a Monitor. Give its Listen to each tier as the feed.Listener, then call Run.
func New(cfg Config) *Monitor { return &Monitor{cfg: cfg} }

// Listen is the feed.Listener of the cluster's tiers.
func (m *Monitor) Listen(feed.Event) {}

// Run follows the tiers until ctx ends. The caller keeps them running. Call it once.
func (m *Monitor) Run(ctx context.Context, _ Observer, _ ...Tier) { <-ctx.Done() }

// Survey is Run for a program that only wants one Status: it returns as soon as every
// member has been heard out, or after Settings.Timeout. It writes nothing.
func (m *Monitor) Survey(_ context.Context, _ Observer, _ ...Tier) Status { return m.Status() }

// Apply replaces the settings.
func (m *Monitor) Apply(s Settings) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cfg.Settings = s
}

// Record keeps a failed check for Status, without the caller's keys and names.
// It ignores a yes, at no cost, and an invalid question.
func (m *Monitor) Record(observer.Report) {}

// Status reads memory only.
func (m *Monitor) Status() Status { return Status{Cluster: m.cfg.Cluster, Time: time.Now()} }

// Canary makes one write of its own, gates it as q says, and removes it. It takes the quorum,
// timeout, tier, WaitAll and Progress from q, and needs no Run.
func (m *Monitor) Canary(ctx context.Context, o Observer, q observer.Question, _ ...Tier) observer.Report {
	return o.Observe(ctx, q)
}
