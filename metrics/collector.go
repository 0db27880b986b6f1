package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rvobserver/rvobserver/health"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
)

// reasons all get a series from the start, so that increase() sees a first restart.
var reasons = [...]feed.Reason{
	feed.ReasonDisconnected, feed.ReasonSilent, feed.ReasonStalled, feed.ReasonCompacted, feed.ReasonDenied, feed.ReasonChanged,
}

// collector turns the Status of each present cluster into series, so that those of
// a removed member, resource or cluster go away by themselves.
type collector struct {
	registry *Registry
	descs    map[string]*prometheus.Desc
}

// Describe says nothing, which lets the set of series change between scrapes.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	// No question about an unknown cluster can be valid.
	out <- c.registry.stray.checks[len(verdicts)-1]
	for name, cluster := range *c.registry.clusters.Load() {
		cluster.gate.collect(out)
		status := cluster.monitor.Status()
		s := series{out: out, descs: c.descs}.with(clusterLabel, name)
		if canary := status.Canary; canary != nil {
			s.gauge("canary_last_success_timestamp_seconds", timestamp(canary.LastSuccess))
			s.gauge("canary_enabled_timestamp_seconds", timestamp(canary.EnabledSince))
			s.gauge("canary_interval_seconds", canary.IntervalSeconds)
		}
		s.gauge("max_lag_seconds", status.MaxLagSeconds)
		for _, tier := range status.Tiers {
			collectTier(s.with("tier", string(tier.Tier)).with("resource", tier.Resource), tier)
		}
	}
}

func collectTier(s series, t health.TierStatus) {
	s.gauge("quorum_healthy", number(t.Healthy))
	s.gauge("quorum_current_voters", float64(t.Current))
	s.gauge("quorum_required_voters", float64(t.Required))
	s.gauge("quorum_voters", float64(t.Total))
	s.counter("divergences_total", t.DivergedRevisions)
	for _, m := range t.Members {
		collectMember(s.with("member", m.Name), m)
	}
}

func collectMember(s series, m health.MemberStatus) {
	s.gauge("member_up", number(m.Up))
	s.gauge("member_current", number(m.State == health.StateCurrent))
	s.gauge("member_diverged", number(m.State == observer.StateDiverged))
	s.gauge("member_voting", number(m.Voting))
	s.gauge("member_lag_seconds", m.LagSeconds)
	s.gauge("member_last_heard_timestamp_seconds", timestamp(m.LastHeard))
	if m.ResourceVersion != 0 {
		s.gauge("member_revision", float64(m.ResourceVersion))
	}
	s.histogram("propagation_seconds", m.Watch.Propagation)
	s.counter("watch_events_total", m.Watch.Events)
	for _, reason := range reasons {
		s.with("reason", string(reason)).counter("watch_restarts_total", m.Watch.Restarts[reason])
	}
}

// timestamp is 0 for "never".
func timestamp(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMilli()) / 1e3
}
