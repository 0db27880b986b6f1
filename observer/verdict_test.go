package observer

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/rvobserver/rvobserver/internal/core/quorum"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

func TestMain(m *testing.M) {
	// Seeded and quick by default; -rapid.seed and -rapid.checks still override these.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "5000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(2)
		}
	}
	goleak.VerifyTestMain(m)
}

func drawTier(t *rapid.T, tier TierName, stopping bool) tierState {
	b := tierState{tier: tier, rules: quorum.Rules{Stopping: stopping}}
	b.rules.Quorum = rapid.SampledFrom([]quorum.Quorum{0, quorum.All, quorum.Majority, quorum.Majority, 1, 2, 4}).Draw(t, "quorum")
	b.rules.Minimum = rapid.SampledFrom([]int{0, 0, 0, 3}).Draw(t, "minimum")
	b.roster.Discovered = rapid.Bool().Draw(t, "discovered")
	if tier == Etcd {
		b.roster.Voters = rapid.SampledFrom([]int{1, 1, 3, 5}).Draw(t, "voters")
	}
	states := []State{
		StateObserved, StateObserved, StateObserved, StateObserved, StateObserved, StateObserved, "", StatePending,
		StateBehind, StateUnreachable, StateDenied, StateMismatch, StateExpired, StateUnready, StateDiverged,
	}
	if stopping {
		states = append(states, StateStopping)
	}
	for i := range rapid.IntRange(0, 5).Draw(t, "members") {
		s := memberState{Identity: Identity{Name: fmt.Sprint("m", i), ID: fmt.Sprint(i), Voting: rapid.IntRange(0, 7).Draw(t, "voting") < 7}}
		s.Evidence.State = rapid.SampledFrom(states).Draw(t, "state")
		s.Evidence.Final = tier == Etcd
		if e := &s.Evidence; e.State == StateObserved || e.State == StateMismatch {
			e.Shown.Object = rapid.SampledFrom([]uint64{0, 0, 7, 7, 7, 7, 8}).Draw(t, "object")
			e.Shown.Revision = rapid.SampledFrom([]uint64{0, 0, 7, 7, 7, 7, 8}).Draw(t, "revision")
			if rapid.IntRange(0, 7).Draw(t, "alias") == 7 {
				e.ID = "0"
			}
		}
		b.members = append(b.members, s)
	}
	return b
}

// naiveVerdict restates the rules for one tier in the plainest way, sharing no code with decide.
func naiveVerdict(b tierState, late bool) Verdict {
	var distinct []memberState
	var votes []State
	seen := map[string]bool{}
	for _, s := range b.members {
		id := s.ID
		if s.Evidence.ID != "" {
			id = s.Evidence.ID
		}
		switch {
		case s.Evidence.State == StateDiverged:
			return VerdictDiverged
		case !seen[id]:
			distinct = append(distinct, s)
			if s.Voting {
				votes = append(votes, s.Evidence.State)
			}
		case s.Voting && !b.roster.Discovered:
			votes = append(votes, StateDuplicate)
		}
		seen[id] = true
	}
	for _, x := range distinct {
		for _, y := range distinct {
			p, q := x.Evidence.Shown, y.Evidence.Shown
			if p.Object*q.Object != 0 && p.Object != q.Object || p.Revision*q.Revision != 0 && p.Revision != q.Revision {
				return VerdictDiverged
			}
		}
	}
	for len(votes) < b.rules.Minimum {
		votes = append(votes, StateUnreachable)
	}
	n := map[State]int{}
	for _, state := range votes {
		n[state]++
	}
	hopeful := n[""] + n[StatePending] + n[StateBehind] + n[StateUnreachable]
	if b.tier == APIServer {
		hopeful += n[StateUnready]
	}
	enough := func(yes int) bool {
		whole := len(votes)
		switch {
		case yes == 0 || yes < int(b.rules.Quorum):
			return false
		case b.rules.Stopping:
			whole = max(whole, b.roster.Voters)
			return yes+n[StateStopping] >= whole && (b.tier == APIServer || 2*yes > whole)
		case b.rules.Quorum == quorum.Majority:
			return 2*yes > whole
		}
		return b.rules.Quorum > 0 || yes >= whole
	}
	if !b.rules.Stopping {
		hopeful += max(max(int(b.rules.Quorum), 1)-len(votes), 0)
	}
	silent := n[""]+n[StatePending]+n[StateUnreachable]+n[StateStopping] == len(votes)
	switch lost := !enough(n[StateObserved] + hopeful); {
	case enough(n[StateObserved]):
		return VerdictObserved
	case lost && n[StateMismatch] > 0:
		return VerdictMismatch
	case lost && n[StateExpired] > 0:
		return VerdictExpired
	case lost || late && silent:
		return VerdictUnavailable
	}
	return VerdictTimeout
}

func TestVerdictAgreesWithNaiveRules(t *testing.T) {
	drawn := map[Verdict]int{}
	rapid.Check(t, func(t *rapid.T) {
		stopping, late := rapid.IntRange(0, 3).Draw(t, "stopping") == 3, rapid.Bool().Draw(t, "late")
		var states []tierState
		var each []Verdict
		for _, tier := range []TierName{Etcd, APIServer}[:rapid.IntRange(1, 2).Draw(t, "tiers")] {
			states = append(states, drawTier(t, tier, stopping))
			each = append(each, naiveVerdict(states[len(states)-1], late))
		}
		want := VerdictObserved
		for _, v := range []Verdict{VerdictTimeout, VerdictUnavailable, VerdictExpired, VerdictMismatch, VerdictDiverged} {
			if slices.Contains(each, v) {
				want = v
			}
		}
		got, settled, tallies := count(states, late)
		if got != want || settled != (late || want != VerdictTimeout) {
			t.Fatalf("got %s (settled %t), want %s\n%+v", got, settled, want, tallies)
		}
		drawn[got]++
	})
	if !t.Failed() && len(drawn) < 6 {
		t.Errorf("the cases did not reach every verdict: %v", drawn)
	}
}

func TestBlame(t *testing.T) {
	for _, tc := range []struct {
		digests []uint64
		want    string
	}{
		{[]uint64{7, 7, 8}, "..x"},
		{[]uint64{8, 7, 7}, "x.."},
		{[]uint64{7, 8, 0}, "==."},
		{[]uint64{7, 8, 9}, "==="},
		{[]uint64{7, 7, 8, 8, 9}, "====x"},
		{[]uint64{7, 0, 7}, "..."},
	} {
		var b tierState
		for i, digest := range tc.digests {
			b.members = append(b.members, memberState{
				Identity: Identity{Name: fmt.Sprint("m", i), Voting: true},
				Evidence: tier.Evidence{State: StateObserved, Shown: tier.Digests{Revision: digest}},
			})
		}
		got := ""
		for _, m := range b.tally(false).Members {
			got += map[string]string{"contradicted": "x", "tied": "=", "": "."}[m.Reason]
		}
		if got != tc.want {
			t.Errorf("digests %v: diverged %s, want %s", tc.digests, got, tc.want)
		}
	}
}

func TestParseQuorums(t *testing.T) {
	for text, want := range map[string]Quorums{
		"all": {All, All}, " Majority\n": {Majority, Majority}, "2": {2, 2},
		"etcd=majority, apiserver=all": {Majority, All}, "apiserver=1": {APIServer: 1},
		"": {}, "0": {}, "-1": {}, "-2": {}, "most": {}, "etcd=": {}, "etcd=1,etcd=2": {}, "kube=1": {}, "all,etcd=1": {}, "99999999999": {},
	} {
		got, err := ParseQuorums(text)
		if got != want || (err != nil) != (want == Quorums{}) {
			t.Errorf("ParseQuorums(%q) = %+v, %v; want %+v", text, got, err, want)
		}
		if again, _ := ParseQuorums(got.String()); again != got {
			t.Errorf("%+v is written as %q, which reads as %+v", got, got, again)
		}
	}
}
