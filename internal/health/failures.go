package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// recent is how many failed checks, and how many divergences, a Status holds.
const recent = 20

// keep puts the newest first.
func keep[T any](list []T, newest T) []T {
	return slices.Insert(list[:min(len(list), recent-1)], 0, newest)
}

// Record keeps a failed check for Status, without the caller's keys and names.
// It ignores a yes, at no cost, and an invalid question.
func (m *Monitor) Record(r observer.Report) {
	if r.OK || r.Verdict == observer.VerdictInvalid {
		return
	}
	failed := deciding(r)
	check := FailedCheck{Time: time.Now(), Verdict: r.Verdict, ElapsedSeconds: r.ElapsedSeconds, Message: explain(failed)}
	if _, err := versioner.Parse(failed.ResourceVersion); err == nil || failed.ResourceVersion == "latest" {
		check.ResourceVersion = failed.ResourceVersion
	}
	m.recordDivergence(r)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failures = keep(m.failures, check)
}

// deciding returns the item that gave a report its verdict, or else the report.
func deciding(r observer.Report) observer.Report {
	if i := r.Deciding(); i >= 0 {
		return r.Items[i]
	}
	return r
}

// recordDivergence keeps a divergence that a check found in an old write on etcd, where no feed or
// probe looks. A tie is left out, since it names a sound member too. So is a member that has not
// caught up since it connected: the leader's snapshot may be about to replace its data.
func (m *Monitor) recordDivergence(r observer.Report) {
	if r.Verdict != observer.VerdictDiverged {
		return
	}
	for _, item := range r.Items {
		m.recordDivergence(item)
	}
	asked, _ := versioner.Parse(r.ResourceVersion)
	if asked == 0 && len(r.Suspects()) == 0 {
		return // The probes ask the same.
	}
	m.eachMember(r.For(cause.Public), func(who *member, t observer.TierReport, said observer.MemberReport) {
		outvoted := said.Reason != string(cause.Tied) &&
			slices.ContainsFunc(t.Members, func(m observer.MemberReport) bool { return m.State == observer.StateObserved })
		version := cmp.Or(asked, t.ResourceVersion)
		found := said.State == observer.StateDiverged && said.Reason != string(cause.KnownDiverged) && version != 0
		if t.Tier == observer.Etcd && found && outvoted && who.has() >= who.levelAt {
			m.record.Add(findings.Finding{
				Subject: who.subject, Source: findings.Past, Version: version, Cause: said.Cause,
				Suspects: r.Suspects(), InDoubt: !who.live,
			})
		}
	})
}

// explain words a failure for the status, without the caller's text.
func explain(r observer.Report) string {
	if len(r.Tiers) == 0 {
		return "the question could not be put to the servers"
	}
	message := r.For(cause.Public).Message
	if resource := r.Tiers[len(r.Tiers)-1].Resource; resource != "" {
		message += "; asked about " + resource
	}
	return message
}
