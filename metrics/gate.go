package metrics

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/rvobserver/rvobserver/observer"
)

// verdicts has the commonest first, and last the one that anything unknown counts as.
var verdicts = [...]observer.Verdict{
	observer.VerdictObserved, observer.VerdictTimeout, observer.VerdictMismatch, observer.VerdictExpired,
	observer.VerdictUnavailable, observer.VerdictDiverged, observer.VerdictInvalid,
}

// Gate counts the questions about one cluster. Its labels are resolved once, so
// that a question takes no lock and allocates nothing.
type Gate struct {
	checks   [len(verdicts)]prometheus.Counter
	duration prometheus.Histogram
	waiting  prometheus.Gauge
}

func newGate(cluster string) *Gate {
	labels := prometheus.Labels{clusterLabel: labelValue(cluster)}
	g := &Gate{
		duration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: prefix + "check_duration_seconds", Help: "Time from a valid question to its answer.", ConstLabels: labels,
			Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
		}),
		waiting: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: prefix + "checks_waiting", Help: "Questions that wait for their answer.", ConstLabels: labels,
		}),
	}
	checks := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: prefix + "checks_total", Help: "Questions answered, by verdict.", ConstLabels: labels,
	}, []string{"verdict"})
	for i, verdict := range verdicts {
		g.checks[i] = checks.WithLabelValues(string(verdict))
	}
	return g
}

// Enter counts a question as waiting, until Leave.
func (g *Gate) Enter() { g.waiting.Inc() }

// Leave undoes Enter, whether the question was answered or its caller hung up.
func (g *Gate) Leave() { g.waiting.Dec() }

// Answered counts one answer. An invalid question never reached the members, so it is not timed.
func (g *Gate) Answered(verdict observer.Verdict, elapsed time.Duration) {
	i := slices.Index(verdicts[:len(verdicts)-1], verdict)
	if i < 0 {
		g.checks[len(verdicts)-1].Inc()
		return
	}
	g.checks[i].Inc()
	g.duration.Observe(elapsed.Seconds())
}

func (g *Gate) collect(out chan<- prometheus.Metric) {
	for _, counter := range g.checks {
		out <- counter
	}
	out <- g.duration
	out <- g.waiting
}

// Idle reports whether no question is between Enter and Leave.
func (g *Gate) Idle() bool {
	var waiting dto.Metric
	return g.waiting.Write(&waiting) == nil && waiting.GetGauge().GetValue() == 0
}
