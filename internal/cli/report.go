package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// reportText ends with the verdict, where the eye and `tail -1` find it.
func (a *app) reportText(r observer.Report) string {
	tables := memberTable(r)
	if len(r.Items) > 0 {
		tables = itemTable(r.Items)
		if i := slices.IndexFunc(r.Items, func(item observer.Report) bool { return !item.OK }); i >= 0 {
			tables += memberTable(r.Items[i])
		} else if len(r.Items) == 1 {
			tables += memberTable(r.Items[0])
		}
	}
	return fmt.Sprintf("%s%s: %s\n", tables, a.headline(string(r.Verdict), r.OK), printable(stopAdvice(r)+asSentence(withFlags(r.Message))))
}

// stopAdvice answers --stopping in its own words, which a count of members does not.
func stopAdvice(r observer.Report) string {
	var names []string
	for _, tier := range r.Tiers {
		for _, m := range tier.Members {
			if m.State == observer.StateStopping && !slices.Contains(names, m.Name) {
				names = append(names, m.Name)
			}
		}
	}
	switch {
	case len(names) == 0:
		return ""
	case r.OK:
		return "safe to stop " + strings.Join(names, " and ") + "; "
	}
	return "do not stop " + strings.Join(names, " and ") + "; "
}

// asSentence moves each tier's label into its clause, so that the message reads well after the verdict's colon.
func asSentence(message string) string {
	message = regexp.MustCompile(`\b(etcd|apiserver): (\d+ of \d+|the) (members|replicas)\b`).ReplaceAllString(message, "$2 $1 $3")
	return strings.ReplaceAll(message, " apiserver members", " apiserver replicas")
}

// withFlags turns the advice in a message, which HTTP callers get too, into flags alone.
func withFlags(message string) string {
	const field = `(expect|tier|resource|namespace|name)=`
	message = regexp.MustCompile(` \((key=|`+field+`)\w*\)`).ReplaceAllString(message, "")
	return regexp.MustCompile(` `+field).ReplaceAllString(message, " --$1 ")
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
				evidence, took, withFlags(m.Message)))
		}
	}
	return table(memberHeader("EVIDENCE", "AFTER", "NOTE"), rows)
}

func memberHeader(more ...string) []string {
	return append([]string{"TIER", "RESOURCE", "MEMBER", "ENDPOINT", "STATE", "AT"}, more...)
}

func memberCells(tier observer.TierName, resource string, id observer.Identity, state observer.State, at versioner.Version) []string {
	name, endpoint, position := id.Name, id.Endpoint, ""
	if name == "" {
		name = id.ID
	}
	// A replica is named by its address.
	if strings.HasSuffix(endpoint, "//"+name) || endpoint == name {
		endpoint = ""
	}
	if !id.Voting {
		name += " (no vote)"
	}
	if at != 0 {
		position = at.String()
	}
	return []string{string(tier), resource, name, endpoint, string(state), position}
}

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
		rows[i] = []string{subject, item.ResourceVersion, string(item.Expect), string(item.Verdict), strings.Join(counts, ", ")}
	}
	return table([]string{"ITEM", "VERSION", "EXPECT", "VERDICT", "OBSERVED"}, rows)
}
