package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/observer"
)

func (a *app) diffText(r observer.DiffReport) string {
	text := differenceTable(r.Differences)
	if hidden := r.Total - len(r.Differences); hidden > 0 {
		text += fmt.Sprintf("and %d more: raise --limit to see them\n\n", hidden)
	}
	return a.withVerdict(text+comparedTable(r.Scopes)+warningLines(r.Warnings), string(r.Verdict), r.OK, r.Message)
}

func differenceTable(differences []observer.Difference) string {
	rows := make([][]string, len(differences))
	for i, d := range differences {
		var object string
		if d.Resource != "" {
			object = observer.Report{Resource: d.Resource, Namespace: d.Namespace, Name: d.Name}.Subject()
		}
		var sides []string
		for j, side := range d.Sides {
			sides = append(sides, sideText(side, slices.ContainsFunc(d.Sides[:j], func(s observer.Side) bool { return s.Present })))
		}
		rows[i] = []string{string(d.Tier), d.Key.String(), object, string(d.Kind), strings.Join(sides, "; ")}
	}
	return table([]string{"TIER", "KEY", "OBJECT", "DIFFERENCE", "SIDES"}, rows)
}

// sideText is as "m0, m1: at 42" or "m2: absent". other says that a side before it holds the key too.
func sideText(side observer.Side, other bool) string {
	var names, versions []string
	for _, m := range side.Members {
		names, versions = append(names, m.Name), append(versions, m.ResourceVersion.String())
	}
	if len(slices.Compact(slices.Clone(versions))) == 1 {
		versions = versions[:1]
	}
	holds := "at " + strings.Join(versions, ", ")
	if !side.Present {
		holds = "absent"
	} else if other {
		holds = "something else, " + holds
	}
	return strings.Join(names, ", ") + ": " + holds
}

// comparedTable has one row for each replica and state, however many resources there are.
func comparedTable(scopes []observer.DiffScope) string {
	type row struct {
		tier      observer.TierName
		member    observer.MemberReport
		resources []string
	}
	var merged []row
	for _, s := range scopes {
		for _, m := range s.Members {
			i := slices.IndexFunc(merged, func(r row) bool {
				return s.Tier == observer.APIServer && r.tier == s.Tier && r.member.Name == m.Name && r.member.State == m.State
			})
			if i < 0 {
				i, merged = len(merged), append(merged, row{tier: s.Tier, member: m})
			}
			merged[i].resources = append(merged[i].resources, s.Resource)
			merged[i].member.ResourceVersion = max(merged[i].member.ResourceVersion, m.ResourceVersion)
		}
	}
	rows := make([][]string, len(merged))
	for i, r := range merged {
		m := r.member
		rows[i] = append(memberCells(r.tier, strings.Join(r.resources, ","), m.Identity, m.State, m.ResourceVersion),
			reasonCell(m.State, m.Reason), m.Message)
	}
	return table(memberHeader("REASON", "NOTE"), rows)
}
