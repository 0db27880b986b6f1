package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/observer"
)

func TestALongVerdictKeepsItsStartAndLosesNothing(t *testing.T) {
	const count, limit = "latest on 2 of 2 replicas and 3 of 3 members", "left out, since we may not list them: secrets"
	const cause = "cannot connect to 192.0.2.2:2379, since the connection was refused there"
	for name, c := range map[string]struct {
		message, shown, line string
		good                 bool
		notes                []string
	}{
		"it fits":                  {message: count, good: true, line: count},
		"a yes tells of its limit": {message: count + "; " + limit, shown: limit, good: true, line: count + "; see the notes above", notes: []string{limit}},
		"the table has a cause": {
			message: count + "; m2 is unreachable: " + cause + "; raise --timeout", shown: cause,
			line: count + " (more above)", notes: []string{"raise --timeout"},
		},
		"the first cause is cut, and not left out": {
			message: "do not stop m1; m2 is unreachable: " + cause,
			line:    "do not stop m1; m2 is unreachable: cannot connect to... (more above)", notes: []string{"m2 is unreachable: " + cause},
		},
		"wide letters": {message: "a " + strings.Repeat("界", 41), line: "a... (more above)", notes: []string{"a " + strings.Repeat("界", 41)}},
	} {
		if line, notes := fitVerdict(c.message, 80, c.good, c.shown); line != c.line || !slices.Equal(notes, c.notes) {
			t.Errorf("%s: got %q after the notes %q", name, line, notes)
		}
	}
}

func TestAnItemThatFailsShowsItsReason(t *testing.T) {
	members := []observer.MemberReport{{State: observer.StateObserved}, {State: observer.StateBehind, Reason: "no-etcd"}}
	tiers := []observer.TierReport{{Tier: observer.APIServer, Members: members}}
	got := itemTable([]observer.Report{{OK: true, Tiers: tiers}, {Tiers: tiers}})
	if strings.Count(got, "no-etcd") != 1 || !strings.HasSuffix(strings.TrimSpace(got), "no-etcd") {
		t.Errorf("want it in the last row alone:\n%s", got)
	}
}

func TestAYesAboutSeveralItemsCountsItsServers(t *testing.T) {
	item := observer.Report{OK: true, Tiers: []observer.TierReport{{Tier: observer.APIServer, Observed: 2, Total: 3, Required: 2}}}
	r := observer.Report{OK: true, Message: "2 of 2 items observed; but for secrets", Items: []observer.Report{item, item}}
	if got, want := withBasis(r), "2 of 2 items observed; on 2 of 3 replicas (2 needed); but for secrets"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
