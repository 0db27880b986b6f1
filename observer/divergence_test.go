package observer_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/observer"
)

func TestStandingDivergences(t *testing.T) {
	const observed, diverged = observer.VerdictObserved, observer.VerdictDiverged
	const fails, warns = "m2 has diverged: as found earlier", "m2 is known to have diverged"
	stop := func(name string) observer.Question { return observer.Question{Claim: latest, Stopping: []string{name}} }
	for name, tc := range map[string]struct {
		tier     observer.TierName
		resource string
		source   findings.Source
		q        observer.Question
		verdict  observer.Verdict
		message  string
	}{
		"latest":                       {observer.Etcd, "", findings.Past, observer.Question{Claim: latest}, diverged, fails},
		"latest by a majority":         {observer.Etcd, "", findings.Past, observer.Question{Claim: latest, Quorum: majority}, diverged, fails},
		"stopping another":             {observer.Etcd, "", findings.Past, stop("m1"), diverged, "do not stop m1"},
		"stopping it":                  {observer.Etcd, "", findings.Past, stop("m2"), observed, "safe to stop m2"},
		"a write":                      {observer.Etcd, "", findings.Past, observer.Question{Claim: at42}, observed, warns},
		"latest of a key":              {observer.Etcd, "", findings.Past, observer.Question{Claim: observer.Claim{Latest: true, Key: "k"}}, observed, warns},
		"what a probe found, repaired": {observer.Etcd, "", findings.Probe, stop("m1"), observed, warns},
		"latest of that cache":         {observer.APIServer, "secrets", findings.Past, observer.Question{Claim: latest}, diverged, fails},
		"latest of another cache":      {observer.APIServer, "pods", findings.Past, observer.Question{Claim: latest}, observed, warns},
		"stopping, by another cache":   {observer.APIServer, "pods", findings.Backend, stop("m1"), diverged, fails},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tier := tierOf(tc.tier, yes, yes, yes)
				tier.roster.Resources = []string{"configmaps", "secrets"}
				o := observerOf(t, tier)
				m2 := findings.Subject{Tier: tc.tier, Resource: tc.resource, Endpoint: "https://m2.example:2379"}
				record := o.Findings()
				record.Add(findings.Finding{Subject: m2, Source: tc.source, Cause: cause.OtherEvents("m0")})
				expect(t, o.Observe(t.Context(), tc.q), tc.verdict, tc.message)

				record.Left(m2)
				if r := o.Observe(t.Context(), tc.q); !r.OK || len(r.Warnings) > 0 {
					t.Errorf("once it has ended: %+v", r)
				}
			})
		})
	}
}

func TestADivergedMemberIsNotTheOnlyWitness(t *testing.T) {
	for verdict, other := range map[observer.Verdict]script{observer.VerdictTimeout: hangs, observer.VerdictObserved: yes} {
		synctest.Test(t, func(t *testing.T) {
			o := observerOf(t, tierOf(observer.Etcd, hangs, other, yes))
			record := o.Findings()
			record.Add(findings.Finding{Subject: findings.Subject{Tier: observer.Etcd, ID: "a2"}, Cause: cause.OtherEvents("m0")})
			r := o.Observe(t.Context(), observer.Question{Claim: at42, Quorum: observer.Quorums{Etcd: 1}})
			expect(t, r, verdict, "m2 is known to have diverged")
		})
	}
}

// A member that has just been repaired and restarted is healthy before the service has reached it again.
func TestAQuestionWaitsForAFindingInDoubt(t *testing.T) {
	m2 := findings.Subject{Tier: observer.Etcd, Endpoint: "https://m2.example:2379"}
	for name, tc := range map[string]struct {
		then    func(*findings.Record)
		verdict observer.Verdict
		within  time.Duration
	}{
		"it is repaired": {func(r *findings.Record) { r.Clear(m2, findings.Past) }, observer.VerdictObserved, 2 * time.Second},
		"it is still wrong": {func(r *findings.Record) {
			r.Update(findings.Finding{Subject: m2, Source: findings.Past}, func(f *findings.Finding) { f.InDoubt = false })
		}, observer.VerdictDiverged, 2 * time.Second},
		"it stays away": {func(*findings.Record) {}, observer.VerdictTimeout, observer.DefaultTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				o := observerOf(t, tierOf(observer.Etcd, yes, yes, yes))
				record := o.Findings()
				record.Add(findings.Finding{Subject: m2, Cause: cause.OtherEvents("m0")})
				record.Disconnected(m2)
				time.AfterFunc(time.Second, func() { tc.then(record) })
				start := time.Now()
				expect(t, o.Observe(t.Context(), observer.Question{Claim: latest, Quorum: majority}), tc.verdict, "")
				if took := time.Since(start); took < time.Second || took > tc.within {
					t.Errorf("answered after %s, want from 1s to %s", took, tc.within)
				}
			})
		})
	}
}
