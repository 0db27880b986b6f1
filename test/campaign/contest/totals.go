package contest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/test/campaign/judge/turns"
)

// totals counts what the rounds have shown, by the words that it is printed with.
type totals map[string]int

const rounds, failed = "rounds", "rounds that failed"

func (t totals) add(r *round, found []turns.Violation, err error) {
	t[rounds]++
	t[fmt.Sprintf("rounds of %d members", r.history.Members)]++
	t["commands"] += len(r.history.Turns)
	t["members cut off"] += len(r.history.Cuts)
	t["writes"] += len(r.history.Writes)
	if !r.Check {
		t["records that led to no command"] += len(r.takers) - len(r.history.Turns)
	}
	if len(r.callers) > callersPerRound {
		t["rounds with two callers for one member"]++
	}
	if r.killed != "" {
		t[fmt.Sprintf("holders killed %s their command", r.killed)]++
	}
	if err != nil {
		t[failed]++
	}
	kinds := map[turns.Kind]bool{}
	for _, v := range found {
		kinds[v.Kind] = true
	}
	for kind := range kinds {
		t[fmt.Sprintf("%s: %s", failed, kind)]++
	}
}

func (t totals) String() string {
	var text strings.Builder
	for _, what := range slices.Sorted(maps.Keys(t)) {
		fmt.Fprintf(&text, "%8d %s\n", t[what], what)
	}
	return text.String()
}
