package harness

import (
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

// Labels pick the series that have them all.
type Labels map[string]string

// Metrics are one scrape.
type Metrics model.Vector

// Metrics scrapes /metrics.
func (s *Service) Metrics(tb testing.TB) Metrics {
	tb.Helper()
	return ParseMetrics(tb, s.mustGet(tb, "/metrics").Body)
}

// ParseMetrics reads a scrape of any server.
func ParseMetrics(tb testing.TB, text string) Metrics {
	tb.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	sandboxtest.Must(tb, err)
	var all Metrics
	for _, family := range families {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		sandboxtest.Must(tb, err)
		all = append(all, samples...)
	}
	return all
}

// Sum adds up the series with that full name and those labels, and says how many there are.
func (m Metrics) Sum(name string, labels Labels) (sum float64, series int) {
	for _, sample := range m {
		matches := string(sample.Metric[model.MetricNameLabel]) == name
		for label, value := range labels {
			matches = matches && string(sample.Metric[model.LabelName(label)]) == value
		}
		if matches {
			sum, series = sum+float64(sample.Value), series+1
		}
	}
	return sum, series
}

// WaitMetric waits until there are such series, and their sum is as wanted.
func (s *Service) WaitMetric(tb testing.TB, name string, labels Labels, want func(sum float64) bool) {
	tb.Helper()
	sandboxtest.Eventually(tb, func() error {
		if sum, series := s.Metrics(tb).Sum(name, labels); series == 0 || !want(sum) {
			return fmt.Errorf("%s%v is %v, over %d series", name, labels, sum, series)
		}
		return nil
	})
}

// WaitWaiting waits until exactly n questions are waiting.
func (s *Service) WaitWaiting(tb testing.TB, n int) {
	tb.Helper()
	s.WaitMetric(tb, "rvobserver_checks_waiting", nil, func(sum float64) bool { return sum == float64(n) })
}
