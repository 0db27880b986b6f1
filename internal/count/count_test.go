package count_test

import (
	"testing"

	"github.com/rvobserver/rvobserver/internal/count"
)

// A test in package observer holds random ballots to a naive restatement of these rules.
func TestResult(t *testing.T) {
	votes := map[rune]count.Vote{'y': count.Yes, 'n': count.No, '?': count.Open, 's': count.Stopping}
	for name, tc := range map[string]struct {
		votes string
		rules count.Rules
		want  count.Result
	}{
		"all":                        {"yyy", count.Rules{}, count.Result{Total: 3, Required: 3, Met: true}},
		"all, and one is open":       {"yy?", count.Rules{}, count.Result{Total: 3, Required: 3}},
		"all, and one says no":       {"yyn", count.Rules{}, count.Result{Total: 3, Required: 3, Lost: true}},
		"half is no majority":        {"yynn", count.Rules{Quorum: count.Majority}, count.Result{Total: 4, Required: 3, Lost: true}},
		"nobody never passes":        {"", count.Rules{}, count.Result{Required: 1}},
		"a missing voter is open":    {"yy", count.Rules{Minimum: 3}, count.Result{Total: 3, Missing: 1, Required: 3}},
		"more may join":              {"yy", count.Rules{Quorum: 3}, count.Result{Total: 2, Required: 3}},
		"stopping needs all others":  {"sy?", count.Rules{Quorum: 1, Stopping: true, Group: 3}, count.Result{Total: 3, Required: 2}},
		"and a majority of a group":  {"sy", count.Rules{Stopping: true, Group: 2}, count.Result{Total: 2, Required: 2, Lost: true}},
		"of which some are unlisted": {"syy", count.Rules{Stopping: true, Group: 5}, count.Result{Total: 3, Required: 4, Lost: true}},
		"one replica can serve":      {"sy", count.Rules{Stopping: true}, count.Result{Total: 2, Required: 1, Met: true}},
	} {
		var tally count.Tally
		for _, vote := range tc.votes {
			tally.Add(votes[vote])
		}
		if got := tally.Result(tc.rules); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}

func TestOwner(t *testing.T) {
	ids := []string{"a", "", "b", "a", ""}
	for i, want := range []int{0, 1, 2, 0, 4} {
		if got := count.Owner(ids, i); got != want {
			t.Errorf("address %d: got %d, want %d", i, got, want)
		}
	}
}

func TestBlame(t *testing.T) {
	// A member shows a letter, in upper case if it has no vote, or - for nothing. It is outvoted (x) or tied (=).
	for shown, want := range map[string]string{
		"aab": "..x", "ab-": "==.", "abc": "===", "aabc": "..xx", "aabbc": "====x", "a-a": "...", "aB": ".x", "aBB": ".xx", "abB": "===",
	} {
		var sides []count.Side[rune]
		for _, r := range shown {
			if r == '-' {
				sides = append(sides, count.Side[rune]{Voting: true})
			} else {
				sides = append(sides, count.Side[rune]{Shown: r | ' ', Voting: r >= 'a'})
			}
		}
		got := ""
		for i := range sides {
			switch against, outvoted := count.Blame(sides, i); {
			case outvoted:
				got += "x"
			case len(against) > 0:
				got += "="
			default:
				got += "."
			}
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", shown, got, want)
		}
	}
}
