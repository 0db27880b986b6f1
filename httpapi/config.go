// Package httpapi serves the gate, the status page and the metrics over HTTP,
// behind authentication and limits.
package httpapi

import (
	"cmp"
	"time"

	"go.uber.org/zap"

	"github.com/rvobserver/rvobserver/httpapi/internal/access"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/metrics"
	"github.com/rvobserver/rvobserver/observer"
)

// What applies to the fields of a Config that are zero.
const (
	DefaultListen          = "127.0.0.1:8379"
	DefaultMaxTimeout      = time.Minute
	DefaultMaxWaiting      = 2000 // few enough to be answered on time if all time out together
	DefaultShutdownTimeout = time.Minute
)

// DefaultCluster is the cluster of a question that names none.
const DefaultCluster = "default"

// Config describes a Server. Only State is required.
type Config struct {
	// State returns what is in force now. Every request calls it, so it should only load a pointer.
	State func() *State
	// Ready says why the service is not ready yet, or returns nil. Anybody may read the
	// error's text. Once it has returned nil it is not asked again. Nil means ready at once.
	Ready func() error

	// Listen is host:port. Other than on loopback it needs authentication or Auth.AllowAnonymous.
	Listen string
	Auth   Auth

	// MaxTimeout is the longest timeout that a caller may ask for.
	MaxTimeout time.Duration
	// MaxWaiting is how many questions may wait at once. Each item of a request is one.
	MaxWaiting int
	// ShutdownTimeout is how long waiting questions get once Serve is told to stop.
	ShutdownTimeout time.Duration

	// Metrics counts the questions and serves /metrics. The caller tells it about the clusters.
	Metrics *metrics.Registry
	Logger  *zap.Logger
}

// State is what may change while a Server runs. Replace it; never change one in use.
type State struct {
	Clusters map[string]Cluster
	// Quorum and Timeout apply to questions that give none.
	Quorum  observer.Quorums
	Timeout time.Duration
}

// Cluster is one cluster that can be asked about. The caller keeps its parts running.
type Cluster struct {
	Observer *observer.Observer
	Monitor  Monitor
}

// Monitor knows a cluster's health, as *health.Monitor does.
type Monitor interface {
	Status() health.Status
	// Record is given each failed check. Status must show none of its caller's text.
	Record(observer.Report)
}

// Auth says how the service and its callers prove who they are.
type Auth = access.Config

func (cfg Config) withDefaults() Config {
	cfg.Listen = cmp.Or(cfg.Listen, DefaultListen)
	cfg.MaxTimeout = cmp.Or(cfg.MaxTimeout, DefaultMaxTimeout)
	cfg.MaxWaiting = cmp.Or(cfg.MaxWaiting, DefaultMaxWaiting)
	cfg.ShutdownTimeout = cmp.Or(cfg.ShutdownTimeout, DefaultShutdownTimeout)
	cfg.Logger = cmp.Or(cfg.Logger, zap.NewNop())
	if cfg.Metrics == nil {
		cfg.Metrics = metrics.New("unknown")
	}
	return cfg
}
