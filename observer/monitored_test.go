package observer_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

func serviceOf(t *testing.T, members *fakeTier) *observer.Observer {
	t.Helper()
	o, err := observer.New(observer.Config{Tiers: []observer.Tier{members}, Monitored: true})
	if err != nil {
		t.Fatal(err)
	}
	return o
}

// comparedBut has the values of m0 and m1 compared, and m2 as given.
func comparedBut(m2 findings.Comparison, name observer.TierName, resource string) []findings.Comparison {
	all := []findings.Comparison{{Coverage: findings.Values}, {Coverage: findings.Values}, m2}
	for i := range all {
		all[i].Subject = findings.Subject{Tier: name, Resource: resource, Endpoint: fmt.Sprintf("https://m%d.example:2379", i)}
	}
	return all
}

func TestWhichQuestionsWaitForTheService(t *testing.T) {
	type compared = findings.Comparison
	const observed, timeout = observer.VerdictObserved, observer.VerdictTimeout
	bare := observer.Question{Claim: latest}
	stop := func(name string) observer.Question { return observer.Question{Claim: latest, Stopping: []string{name}} }
	byVersions := compared{Coverage: findings.Versions, Narrowed: []*cause.Cause{cause.New("no value was read")}}
	flapping := compared{Coverage: findings.Outdated, NotBefore: time.Now()} // long after a bubble's time
	denied := compared{State: observer.StateDenied, Cause: cause.New("permission denied")}
	for name, tc := range map[string]struct {
		m2      compared
		q       observer.Question
		verdict observer.Verdict
		message string
	}{
		"latest":                       {compared{}, bare, timeout, "still comparing the etcd members"},
		"latest by a majority":         {compared{}, observer.Question{Claim: latest, Quorum: majority}, observed, ""},
		"positions alone":              {compared{}, observer.Question{Claim: latest, SkipHash: true}, observed, "no data"},
		"a version":                    {compared{}, observer.Question{Claim: at42}, observed, ""},
		"a key":                        {compared{}, observer.Question{Claim: observer.Claim{Latest: true, Key: "k"}}, observed, ""},
		"stopping that member":         {compared{}, stop("m2"), observed, "safe to stop"},
		"latest, after the versions":   {byVersions, bare, observed, "no value was read"},
		"stopping, after the versions": {byVersions, stop("m0"), timeout, "still comparing"},
		"stopping, after the values":   {compared{Coverage: findings.Values}, stop("m0"), observed, "safe to stop"},
		"latest, after a restart":      {compared{Coverage: findings.Outdated}, bare, timeout, "still comparing"},
		"latest, while it flaps":       {flapping, bare, observed, "m2 was last compared before"},
		"stopping, while it flaps":     {flapping, stop("m0"), timeout, "m2 has restarted twice"},
		"latest, if it was restored":   {compared{NotBefore: flapping.NotBefore}, bare, timeout, "m2 has restarted twice"},
		"latest without the rights":    {denied, bare, observer.VerdictUnavailable, "permission denied; for positions alone"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				o := serviceOf(t, tierOf(observer.Etcd, yes, yes, yes))
				o.Findings().SetComparisons(comparedBut(tc.m2, observer.Etcd, ""))
				r := o.Observe(t.Context(), tc.q)
				expect(t, r, tc.verdict, tc.message)
				if m2 := r.Tiers[0].Members[2]; tc.verdict == timeout && m2.State != observer.StatePending {
					t.Errorf("m2 is blamed: %+v", m2)
				} else if putOff := strings.Contains(r.Message, "twice"); putOff != (m2.Reason == "put-off") {
					t.Errorf("m2 has the reason %q: %s", m2.Reason, r.Message)
				}
			})
		})
	}
}

func TestTheServiceHoldsEachResourceToItsOwnComparison(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replicas := tierOf(observer.APIServer, yes, yes, yes)
		o, q := serviceOf(t, replicas), observer.Question{Claim: latest}
		o.Findings().SetComparisons(comparedBut(findings.Comparison{Coverage: findings.Values}, observer.APIServer, "pods"))
		replicas.roster.Resources = []string{"pods", "secrets"}
		expect(t, o.Observe(t.Context(), q), observer.VerdictTimeout, "still comparing")
		replicas.roster.Resources = []string{"pods"}
		expect(t, o.Observe(t.Context(), q), observer.VerdictObserved, "")
	})
}

func TestAComparisonOfOneNamespaceCoversOnlyThat(t *testing.T) {
	for asked, want := range map[string]observer.Verdict{
		"shop": observer.VerdictObserved, "other": observer.VerdictTimeout, "": observer.VerdictTimeout,
	} {
		synctest.Test(t, func(t *testing.T) {
			replicas := tierOf(observer.APIServer, yes, yes, yes)
			replicas.roster.Resources = []string{"pods"}
			o, q := serviceOf(t, replicas), observer.Question{Claim: observer.Claim{Latest: true, Resource: "pods", Namespace: asked}}
			everywhere := comparedBut(findings.Comparison{Coverage: findings.Values}, observer.APIServer, "pods")
			inShop := slices.Clone(everywhere)
			for i := range inShop {
				inShop[i].Namespace = "shop"
			}
			o.Findings().SetComparisons(inShop)
			expect(t, o.Observe(t.Context(), q), want, "")
			o.Findings().SetComparisons(everywhere)
			expect(t, o.Observe(t.Context(), q), observer.VerdictObserved, "")
		})
	}
}

func TestStoppingAsksAgainAfterItsWaitForTheService(t *testing.T) {
	for alarm, want := range map[bool]observer.Verdict{false: observer.VerdictObserved, true: observer.VerdictUnavailable} {
		synctest.Test(t, func(t *testing.T) {
			var alarmed atomic.Bool
			o := serviceOf(t, tierOf(observer.Etcd, yes, yes, func(ctx context.Context, c observer.Claim, report func(tier.Evidence)) {
				if alarmed.Load() {
					report(tier.Evidence{State: observer.StateUnready, Final: true})
				} else {
					yes(ctx, c, report)
				}
			}))
			time.AfterFunc(2*time.Second, func() {
				alarmed.Store(alarm)
				o.Findings().SetComparisons(comparedBut(findings.Comparison{Coverage: findings.Values}, observer.Etcd, ""))
			})
			expect(t, o.Observe(t.Context(), observer.Question{Claim: latest, Stopping: []string{"m0"}}), want, "")
		})
	}
}
