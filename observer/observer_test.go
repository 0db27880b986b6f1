package observer_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

const ms = time.Millisecond

var (
	at42     = observer.Claim{Version: 42}
	latest   = observer.Claim{Latest: true}
	majority = observer.Quorums{Etcd: observer.Majority}
	yes      = says(observer.StateObserved, 10*ms)
	lags     = says(observer.StateBehind, 0)
)

func expect(t *testing.T, r observer.Report, verdict observer.Verdict, message string) {
	t.Helper()
	if r.Verdict != verdict || r.OK != (verdict == observer.VerdictObserved) || !strings.Contains(r.Message, message) {
		t.Errorf("got %s (ok %t): %s\nwant %s with %q", r.Verdict, r.OK, r.Message, verdict, message)
	}
	if (r.Err() == nil) != r.OK {
		t.Errorf("ok is %t, and the error %v", r.OK, r.Err())
	}
}

func TestWhenTheAnswerComes(t *testing.T) {
	wrong, down := says(observer.StateMismatch, 10*ms), says(observer.StateUnreachable, 0)
	for name, tc := range map[string]struct {
		q       observer.Question
		members []script
		verdict observer.Verdict
		after   time.Duration
		message string
	}{
		"members are asked at once": {observer.Question{Claim: at42}, []script{yes, yes, yes}, observer.VerdictObserved, 10 * ms, "3 of 3"},
		"a majority does not wait":  {observer.Question{Claim: at42, Quorum: majority}, []script{yes, hangs, yes}, observer.VerdictObserved, 10 * ms, "2 of 3"},
		"waitAll does":              {observer.Question{Claim: at42, Quorum: majority, WaitAll: true}, []script{yes, hangs, yes}, observer.VerdictObserved, 5000 * ms, "m1 is unreachable"},
		"one behind": {observer.Question{Claim: at42}, []script{yes, yes, lags}, observer.VerdictTimeout, 5000 * ms,
			"m2 is behind, at 40; version 42 on 2 of 3 etcd members"},
		"all short of it":                  {observer.Question{Claim: at42}, []script{lags, lags}, observer.VerdictTimeout, 5000 * ms, "none of the etcd members is past 40"},
		"all hang":                         {observer.Question{Claim: at42, Timeout: 300 * ms}, []script{hangs, hangs}, observer.VerdictUnavailable, 300 * ms, "m0, m1 are unreachable"},
		"no members":                       {observer.Question{Claim: at42}, nil, observer.VerdictUnavailable, 5000 * ms, "0 of 0"},
		"an early no waits a second":       {observer.Question{Claim: at42}, []script{wrong, lags}, observer.VerdictMismatch, 1010 * ms, "m0 is mismatch"},
		"but not past the deadline":        {observer.Question{Claim: at42, Timeout: 200 * ms}, []script{wrong, lags}, observer.VerdictMismatch, 200 * ms, ""},
		"nor for a member that is down":    {observer.Question{Claim: at42}, []script{wrong, down}, observer.VerdictMismatch, 10 * ms, ""},
		"and so finds the better cause":    {observer.Question{Claim: at42}, []script{wrong, says(observer.StateDiverged, 500*ms)}, observer.VerdictDiverged, 500 * ms, "m1 has diverged"},
		"a quorum above the members waits": {observer.Question{Claim: at42, Quorum: observer.Quorums{Etcd: 3}}, []script{yes, yes}, observer.VerdictTimeout, 5000 * ms, "above the 2 etcd members known"},
		"stopping one of three":            {observer.Question{Claim: latest, Stopping: []string{"m1.example:2379"}}, []script{yes, hangs, yes}, observer.VerdictObserved, 10 * ms, "(2 needed)"},
		"stopping beside one behind":       {observer.Question{Claim: latest, Stopping: []string{"A1"}, Quorum: observer.Quorums{Etcd: 1}}, []script{yes, yes, lags}, observer.VerdictTimeout, 5000 * ms, "m2 is behind"},
		"stopping two of three":            {observer.Question{Claim: latest, Stopping: []string{"m0", "m1"}}, []script{yes, yes, yes}, observer.VerdictUnavailable, 10 * ms, "too few"},
		"and the third is slow":            {observer.Question{Claim: latest, Stopping: []string{"m0", "m1"}}, []script{yes, yes, hangs}, observer.VerdictUnavailable, 1000 * ms, "too few"},
		"stopping a stranger":              {observer.Question{Claim: latest, Stopping: []string{"m7"}}, []script{yes}, observer.VerdictInvalid, 0, `"m7" is no server`},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				expect(t, observerOf(t, tierOf(observer.Etcd, tc.members...)).Observe(t.Context(), tc.q), tc.verdict, tc.message)
				if took := time.Since(start); took != tc.after {
					t.Errorf("answered after %v, want %v", took, tc.after)
				}
			})
		})
	}
}

func TestEvidenceMustStillHoldAtTheVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var broken atomic.Bool
		breaks := func(_ context.Context, _ observer.Claim, report func(tier.Evidence)) {
			report(tier.Evidence{State: observer.StateObserved, Recheck: func(e tier.Evidence) tier.Evidence {
				if broken.Load() {
					return tier.Evidence{State: observer.StateUnreachable}
				}
				return e
			}})
		}
		o := observerOf(t, tierOf(observer.Etcd, breaks, says(observer.StateObserved, time.Second)))
		time.AfterFunc(500*ms, func() { broken.Store(true) })
		expect(t, o.Observe(t.Context(), observer.Question{Claim: at42}), observer.VerdictTimeout, "m0 is unreachable")

		time.AfterFunc(2*time.Second, func() { broken.Store(false) })
		if r := o.Observe(t.Context(), observer.Question{Claim: at42}); !r.OK || r.ElapsedSeconds > 3 {
			t.Errorf("a member that came back was not noticed: %+v", r)
		}
	})
}

func TestAWaitingQuestionFollowsTheMembership(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tier := tierOf(observer.Etcd, yes, lags)
		time.AfterFunc(time.Second, func() { tier.set(yes) })
		expect(t, observerOf(t, tier).Observe(t.Context(), observer.Question{Claim: at42}), observer.VerdictObserved, "1 of 1")

		tier.set(says(observer.StateObserved, time.Second))
		time.AfterFunc(500*ms, func() { tier.set(yes, lags) })
		expect(t, observerOf(t, tier).Observe(t.Context(), observer.Question{Claim: at42}), observer.VerdictTimeout, "1 of 2")
	})
}

func TestNoYesWithoutTheMembership(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tier := tierOf(observer.Etcd, yes)
		tier.roster.Unknown = cause.New("nobody has listed them")
		expect(t, observerOf(t, tier).Observe(t.Context(), observer.Question{Claim: at42}), observer.VerdictTimeout, "nobody has listed them")

		o, _ := observer.New(observer.Config{Tiers: []observer.Tier{tierOf(observer.Etcd, yes)}, MinMembers: map[observer.TierName]int{observer.Etcd: 2}})
		expect(t, o.Observe(t.Context(), observer.Question{Claim: at42}), observer.VerdictTimeout, "at least 2 are expected")
	})
}

func TestEveryTierMustPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := observerOf(t, tierOf(observer.Etcd, yes), tierOf(observer.APIServer, yes, lags))
		expect(t, o.Observe(t.Context(), observer.Question{Claim: at42}), observer.VerdictTimeout, "1 of 2 replicas")
		expect(t, o.Observe(t.Context(), observer.Question{Claim: at42, Tier: observer.Etcd}), observer.VerdictObserved, "1 of 1 etcd members")
	})
}

func TestInvalidQuestions(t *testing.T) {
	o := observerOf(t, tierOf(observer.Etcd, yes))
	for _, tc := range []struct {
		field string
		q     observer.Question
	}{
		{"resourceVersion", observer.Question{}},
		{"resourceVersion", observer.Question{Claim: observer.Claim{Version: 1}}},
		{"resourceVersion", observer.Question{Claim: observer.Claim{Version: 5, Latest: true}}},
		{"expect", observer.Question{Claim: observer.Claim{Version: 5, Expect: "put"}}},
		{"expect", observer.Question{Claim: observer.Claim{Latest: true, Expect: observer.ExpectDelete}}},
		{"key", observer.Question{Claim: observer.Claim{Version: 5, Key: "k", Resource: "cm", Name: "n"}}},
		{"name", observer.Question{Claim: observer.Claim{Version: 5, Name: "n"}}},
		{"name", observer.Question{Claim: observer.Claim{Version: 5, Resource: "cm", Name: "../secrets/n"}}},
		{"namespace", observer.Question{Claim: observer.Claim{Version: 5, Namespace: "ns"}}},
		{"resource", observer.Question{Claim: observer.Claim{Version: 5, Resource: "cm"}}},
		{"tier", observer.Question{Claim: at42, Tier: observer.APIServer}},
		{"expect", observer.Question{Claim: observer.Claim{Latest: true, Expect: observer.ExpectPresent}}},
		{"expect", observer.Question{Claim: observer.Claim{Version: 5, Key: "k", Expect: observer.ExpectPresent}}},
		{"timeout", observer.Question{Claim: at42, Timeout: -1}},
		{"stopping", observer.Question{Claim: at42, Stopping: []string{"m0"}}},
	} {
		if r := o.Observe(t.Context(), tc.q); !errors.Is(r.Err(), observer.ErrInvalid) || !strings.HasPrefix(r.Message, tc.field+": ") {
			t.Errorf("%+v: got %s: %s; want it to blame %s", tc.q, r.Verdict, r.Message, tc.field)
		}
	}
	expect(t, o.ObserveItems(t.Context(), observer.Question{}, nil), observer.VerdictInvalid, "nothing to check")
}

// byVersion gives each version its own state; latest is version 0.
func byVersion(states map[versioner.Version]observer.State) script {
	return func(_ context.Context, c observer.Claim, report func(tier.Evidence)) {
		report(tier.Evidence{State: states[c.Version]})
	}
}

func TestItemsShareOneTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := observerOf(t, tierOf(observer.Etcd, byVersion(map[versioner.Version]observer.State{
			5: observer.StateObserved, 6: observer.StateBehind, 7: observer.StateMismatch,
		})))
		r := o.ObserveItems(t.Context(), observer.Question{}, []observer.Item{{{Version: 5}}, {{Version: 5, Key: "k"}, {Version: 6}}, {{Version: 6}}, {{Version: 7}}})
		expect(t, r, observer.VerdictTimeout, "1 of 4 items observed; k: ")
		if len(r.Items) != 4 || r.Items[3].Verdict != observer.VerdictMismatch || r.ElapsedSeconds > 5.1 {
			t.Errorf("got %+v", r)
		}

		o = observerOf(t, tierOf(observer.Etcd, byVersion(map[versioner.Version]observer.State{6: observer.StateBehind, 7: observer.StateDiverged})))
		expect(t, o.ObserveItems(t.Context(), observer.Question{}, []observer.Item{{{Version: 6}}, {{Version: 7}}}), observer.VerdictDiverged, "version 7: ")
	})
}

type readerTier struct {
	*fakeTier
	current versioner.Version
	err     error
	// deleted says that a member's history has a delete of the object.
	deleted bool
}

func (r readerTier) WasStored(context.Context, observer.Claim) bool { return r.deleted }

func (r readerTier) Current(context.Context, observer.Claim) (versioner.Version, string, error) {
	if r.current == 0 {
		return 0, "", r.err
	}
	return r.current, "uid", r.err
}

func TestPrintedObjectsAreAlsoCheckedAsTheyStand(t *testing.T) {
	type states = map[versioner.Version]observer.State
	const ok, behind, expired = observer.StateObserved, observer.StateBehind, observer.StateExpired
	for name, tc := range map[string]struct {
		current versioner.Version
		err     error
		states  states
		verdict observer.Verdict
	}{
		"unchanged":                   {5, nil, states{5: ok}, observer.VerdictObserved},
		"unchanged and not shown":     {5, nil, states{5: expired, 0: ok}, observer.VerdictExpired},
		"newer, and not there yet":    {9, nil, states{5: ok, 9: behind}, observer.VerdictTimeout},
		"newer, the old one gone":     {9, nil, states{5: expired, 9: ok}, observer.VerdictObserved},
		"newer, and newer again":      {9, nil, states{5: expired, 9: expired, 0: ok}, observer.VerdictObserved},
		"newer, the old one untrue":   {9, nil, states{5: observer.StateMismatch, 9: ok}, observer.VerdictMismatch},
		"gone, but not everywhere":    {0, nil, states{5: ok, 0: behind}, observer.VerdictTimeout},
		"gone, and was shown":         {0, nil, states{5: ok, 0: ok}, observer.VerdictObserved},
		"gone by a delete that shows": {0, nil, states{5: expired, 0: ok}, observer.VerdictObserved},
		"gone without a trace":        {0, nil, states{5: expired, 0: ok}, observer.VerdictExpired},
		"unreadable":                  {0, errors.New("refused"), states{5: ok, 0: ok}, observer.VerdictUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				o := observerOf(t, readerTier{tierOf(observer.APIServer, byVersion(tc.states)), tc.current, tc.err, name == "gone by a delete that shows"})
				claim := observer.Claim{Version: 5, Resource: "cm", Name: "n", Printed: true}
				expect(t, o.Observe(t.Context(), observer.Question{Claim: claim}), tc.verdict, "")
			})
		})
	}
}
