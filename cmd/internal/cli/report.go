package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

func (a *app) reportText(r observer.Report) string {
	tables := memberTable(r)
	if len(r.Items) > 0 {
		tables = itemTable(r.Items)
		if item := r.Items[r.Deciding()]; !item.OK || len(r.Items) == 1 {
			tables += memberTable(item)
		}
	}
	return a.withVerdict(tables+warningLines(r.Warnings), string(r.Verdict), r.OK, withBasis(r))
}

// withBasis says, right after the count, what a yes about several items rests on. That about one says so itself.
func withBasis(r observer.Report) string {
	if !r.OK || len(r.Items) < 2 {
		return r.Message
	}
	var bases []string
	for _, item := range r.Items {
		for _, tier := range item.Tiers {
			basis := "on " + tier.Tier.Count(tier.Observed, tier.Total, tier.Required)
			if tier.Sampled {
				basis = "sampled on " + tier.Sample()
			}
			if !slices.Contains(bases, basis) {
				bases = append(bases, basis)
			}
		}
	}
	return strings.Join(slices.Insert(strings.SplitN(r.Message, "; ", 2), 1, strings.Join(bases, " and ")), "; ")
}

func warningLines(warnings []string) (lines string) {
	for _, warning := range warnings {
		lines += "warning: " + printable(warning) + "\n"
	}
	return lines
}

func memberTable(r observer.Report) string {
	var rows [][]string
	for _, tier := range r.Tiers {
		for _, m := range tier.Members {
			evidence, took := string(m.Evidence), ""
			if m.Event != "" {
				evidence = strings.TrimSpace(evidence + " " + string(m.Event))
			}
			if m.State == observer.StateObserved && m.ElapsedSeconds > 0 {
				took = seconds(m.ElapsedSeconds)
			}
			rows = append(rows, append(memberCells(tier.Tier, tier.Resource, m.Identity, m.State, m.ResourceVersion),
				evidence, took, reasonCell(m.State, m.Reason), m.Message))
		}
	}
	return table(memberHeader("EVIDENCE", "AFTER", "REASON", "NOTE"), rows)
}

func memberHeader(more ...string) []string {
	return append([]string{"TIER", "RESOURCE", "NAME", "ENDPOINT", "STATE", "AT"}, more...)
}

func memberCells(tier observer.TierName, resource string, id observer.Identity, state observer.State, at versioner.Version) []string {
	if n := strings.Count(resource, ",") + 1; n > 3 {
		resource = resourceCount(n)
	}
	name, endpoint, position := id.Name, id.Endpoint, ""
	if name == "" {
		name = id.ID
	}
	// A replica is named by its address.
	if strings.HasSuffix(endpoint, "//"+name) || endpoint == name {
		endpoint = ""
	}
	if id.Sampled {
		name += " (sampled)"
	}
	if !id.Voting {
		name += " (no vote)"
	}
	if at != 0 {
		position = at.String()
	}
	return []string{string(tier), resource, name, endpoint, string(state), position}
}

// reasonCell is the word to look up in the manual, unless the state says the same.
func reasonCell(state observer.State, reason string) string {
	if reason == string(state) {
		return ""
	}
	return reason
}

func resourceCount(n int) string { return fmt.Sprint(n, " resources") }

func itemTable(items []observer.Report) string {
	rows := make([][]string, len(items))
	for i, item := range items {
		counts := make([]string, len(item.Tiers))
		for j, tier := range item.Tiers {
			counts[j] = fmt.Sprintf("%s %d/%d", tier.Tier, tier.Observed, tier.Total)
		}
		subject := ""
		if item.Key != "" || item.Resource != "" {
			subject = item.Subject()
		}
		rows[i] = []string{subject, item.ResourceVersion, string(item.Expect), string(item.Verdict), strings.Join(counts, ", "), reasonOf(item)}
	}
	return table([]string{"ITEM", "VERSION", "EXPECT", "VERDICT", "OBSERVED", "REASON"}, rows)
}

// reasonOf is that of the first server in the way of an item.
func reasonOf(item observer.Report) string {
	for _, tier := range item.Tiers {
		for _, m := range tier.Members {
			if !item.OK && m.State != observer.StateObserved && m.Reason != "" {
				return m.Reason
			}
		}
	}
	return ""
}
