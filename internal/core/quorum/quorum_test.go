package quorum_test

import (
	"testing"

	"github.com/rvobserver/rvobserver/internal/core/quorum"
)

// A test in package observer holds random ballots to a naive restatement of these rules.
func TestResult(t *testing.T) {
	votes := map[rune]quorum.Vote{'y': quorum.Yes, 'n': quorum.No, '?': quorum.Open, 's': quorum.Stopping}
	for name, tc := range map[string]struct {
		votes string
		rules quorum.Rules
		want  quorum.Result
	}{
		"all":                        {"yyy", quorum.Rules{}, quorum.Result{Total: 3, Required: 3, Met: true}},
		"all, and one is open":       {"yy?", quorum.Rules{}, quorum.Result{Total: 3, Required: 3}},
		"all, and one says no":       {"yyn", quorum.Rules{}, quorum.Result{Total: 3, Required: 3, Lost: true}},
		"half is no majority":        {"yynn", quorum.Rules{Quorum: quorum.Majority}, quorum.Result{Total: 4, Required: 3, Lost: true}},
		"nobody never passes":        {"", quorum.Rules{}, quorum.Result{Required: 1}},
		"a missing voter is open":    {"yy", quorum.Rules{Minimum: 3}, quorum.Result{Total: 3, Missing: 1, Required: 3}},
		"more may join":              {"yy", quorum.Rules{Quorum: 3}, quorum.Result{Total: 2, Required: 3}},
		"stopping needs all others":  {"sy?", quorum.Rules{Quorum: 1, Stopping: true, Group: 3}, quorum.Result{Total: 3, Required: 2}},
		"and a majority of a group":  {"sy", quorum.Rules{Stopping: true, Group: 2}, quorum.Result{Total: 2, Required: 2, Lost: true}},
		"of which some are unlisted": {"syy", quorum.Rules{Stopping: true, Group: 5}, quorum.Result{Total: 3, Required: 4, Lost: true}},
		"one replica can serve":      {"sy", quorum.Rules{Stopping: true}, quorum.Result{Total: 2, Required: 1, Met: true}},
	} {
		var tally quorum.Tally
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
		if got := quorum.Owner(ids, i); got != want {
			t.Errorf("address %d: got %d, want %d", i, got, want)
		}
	}
}

func TestBlame(t *testing.T) {
	// A member shows a letter, in upper case if it has no vote, or - for nothing. It is outvoted (x) or tied (=).
	for shown, want := range map[string]string{
		"aab": "..x", "ab-": "==.", "abc": "===", "aabc": "..xx", "aabbc": "====x", "a-a": "...", "aB": ".x", "aBB": ".xx", "abB": "===",
	} {
		var sides []quorum.Side[rune]
		for _, r := range shown {
			if r == '-' {
				sides = append(sides, quorum.Side[rune]{Voting: true})
			} else {
				sides = append(sides, quorum.Side[rune]{Shown: r | ' ', Voting: r >= 'a'})
			}
		}
		got := ""
		for i := range sides {
			switch against, outvoted := quorum.Blame(sides, i); {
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
