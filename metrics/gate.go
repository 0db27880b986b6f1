package metrics

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rvobserver/rvobserver/observer"
)

// verdicts all get a series from the start, so that increase() sees a first failure.
var verdicts = []observer.Verdict{
	observer.VerdictObserved, observer.VerdictTimeout, observer.VerdictMismatch, observer.VerdictExpired,
	observer.VerdictUnavailable, observer.VerdictDiverged, observer.VerdictInvalid,
}

// Gate counts the questions about one cluster.
type Gate struct {
	checks       *prometheus.CounterVec
	duration     prometheus.Histogram
	waiting      atomic.Int64
	waitingGauge prometheus.GaugeFunc
}

func newGate(cluster string) *Gate {
	g, labels := new(Gate), prometheus.Labels{clusterLabel: labelValue(cluster)}
	g.checks = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: prefix + "checks_total", Help: "Questions answered, by verdict. Those about an unknown cluster have an empty cluster_name.", ConstLabels: labels,
	}, []string{"verdict"})
	for _, verdict := range verdicts {
		g.checks.WithLabelValues(string(verdict))
	}
	g.duration = prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: prefix + "check_duration_seconds", Help: "Time from a valid question to its answer.", ConstLabels: labels,
		Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
	})
	g.waitingGauge = prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: prefix + "checks_waiting", Help: "Questions that wait for their answer.", ConstLabels: labels,
	}, func() float64 { return float64(g.waiting.Load()) })
	return g
}

// Enter counts a question as waiting, until Leave.
func (g *Gate) Enter() { g.waiting.Add(1) }

// Leave undoes Enter, whether the question was answered or its caller hung up.
func (g *Gate) Leave() { g.waiting.Add(-1) }

// Idle reports whether no question is between Enter and Leave.
func (g *Gate) Idle() bool { return g.waiting.Load() == 0 }

// Answered counts one answer. An invalid question never reached the members, so it is not timed.
func (g *Gate) Answered(verdict observer.Verdict, elapsed time.Duration) {
	g.checks.WithLabelValues(string(verdict)).Inc()
	if verdict != observer.VerdictInvalid {
		g.duration.Observe(elapsed.Seconds())
	}
}

func (g *Gate) collect(out chan<- prometheus.Metric) {
	g.checks.Collect(out)
	out <- g.duration
	out <- g.waitingGauge
}
