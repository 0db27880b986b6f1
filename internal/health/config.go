package health

import (
	"cmp"
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// DefaultMaxLag applies to Settings whose MaxLag is zero.
const DefaultMaxLag = 5 * time.Second

// Observer is what a Monitor needs of an *observer.Observer.
type Observer interface {
	Observe(context.Context, observer.Question) observer.Report
	Diff(context.Context, observer.DiffOptions) observer.DiffReport
	CompareTier(context.Context, observer.TierName, observer.DiffOptions) (tier.Comparison, *cause.Cause)
	Findings() *findings.Record
}

// Settings are what can change while a Monitor runs.
type Settings struct {
	// Quorum is how many members of each tier must be current, and must have the canary's write.
	Quorum observer.Quorums
	// MaxLag is the most that a current member may lag.
	MaxLag time.Duration
	// CanaryInterval is the time between canary writes. Zero turns the canary off.
	CanaryInterval time.Duration
	// ScrubInterval is the time between comparisons of all that the members hold. Zero turns the scrub off.
	ScrubInterval time.Duration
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

func (s Settings) withDefaults() Settings {
	s.MaxLag = cmp.Or(s.MaxLag, DefaultMaxLag)
	s.Timeout = cmp.Or(s.Timeout, observer.DefaultTimeout)
	return s
}
