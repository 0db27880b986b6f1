package apiserver_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicatest"
)

// spare is an address that no scripted replica has by itself.
const spare = "192.0.2.9:6443"

func TestReplicaOfAnotherCluster(t *testing.T) {
	scripted(t, func(s *script) {
		s.b.Set(faults{OtherCluster: true})
		cfg := s.config("configmaps")
		tie := s.gate(cfg)
		cfg.Replicas = append(cfg.Replicas, s.c.Addr)
		g := s.gate(cfg)
		write := s.put("x")
		for _, c := range []observer.Claim{write, reached(write), latest("configmaps")} {
			tie.want(ask(c), observer.VerdictDiverged, "another cluster")
			q := observer.Question{Claim: c, WaitAll: true}
			must(s, differs(tie.ask(s, q), observer.VerdictDiverged, "another cluster", twice(diverged)))
			must(s, differs(g.ask(s, q), observer.VerdictDiverged, "another cluster", []observer.State{observed, diverged, observed}))
		}
		if feeds := g.Feeds(); !feeds[0].Up || feeds[1].State != diverged {
			s.Errorf("the feeds are %+v", feeds)
		}

		s.Forbid(forbid("get", "namespaces"))
		s.gate(cfg).want(ask(write), observer.VerdictDiverged, otherStore)
	})
}

func TestAddressThatComesToLeadElsewhere(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.gate(s.config("configmaps"))
		write := s.put("x")
		g.passes(write)
		s.Route(s.b.Addr, s.a)
		s.b.Disconnect()
		time.Sleep(10 * time.Millisecond) // For the break to reach the service.
		g.want(ask(write), unavailable, "the same server as")
	})
}

func TestTwoAddressesOfOneReplica(t *testing.T) {
	scripted(t, func(s *script) {
		s.Route(spare, s.a)
		s.c.Set(faults{NoLease: true})
		cfg := s.config("configmaps")
		cfg.MinReplicas = 1
		cfg.Replicas = []string{s.a.Addr, spare}
		g := s.gate(cfg)
		write := s.put("x")
		g.want(ask(write), unavailable, "the same server as", observed, duplicate)
		g.want(stopping(spare), unavailable, "")
		g.want(stopping(s.a.Addr), unavailable, "")

		// With discovery, an address leaves the total as a duplicate only by showing the write itself.
		s.List(s.a.Addr, s.b.Addr, spare)
		cfg.Replicas, cfg.MinReplicas = nil, 0
		s.gate(cfg).want(ask(write), yes, "2 of 2", observed, observed, duplicate)
		s.Route(spare, nil)
		s.gate(cfg).want(ask(write), timeout, "2 of 3", observed, observed, unreachable)
	})
}

func TestStopping(t *testing.T) {
	for name, test := range map[string]struct {
		// a is the replica that is to stop.
		a, b    faults
		verdict observer.Verdict
		text    string
		state   observer.State
	}{
		"healthy":                 {verdict: yes, state: observed},
		"it is dead already":      {a: faults{Down: true}, verdict: yes, state: observed},
		"it is stale":             {a: heldConfigMaps, verdict: yes, state: observed},
		"the other is stale":      {b: heldConfigMaps, verdict: timeout, state: behind},
		"the other fails /readyz": {b: faults{Unready: true}, verdict: timeout, text: "/readyz", state: observer.StateUnready},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				s.a.Set(test.a)
				s.b.Set(test.b)
				g := s.gate(s.config("configmaps"))
				s.put("x")
				g.want(stopping(s.a.Addr), test.verdict, test.text, observer.StateStopping, test.state)
			})
		})
	}
}

// An address that has never answered may be that of the only other replica, but not of two.
func TestStoppingAnAddressThatNeverAnswered(t *testing.T) {
	scripted(t, func(s *script) {
		s.a.Set(faults{Silent: true})
		cfg := s.config("configmaps")
		s.gate(cfg).want(stopping(s.a.Addr), timeout, "may be another address")
		cfg.Replicas = append(cfg.Replicas, s.c.Addr)
		s.gate(cfg).want(stopping(s.a.Addr), yes, "", observer.StateStopping, observed, observed)
	})
}

func TestReadyzMattersOnlyWhenStopping(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.gate(s.config("configmaps"))
		s.b.Set(faults{Unready: true})
		g.passes(s.put("x"))
		meanwhile(func() { s.b.Set(faults{}) }, func() { g.want(stopping(s.a.Addr), yes, "") })
	})
}

func TestReplicaThatLeavesTheList(t *testing.T) {
	for name, test := range map[string]struct {
		end faults
		// It still counts after stays, and no longer after gone.
		stays, gone time.Duration
	}{
		"refuses connections": {faults{Down: true, NoLease: true}, 0, 3 * time.Second},
		"falls silent":        {faults{Silent: true, NoLease: true}, 8 * time.Second, 6 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				s.b.Set(faults{NoLease: true})
				s.c.Set(faults{NoLease: true})
				s.List(s.a.Addr)
				g := s.gate(apiserver.Config{REST: s.REST(), Resources: []string{"configmaps"}})
				g.want(ask(s.put("x")), yes, "1 of 1", observed)
				s.List(s.a.Addr, s.b.Addr)
				time.Sleep(2 * time.Second)
				g.want(ask(s.put("x")), yes, "2 of 2")

				s.b.Set(faults{CutOff: true, NoLease: true})
				s.List(s.a.Addr)
				write := s.put("x")
				must(s, differs(g.ask(s, observer.Question{Claim: write, Timeout: 2 * ample}), timeout, s.b.Addr, []observer.State{observed, behind}))

				s.b.Set(test.end)
				if test.stays > 0 {
					must(s, differs(g.ask(s, observer.Question{Claim: write, Timeout: test.stays}), timeout, "1 of 2", nil))
				}
				must(s, differs(g.ask(s, observer.Question{Claim: write, Timeout: test.gone}), yes, "1 of 1", nil))
			})
		})
	}
}

func TestDiscoveryOutlivesItsFirstServer(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.gate(apiserver.Config{REST: s.REST()})
		s.a.Set(faults{Down: true})
		write := s.put("x")
		must(s, differs(g.ask(s, observer.Question{Claim: write, Timeout: ample}), timeout, "2 of 3", nil))
		s.List(s.b.Addr, s.c.Addr)
		must(s, differs(g.ask(s, ask(write)), yes, "2 of 2", nil))
	})
}

func TestRefusals(t *testing.T) {
	forbidding := func(verb, resource string) func(*script, *apiserver.Config) {
		return func(s *script, _ *apiserver.Config) { s.Forbid(forbid(verb, resource)) }
	}
	for text, arrange := range map[string]func(*script, *apiserver.Config){
		"grant list on configmaps":  forbidding("list", "configmaps"),
		"grant watch on configmaps": forbidding("watch", "configmaps"),
		"(401)":                     func(_ *script, cfg *apiserver.Config) { cfg.REST.BearerToken = "wrong" },
		"not trusted":               func(_ *script, cfg *apiserver.Config) { cfg.REST.CAData = nil },
	} {
		t.Run(text, func(t *testing.T) {
			scripted(t, func(s *script) {
				cfg := s.config()
				arrange(s, &cfg)
				s.gate(cfg).want(ask(unnamed(s.put("x"))), unavailable, text, denied, denied)
			})
		})
	}
}

func TestRightsInOneNamespace(t *testing.T) {
	scripted(t, func(s *script) {
		s.Forbid(func(_, resource, namespace string) bool { return resource != "configmaps" || namespace != "default" })
		g := s.gate(s.config())
		h := s.history()
		for _, c := range []observer.Claim{h.write, h.overwritten, h.deleted, asItStands(h.write), {Latest: true, Resource: "cm", Namespace: "default"}} {
			g.passes(c)
		}
		g.want(ask(unnamed(h.write)), unavailable, "grant list on configmaps in all namespaces", denied, denied)
		g.want(ask(s.Put("configmaps", "other", "x")), unavailable, "grant list on configmaps in namespace other", denied, denied)
		g.want(ask(h.secret), unavailable, "grant list on secrets in namespace default", denied, denied)
		g.passes(s.put("x"))
		for _, f := range g.Feeds() {
			if !f.Up || f.Resource != "configmaps" || f.Namespace != "default" {
				s.Errorf("questions beyond our rights show in the feeds: %+v", f)
			}
		}
	})
}

// Each resource holds streams open, for its watch and for a blocked probe.
func TestManyResources(t *testing.T) {
	for _, test := range []struct{ resources, streams int }{{30, 100}, {12, 16}} {
		t.Run(fmt.Sprint(test.resources, " on ", test.streams, " streams"), func(t *testing.T) {
			scripted(t, func(s *script) {
				resources := replicatest.CustomResources[:test.resources]
				cfg := s.config(resources...)
				cfg.Replicas = cfg.Replicas[:1]
				s.a.Set(faults{MaxStreams: test.streams})
				g := s.gate(cfg)
				s.a.Set(faults{MaxStreams: test.streams, Held: resources})
				var items []observer.Item
				for _, resource := range resources {
					write := s.Put(resource, "default", "x")
					items = append(items, observer.Item{write}, observer.Item{latest(resource)})
				}
				meanwhile(func() {
					time.Sleep(4 * time.Second)
					s.a.Set(faults{MaxStreams: test.streams})
				}, func() { must(s, g.ObserveItems(s.Context(), observer.Question{Timeout: ample}, items).Err()) })
				for _, f := range g.Feeds() {
					if !f.Up || len(f.Restarts) > 0 {
						s.Errorf("waiting questions starved a feed: %+v", f)
					}
				}

				g.stop()
				if synctest.Wait(); s.a.Connections() > 0 {
					s.Errorf("%d connections outlive Run", s.a.Connections())
				}
			})
		})
	}
}

func TestMoreResourcesThanWatches(t *testing.T) {
	scripted(t, func(s *script) {
		cfg := s.config("configmaps")
		cfg.Replicas = cfg.Replicas[:1]
		g := s.gate(cfg)
		var items []observer.Item
		for _, resource := range replicatest.CustomResources {
			items = append(items, observer.Item{s.Put(resource, "default", "x")})
		}
		must(s, g.ObserveItems(s.Context(), observer.Question{Timeout: ample}, items).Err())
		if feeds := g.Feeds(); len(feeds) != 64 || feeds[0].Resource != "configmaps" || len(feeds[0].Restarts) > 0 {
			s.Errorf("%d feeds, want 64, and the configured one unbroken: %+v", len(feeds), feeds[0])
		}
	})
}
