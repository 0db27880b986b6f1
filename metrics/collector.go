package metrics

import (
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/observer"
)

// reasons all get a series from the start, so that increase() sees a first restart.
var reasons = [...]tier.BreakReason{
	tier.BreakDisconnected, tier.BreakSilent, tier.BreakStalled, tier.BreakCompacted, tier.BreakDenied, tier.BreakChanged,
}

// collector describes nothing, which makes it unchecked and lets the set of series change between scrapes.
type collector struct{ prometheus.CollectorFunc }

func (collector) Describe(chan<- *prometheus.Desc) {}

var knownAlarms = []string{"CORRUPT", "NOSPACE"}

// collect turns the Status of each present cluster into series, so that those of
// a removed member, resource or cluster go away by themselves.
func (r *Registry) collect(out chan<- prometheus.Metric) {
	// Questions about an unknown cluster are always invalid, so only that counter is sent.
	out <- r.unknown.checks.WithLabelValues(string(observer.VerdictInvalid))
	r.mu.RLock()
	clusters := maps.Clone(r.clusters)
	r.mu.RUnlock()
	for name, cluster := range clusters {
		cluster.gate.collect(out)
		status := cluster.monitor.Status()
		s := series{out, prometheus.Labels{clusterLabel: labelValue(name)}}
		if canary := status.Canary; canary != nil {
			s.gauge("canary_last_success_timestamp_seconds", timestamp(canary.LastSuccess))
			s.gauge("canary_enabled_timestamp_seconds", timestamp(canary.EnabledSince))
			s.gauge("canary_interval_seconds", canary.IntervalSeconds)
		}
		if scrub := status.Scrub; scrub != nil {
			s.gauge("scrub_last_success_timestamp_seconds", timestamp(scrub.LastSuccess))
			s.gauge("scrub_differences", float64(scrub.Differences))
			s.gauge("scrub_enabled_timestamp_seconds", timestamp(scrub.EnabledSince))
			s.gauge("scrub_interval_seconds", scrub.IntervalSeconds)
		}
		if status.Lock != nil {
			s.gauge("lock_held_seconds", max(status.Time.Sub(status.Lock.Since).Seconds(), 0))
		}
		s.gauge("max_lag_seconds", status.MaxLagSeconds)
		for _, tier := range status.Tiers {
			collectTier(s.with("tier", string(tier.Tier)).with("resource", tier.Resource), tier)
		}
	}
}

func collectTier(s series, t health.TierStatus) {
	s.gauge("quorum_healthy", boolValue(t.Healthy))
	s.gauge("quorum_current_voters", float64(t.Current))
	s.gauge("quorum_required_voters", float64(t.Required))
	s.gauge("quorum_voters", float64(t.Total))
	s.counter("divergences_total", t.DivergedRevisions)
	// With no member answering, a 0 would be a guess.
	if t.Tier == observer.Etcd && t.Current+len(t.Alarms) > 0 {
		for _, alarm := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(knownAlarms, t.Alarms)))) {
			s.with("alarm", alarm).gauge("etcd_alarm", boolValue(slices.Contains(t.Alarms, alarm)))
		}
	}
	for _, m := range t.Members {
		collectMember(s.with("member", m.Name), m)
	}
}

func collectMember(s series, m health.MemberStatus) {
	s.gauge("member_up", boolValue(m.Up))
	s.gauge("member_current", boolValue(m.State == health.StateCurrent))
	s.gauge("member_diverged", boolValue(m.State == observer.StateDiverged))
	s.gauge("member_voting", boolValue(m.Voting))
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

// series sends values under one set of labels. Each value gets a Desc of its own, since a shared
// one could not leave a label out, as resource is on etcd.
type series struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

// with adds a label, unless its value is empty.
func (s series) with(name, value string) series {
	if value != "" {
		s.labels = maps.Clone(s.labels)
		s.labels[name] = labelValue(value)
	}
	return s
}

func (s series) desc(name string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+name, help[name], nil, s.labels)
}

func (s series) gauge(name string, value float64) {
	s.out <- prometheus.MustNewConstMetric(s.desc(name), prometheus.GaugeValue, value)
}

func (s series) counter(name string, value uint64) {
	s.out <- prometheus.MustNewConstMetric(s.desc(name), prometheus.CounterValue, float64(value))
}

func (s series) histogram(name string, h health.Histogram) {
	s.out <- prometheus.MustNewConstHistogram(s.desc(name), h.Count, h.SumSeconds, h.Buckets())
}

var help = map[string]string{
	"member_up":                             "1 while the member is connected and answers.",
	"member_current":                        "1 while the member is up, has not diverged, and is within the allowed lag.",
	"member_diverged":                       "1 while the member is known to contradict its peers or its store.",
	"member_voting":                         "1 if the member counts towards the quorum, and 0 for a learner or duplicate.",
	"member_revision":                       "The version that a local read on the member would see; absent while it is not connected.",
	"member_lag_seconds":                    "Age of the oldest write that the member is not known to have; 0 when level.",
	"member_last_heard_timestamp_seconds":   "When the member last answered; 0 if it never has.",
	"propagation_seconds":                   "Time from the first member to show a write until this one does.",
	"watch_events_total":                    "Changes that the member's watch has shown.",
	"watch_restarts_total":                  "Times that the member's watch broke, by reason: disconnected, silent, stalled, compacted, denied or changed.",
	"quorum_healthy":                        "1 while the tier's default quorum of voters is current. Under the quorum all, any restart makes it 0.",
	"quorum_current_voters":                 "Voters that are current.",
	"quorum_required_voters":                "Voters that the default quorum requires.",
	"quorum_voters":                         "Voters in the membership, whether they answer or not.",
	"divergences_total":                     "Revisions at which members contradicted each other. What a comparison finds counts once.",
	"etcd_alarm":                            "1 while etcd has raised the alarm, NOSPACE or CORRUPT; absent while no member can tell.",
	"lock_held_seconds":                     "For how long the lock for stopping a host has been held; absent while it is free.",
	"max_lag_seconds":                       "The most that a current member may lag.",
	"canary_last_success_timestamp_seconds": "When the canary last passed; 0 if it never has.",
	"canary_enabled_timestamp_seconds":      "When the canary was turned on.",
	"canary_interval_seconds":               "Time between canary writes.",
	"scrub_last_success_timestamp_seconds":  "When a scrub last got through all members, whatever it found; 0 if none has.",
	"scrub_differences":                     "Keys and objects that the last scrub found to differ, if only in their revisions.",
	"scrub_enabled_timestamp_seconds":       "When the scrub was turned on.",
	"scrub_interval_seconds":                "Time between scrubs.",
}
