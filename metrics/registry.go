// Package metrics offers the gate's and the clusters' metrics to Prometheus.
package metrics

import (
	"cmp"
	"net/http"
	"runtime"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rvobserver/rvobserver/internal/health"
)

const (
	prefix       = "rvobserver_"
	clusterLabel = "cluster_name"
)

// Monitor gives a cluster's health from memory, as *health.Monitor does.
type Monitor interface {
	Status() health.Status
}

// Registry holds the metrics of one service. It is safe for concurrent use.
type Registry struct {
	handler  http.Handler
	reloaded prometheus.Gauge
	// unknown counts the questions that name no known cluster.
	unknown *Gate

	mu       sync.RWMutex
	clusters map[string]cluster
}

type cluster struct {
	monitor Monitor
	gate    *Gate
}

// New returns a Registry with no clusters. version goes into build_info.
func New(version string) *Registry {
	r := &Registry{unknown: newGate(""), clusters: map[string]cluster{}}
	r.reloaded = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: prefix + "config_last_reload_successful",
		Help: "1 if the last change of the settings was valid, and 0 while the last good ones stay in use.",
	})
	r.reloaded.Set(1)
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name:        prefix + "build_info",
		Help:        "Always 1, labelled with the versions of rvobserver and Go.",
		ConstLabels: prometheus.Labels{"version": labelValue(version), "goversion": runtime.Version()},
	})
	build.Set(1)

	registry := prometheus.NewRegistry()
	registry.MustRegister(build, r.reloaded, collector{r.collect},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// One bad series must not take the others, and their alerts, with it.
	r.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	return r
}

// Handler serves GET /metrics, from memory only.
func (r *Registry) Handler() http.Handler { return r.handler }

// SetCluster adds a cluster, or gives it another Monitor and keeps its Gate.
func (r *Registry) SetCluster(name string, m Monitor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clusters[name] = cluster{m, cmp.Or(r.clusters[name].gate, newGate(name))}
}

// RemoveCluster drops every series of a cluster.
func (r *Registry) RemoveCluster(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.clusters, name)
}

// Gate returns the instruments of a cluster. All unknown names share one Gate, so name may be a caller's text.
func (r *Registry) Gate(name string) *Gate {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return cmp.Or(r.clusters[name].gate, r.unknown)
}

// SetReloadSuccessful records whether the last change of the settings was valid. It starts as true.
func (r *Registry) SetReloadSuccessful(ok bool) { r.reloaded.Set(boolValue(ok)) }

func labelValue(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

func boolValue(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
