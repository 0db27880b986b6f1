package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/observer"
)

// byReplica merges the resources into one row for each replica, if there are more of them than were named.
func byReplica(s health.Status, named int) health.Status {
	first := slices.IndexFunc(s.Tiers, func(t health.TierStatus) bool { return t.Tier == observer.APIServer })
	if first < 0 || len(s.Tiers)-first <= max(named, 1) {
		return s
	}
	resources := s.Tiers[first:]
	merged := resources[0]
	merged.Resource, merged.Members, merged.Current = resourceCount(len(resources)), slices.Clone(merged.Members), 0
	for i := range merged.Members {
		m := &merged.Members[i]
		var inTheWay []string
		for _, t := range resources {
			j := slices.IndexFunc(t.Members, func(other health.MemberStatus) bool { return other.Name == m.Name })
			if j < 0 {
				continue
			}
			part := t.Members[j]
			m.LagSeconds, m.ResourceVersion = max(m.LagSeconds, part.LagSeconds), max(m.ResourceVersion, part.ResourceVersion)
			if part.State == health.StateCurrent {
				continue
			}
			if inTheWay = append(inTheWay, t.Resource); tier.Worse(part.State, m.State) {
				m.State, m.Reason, m.Message = part.State, part.Reason, part.Message
			}
		}
		if len(inTheWay) > 0 && len(inTheWay) < len(resources) {
			m.Message = strings.TrimSuffix("in "+cause.FirstFew(inTheWay)+": "+m.Message, ": ")
		} else if len(inTheWay) == 0 && m.Voting {
			merged.Current++
		}
	}
	s.Tiers = append(slices.Clone(s.Tiers[:first]), merged)
	return s
}

func (a *app) statusText(s health.Status) string {
	var rows, events [][]string
	for _, t := range s.Tiers {
		if t.Resource == resource.Every {
			t.Resource = "all resources"
		}
		for _, m := range t.Members {
			lag := ""
			if m.Up || m.LagSeconds > 0 {
				lag = seconds(m.LagSeconds)
			}
			rows = append(rows, append(memberCells(t.Tier, t.Resource, m.Identity, m.State, m.ResourceVersion),
				lag, reasonCell(m.State, m.Reason), m.Message))
		}
	}
	for _, d := range s.Divergences {
		kind := "divergence"
		if !d.Repaired.IsZero() {
			kind += ", repaired"
		}
		events = append(events, []string{d.Time.UTC().Format(time.RFC3339), kind, strings.Join(d.Members, ", ") + ": " + d.Message})
	}
	for _, f := range s.FailedChecks[:min(len(s.FailedChecks), 5)] {
		events = append(events, []string{f.Time.UTC().Format(time.RFC3339), string(f.Verdict), f.Message})
	}
	slices.SortStableFunc(events, func(a, b []string) int { return strings.Compare(a[0], b[0]) })

	counts, wrong := []string{currentCounts(s.Tiers)}, problems(s)
	word, summary := "healthy", slices.Concat(counts, wrong)
	if !s.Healthy {
		word, summary = "unhealthy", slices.Concat(wrong, s.Uncompared, counts)
	}
	summary = append(summary, s.Narrowed...)
	above := table(memberHeader("LAG", "REASON", "NOTE"), rows) + table([]string{"RECENTLY", "FAILURE", "CAUSE"}, events) +
		factLines(s) + warningLines(s.Warnings)
	return a.withVerdict(above, word, s.Healthy, strings.Join(summary, "; "))
}

// currentCounts has one count for each tier. Of several resources or stores, it takes the one that lacks most.
func currentCounts(tiers []health.TierStatus) string {
	tiers = slices.Clone(tiers)
	slices.SortStableFunc(tiers, func(a, b health.TierStatus) int {
		return cmp.Or(cmp.Compare(b.Tier, a.Tier), (b.Total-b.Current)-(a.Total-a.Current), b.Total-a.Total)
	})
	var counts []string
	for _, t := range slices.CompactFunc(tiers, func(a, b health.TierStatus) bool { return a.Tier == b.Tier }) {
		counts = append(counts, t.Tier.Count(t.Current, t.Total, t.Required))
	}
	return strings.Join(counts, " and ") + " current"
}

// problems names each alarm, each server that is not current, and a canary or scrub that has failed. The table has every cause. The last
// line, which may be all that a log keeps, has the first.
func problems(s health.Status) (clauses []string) {
	explained := false
	var named []string
	for _, t := range s.Tiers {
		if len(t.Alarms) > 0 {
			clauses = append(clauses, cause.AlarmsRaised(t.Alarms).Error())
		}
		for _, m := range t.Members {
			problem := strings.Replace(m.Name+" is "+string(m.State), " is diverged", " has diverged", 1)
			if m.State == health.StateCurrent || m.State == observer.StateUnready || slices.Contains(named, problem) {
				continue
			}
			if named = append(named, problem); !explained && m.Message != "" {
				problem, explained = problem+": "+m.Message, true
			}
			clauses = append(clauses, problem)
		}
	}
	if c := s.Canary; c != nil && c.Verdict != "" && !c.OK {
		clauses = append(clauses, "the last test write (canary) gave "+string(c.Verdict))
	}
	if scrub := s.Scrub; scrub != nil && scrub.Verdict != "" && scrub.Verdict != observer.VerdictEqual {
		clauses = append(clauses, "the last full comparison (scrub) gave "+string(scrub.Verdict))
	}
	return clauses
}

// factLines is what else somebody who is about to stop a host should know.
func factLines(s health.Status) (lines string) {
	if c := s.Canary; c != nil && c.Verdict != "" {
		lines += "canary: " + printable(string(c.Verdict)) + "\n"
	}
	if scrub := s.Scrub; scrub != nil && scrub.Verdict != "" {
		lines += "scrub: " + printable(string(scrub.Verdict)) + "\n"
	}
	for _, t := range s.Tiers {
		if t.Spare != nil {
			etcd := strings.TrimSuffix("etcd for "+t.Resource, " for ")
			lines += printable(fmt.Sprintf("spare: %s can lose %d more", etcd, *t.Spare)) + "\n"
		}
	}
	if s.Lock != nil {
		lines += "lock: " + printable(s.Lock.Message) + "\n"
	}
	return lines
}
