package observer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/quorum"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// tierOfStates takes a state for each member. "=7" after one is the digest of
// what it shows, "@0" makes it another address of m0, and "?" a learner.
func tierOfStates(text string, rules quorum.Rules) tierState {
	s := tierState{tier: Etcd, rules: rules}
	for i, word := range strings.Fields(text) {
		word, learner := strings.CutSuffix(word, "?")
		word, id, _ := strings.Cut(word, "@")
		state, digest, _ := strings.Cut(word, "=")
		m := memberState{Identity: Identity{Name: fmt.Sprint("m", i), ID: fmt.Sprint(i), Voting: !learner}}
		m.Evidence = tier.Evidence{State: State(state), ID: id}
		if digest != "" {
			m.Evidence.Shown.Revision = uint64(digest[0])
		}
		s.members = append(s.members, m)
	}
	return s
}

func TestVerdictOfOneTier(t *testing.T) {
	all, majority, stopping := quorum.Rules{}, quorum.Rules{Quorum: quorum.Majority}, quorum.Rules{Stopping: true}
	for name, tc := range map[string]struct {
		members string
		rules   quorum.Rules
		// early is the verdict before the deadline, and is empty if the question must wait.
		early, late Verdict
	}{
		"all have it":                {"observed observed observed", all, VerdictObserved, VerdictObserved},
		"one is behind":              {"observed observed behind", all, "", VerdictTimeout},
		"a majority is enough":       {"observed observed behind", majority, VerdictObserved, VerdictObserved},
		"a learner is not awaited":   {"observed observed behind?", all, VerdictObserved, VerdictObserved},
		"a learner has no vote":      {"observed behind observed?", majority, "", VerdictTimeout},
		"nobody answers":             {"unreachable pending", all, "", VerdictUnavailable},
		"there is nobody":            {"", all, "", VerdictUnavailable},
		"one refuses us":             {"observed denied", all, VerdictUnavailable, VerdictUnavailable},
		"another write":              {"mismatch behind", all, VerdictMismatch, VerdictMismatch},
		"too old":                    {"expired observed", all, VerdictExpired, VerdictExpired},
		"they agree":                 {"observed=7 observed=7", all, VerdictObserved, VerdictObserved},
		"one contradicts a majority": {"observed=7 observed=7 observed=8", majority, VerdictDiverged, VerdictDiverged},
		"a learner contradicts":      {"observed=7 observed=8?", all, VerdictDiverged, VerdictDiverged},
		"two addresses of one":       {"observed observed@0 behind", majority, "", VerdictTimeout},
		"fewer than the minimum":     {"observed observed", quorum.Rules{Minimum: 3}, "", VerdictTimeout},
		"stopping one":               {"stopping observed observed", stopping, VerdictObserved, VerdictObserved},
		"stopping while one is down": {"stopping observed unreachable", stopping, "", VerdictTimeout},
		"stopping the only one":      {"stopping", stopping, VerdictUnavailable, VerdictUnavailable},
	} {
		states := []tierState{tierOfStates(tc.members, tc.rules)}
		early, settled, _ := count(states, false)
		if !settled {
			early = ""
		}
		if late, _, _ := count(states, true); early != tc.early || late != tc.late {
			t.Errorf("%s: got %q and at the deadline %q, want %q and %q", name, early, late, tc.early, tc.late)
		}
	}
}

func TestThereIsNoYesWhileTheMembersAreUnknown(t *testing.T) {
	s := tierOfStates("observed observed", quorum.Rules{})
	s.roster.Unknown = cause.ReplicasUnknown
	if verdict, _, _ := count([]tierState{s}, true); verdict != VerdictTimeout {
		t.Errorf("got %s", verdict)
	}
}

func TestVerdictBesideAnObstacle(t *testing.T) {
	why := cause.New("why")
	for _, tc := range []struct {
		member    string
		obstacles obstacles
		want      Verdict
		settled   bool
	}{
		{"observed", obstacles{}, VerdictObserved, true},
		{"observed", obstacles{held: why}, VerdictTimeout, false},
		{"observed", obstacles{unread: why}, VerdictTimeout, false},
		{"observed", obstacles{outdated: true}, VerdictTimeout, false},
		{"diverged", obstacles{held: why}, VerdictTimeout, false},
		{"diverged", obstacles{unread: why}, VerdictDiverged, true},
		{"diverged", obstacles{outdated: true}, VerdictDiverged, false},
	} {
		d := decide([]tierState{tierOfStates(tc.member, quorum.Rules{})}, tc.obstacles, false)
		if d.verdict != tc.want || d.settled != tc.settled {
			t.Errorf("%+v: got %s, settled %t", tc, d.verdict, d.settled)
		}
	}
}

func TestVerdictOfTwoTiers(t *testing.T) {
	for _, tc := range []struct {
		etcd, replicas string
		want           Verdict
	}{
		{"observed", "observed", VerdictObserved},
		{"observed", "behind", VerdictTimeout},
		{"behind", "denied", VerdictUnavailable},
		{"expired", "denied", VerdictExpired},
		{"expired", "mismatch", VerdictMismatch},
		{"diverged", "mismatch", VerdictDiverged},
	} {
		states := []tierState{tierOfStates(tc.etcd, quorum.Rules{}), tierOfStates(tc.replicas, quorum.Rules{})}
		if got, _, _ := count(states, true); got != tc.want {
			t.Errorf("%s and %s: got %s, want %s", tc.etcd, tc.replicas, got, tc.want)
		}
	}
}
