package health

import (
	"time"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// StateCurrent is the state of a member that answers, has not diverged, and is within
// the allowed lag. A Status gives any other member one of the observer's states:
// behind, unreachable, denied, diverged, duplicate, unready while etcd has an alarm, or pending until it has been tried.
const StateCurrent = tier.StateCurrent

// Status is the health of one cluster, and the body of GET /v1/status.
// It holds no key, value or text of a caller.
type Status struct {
	Cluster string    `json:"cluster"`
	Time    time.Time `json:"time"`
	// Healthy means that every tier is, that no member has diverged, and that nothing is Uncompared.
	Healthy       bool    `json:"healthy"`
	MaxLagSeconds float64 `json:"maxLagSeconds"`
	// LagStepSeconds is the time that each point of MemberStatus.RecentLagSeconds covers.
	LagStepSeconds float64      `json:"lagStepSeconds"`
	Tiers          []TierStatus `json:"tiers"`
	// Uncompared says why the data of members that a quorum needs has not been compared. It raises no alert.
	Uncompared []string `json:"uncompared,omitempty"`
	// Narrowed says what the status leaves out. Warnings do not bear on Healthy.
	Narrowed []string `json:"narrowed,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Lock is nil while that is free. It does not bear on Healthy.
	Lock *LockStatus `json:"lock,omitempty"`
	// Canary is nil while the canary is off.
	Canary *CanaryStatus `json:"canary,omitempty"`
	// Scrub is nil while the scrub is off.
	Scrub *ScrubStatus `json:"scrub,omitempty"`
	// FailedChecks and Divergences hold the most recent ones, newest first.
	FailedChecks []FailedCheck `json:"failedChecks"`
	Divergences  []Divergence  `json:"divergences"`
}

// TierStatus is a set of members whose versions compare: an etcd cluster, or the
// replicas' caches of one resource.
type TierStatus struct {
	Tier observer.TierName `json:"tier"`
	// Resource names the cache, or the resources of an etcd other than the main one.
	Resource string `json:"resource,omitempty"`
	// Healthy means that Current has reached Required, and that there are no Alarms.
	Healthy bool `json:"healthy"`
	// Alarms names those that etcd has raised, such as NOSPACE.
	Alarms []string `json:"alarms,omitempty"`
	// Current counts the voters in StateCurrent, out of Total. Required is the default quorum.
	Current  int `json:"current"`
	Required int `json:"required"`
	Total    int `json:"total"`
	// Spare is how many more etcd members may fail before its majority is lost. It is nil for the replicas.
	Spare *int `json:"spare,omitempty"`
	// DivergedRevisions counts the revisions at which members contradicted each other.
	DivergedRevisions uint64         `json:"divergedRevisions"`
	Members           []MemberStatus `json:"members"`
}

// MemberStatus is where one member stands. Its Name is unique within the TierStatus.
type MemberStatus struct {
	observer.Identity
	State observer.State `json:"state"`
	// Reason is a stable word for why the member is not current. Message is for people.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Up means that the member is connected and has answered lately.
	Up bool `json:"up"`
	// ResourceVersion is the member's position, or zero while it is not connected.
	ResourceVersion versioner.Version `json:"resourceVersion,omitempty"`
	// LagSeconds is the age of the oldest write that the member is not known to have.
	LagSeconds float64 `json:"lagSeconds"`
	// RecentLagSeconds holds the highest lag of each recent step, oldest first.
	RecentLagSeconds []float64 `json:"recentLagSeconds"`
	LastHeard        time.Time `json:"lastHeard,omitzero"`

	// Watch is for the metrics, and no part of the JSON.
	Watch WatchStats `json:"-"`
}

// WatchStats are the running totals of one member's feed.
type WatchStats struct {
	Events      uint64
	Restarts    map[tier.BreakReason]uint64
	Propagation Histogram
}

// CanaryStatus is how the canary has fared since it was turned on.
type CanaryStatus struct {
	IntervalSeconds float64   `json:"intervalSeconds"`
	EnabledSince    time.Time `json:"enabledSince"`
	LastSuccess     time.Time `json:"lastSuccess,omitzero"`
	// LastRun, OK, Verdict and Message are of the last run, and empty before the first has ended.
	LastRun time.Time        `json:"lastRun,omitzero"`
	OK      bool             `json:"ok"`
	Verdict observer.Verdict `json:"verdict,omitempty"`
	Message string           `json:"message,omitempty"`
}

// ScrubStatus is how the scrub has fared since it was turned on. It has counts, and no keys.
type ScrubStatus struct {
	IntervalSeconds float64   `json:"intervalSeconds"`
	EnabledSince    time.Time `json:"enabledSince"`
	// LastSuccess is when a scrub last got through all members, whether or not they differed.
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	Running     bool      `json:"running"`
	// Postponed, if not empty, says why a scrub that is due has not begun.
	Postponed string `json:"postponed,omitempty"`
	// LastRun and the rest are of the last run, and empty before the first has ended.
	LastRun        time.Time        `json:"lastRun,omitzero"`
	ElapsedSeconds float64          `json:"elapsedSeconds,omitempty"`
	Verdict        observer.Verdict `json:"verdict,omitempty"`
	Message        string           `json:"message,omitempty"`
	Warnings       []string         `json:"warnings,omitempty"`
	// Compared counts keys and objects, and Differences those of them that differ, also in their revisions alone.
	Compared    int64 `json:"compared"`
	Differences int   `json:"differences"`
}

// FailedCheck is a question that was not answered with a yes.
type FailedCheck struct {
	Time    time.Time        `json:"time"`
	Verdict observer.Verdict `json:"verdict"`
	// ResourceVersion is the version asked about, or "latest".
	ResourceVersion string  `json:"resourceVersion,omitempty"`
	ElapsedSeconds  float64 `json:"elapsedSeconds"`
	// Message names the members in the way, and why.
	Message string `json:"message"`
}

// Divergence is a run of contradictions by the same members.
type Divergence struct {
	// Time and ResourceVersion are of the first contradiction.
	Time            time.Time         `json:"time"`
	Tier            observer.TierName `json:"tier"`
	Resource        string            `json:"resource,omitempty"`
	ResourceVersion versioner.Version `json:"resourceVersion,omitempty"`
	Members         []string          `json:"members"`
	Message         string            `json:"message"`
	// Repaired is when each of them had been found right again, or had left. It is zero until then.
	Repaired time.Time `json:"repaired,omitzero"`
}
