package apiserver_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

const otherStore = "uses another etcd than"

func TestEitherRightTestsForOneCluster(t *testing.T) {
	scripted(t, func(s *script) {
		s.Forbid(forbid("get", "namespaces"))
		for _, r := range s.gate(s.config()).passes(s.put("x")) {
			if strings.Contains(r.Message, "not tested") || len(r.Warnings) > 0 {
				t.Errorf("got %q, and the warnings %q", r.Message, r.Warnings)
			}
		}

		s.Forbid(func(_, resource, _ string) bool { return resource == "namespaces" || resource == "leases" })
		g := s.gate(s.config("configmaps"))
		for _, r := range g.passes(s.put("x")) {
			if strings.Count(r.Message, "not tested") != 1 || len(r.Warnings) > 0 {
				t.Errorf("got %q, and the warnings %q", r.Message, r.Warnings)
			}
		}
		r := g.Diff(s.Context(), observer.DiffOptions{Timeout: ample})
		if !r.OK || strings.Count(r.Message, "not tested") != 1 || len(r.Warnings) > 0 {
			t.Errorf("diff says %q, with the warnings %q", r.Message, r.Warnings)
		}
	})
}

// answeringEtcd is an etcd tier whose one member has every write, and says the same of every sample.
type answeringEtcd struct {
	tier.EtcdBackend
	holding tier.Holding
}

func (answeringEtcd) Name() tier.Name { return tier.Etcd }

func (answeringEtcd) Resolve(_ context.Context, c tier.Claim) (tier.Claim, error) { return c, nil }

func (e answeringEtcd) Members(tier.Question) (tier.Roster, error) {
	return tier.Roster{Members: []tier.Member{e}, Voters: 1}, nil
}

func (e answeringEtcd) Holds(context.Context, tier.StoreSample) (tier.Holding, error) {
	return e.holding, nil
}

func (answeringEtcd) Describe() tier.Identity { return tier.Identity{Name: "m1", Voting: true} }

func (answeringEtcd) Recall(tier.Claim) (tier.Evidence, bool) {
	return tier.Evidence{State: observed}, true
}

func (answeringEtcd) Observe(context.Context, tier.Claim, func(tier.Evidence)) {}

// Until the list has been read, the kubeconfig's server stands in the roster, at the first replica's own address.
func TestReplicaThatIsListedLateIsHeldAgainstEtcd(t *testing.T) {
	for name, test := range map[string]struct {
		delay time.Duration
		tier  observer.TierName
	}{
		"soon":                              {time.Second / 5, ""},
		"after a comparison":                {3 * time.Second, ""},
		"as the status asks, one at a time": {3 * time.Second, observer.APIServer},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				s.b.Set(faults{Down: true, NoLease: true})
				s.c.Set(faults{Down: true, NoLease: true})
				s.ListAlways(s.a.Addr)
				cfg := tapped(s.discovering(), func(req *http.Request) func() {
					if strings.Contains(req.URL.Path, "endpointslices") {
						async.Pause(req.Context(), test.delay)
					}
					return nil
				})
				q := observer.Question{Claim: s.put("x"), Tier: test.tier, WaitAll: true, Timeout: ample}
				must(s, differs(serveOnce(s, cfg, answeringEtcd{holding: tier.Holds}).ask(s, q), yes, "1 of 1", nil))
				r := serveOnce(s, cfg, answeringEtcd{holding: tier.Lacks}).ask(s, q)
				must(s, differs(r, observer.VerdictDiverged, "not in the etcd of", nil))
			})
		})
	}
}

// A comparison that was made during its fault says nothing of the store that it comes back with.
func TestReplicaThatComesBackIsComparedAgain(t *testing.T) {
	for name, test := range map[string]struct {
		fault    faults
		stopping bool
	}{
		"cut off":                      {faults{CutOff: true}, false},
		"cut off, and the other stops": {faults{CutOff: true}, true},
		"down, and the other stops":    {faults{Down: true}, true},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				for _, verdict := range []observer.Verdict{yes, observer.VerdictDiverged} {
					s.a.Set(test.fault)
					time.Sleep(lapse)
					q := ask(s.put("x"))
					if test.stopping {
						q = stopping(s.b.Addr)
					}
					q.Timeout = ample
					back := time.AfterFunc(3*time.Second, func() { s.a.Set(faults{OtherStore: verdict != yes}) })
					must(s, differs(serveOnce(s, s.config()).ask(s, q), verdict, "", nil))
					back.Stop()
				}
			})
		})
	}
}

// No vote among the replicas covers one that is behind a proxy.
func TestSampledRouteToAnotherCluster(t *testing.T) {
	scripted(t, func(s *script) {
		s.Balance(gateway, s.b).FrontProxy()
		s.c.Set(faults{Down: true, NoLease: true})
		cfg := s.config()
		cfg.Replicas[1] = gateway
		s.gate(cfg).passes(s.put("x"))
		s.b.Set(faults{OtherCluster: true})
		s.gate(cfg).want(ask(s.put("x")), observer.VerdictDiverged, otherStore)
	})
}
