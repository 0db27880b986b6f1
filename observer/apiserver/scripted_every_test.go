package apiserver_test

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicatest"
)

// askOnce asks as a program does that then ends.
func (s *script) askOnce(c observer.Claim) observer.Report {
	svc := serveOnce(s, s.config())
	defer svc.stop()
	return svc.ask(s, observer.Question{Claim: c, Timeout: observer.DefaultTimeout})
}

func TestEveryResource(t *testing.T) {
	for name, test := range map[string]struct {
		arrange func(*script)
		verdict observer.Verdict
		says    string
		covered int
	}{
		"more than a service watches": {func(s *script) { s.Aggregate("") }, yes, "2 of 2", 3 + len(replicatest.CustomResources)},
		"stale": {func(s *script) {
			s.b.Set(faults{Held: []string{"configmaps", "secrets"}})
			s.put("x")
			s.putSecret()
		}, timeout, "in configmaps, secrets", 3},
		"forbidden": {func(s *script) { s.Forbid(forbid("list", "secrets")) }, yes, "we may not list them: secrets", 3},
		"forbidden by one": {func(s *script) {
			s.b.Set(faults{Held: []string{"secrets"}, Refuses: "secrets"})
			s.putSecret()
		}, unavailable, "grant list on secrets", 3},
		"uneven":     {func(s *script) { s.b.Set(faults{Unserved: "secrets"}) }, yes, "only some replicas serve them: secrets", 2},
		"aggregated": {func(*script) {}, yes, "2 of 2", 3},
		"all forbidden": {func(s *script) {
			s.Forbid(func(verb, resource, _ string) bool { return verb == "list" && resource != "apiservices" })
		}, unavailable, "grant list", 3},
		"a silent replica": {func(s *script) { s.b.Set(faults{Silent: true}) }, timeout, "1 of 2", 3},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				s.Aggregate("example.com")
				test.arrange(s)
				r := s.askOnce(latest("*"))
				must(s, differs(r, test.verdict, test.says, nil))
				if covered := strings.Split(r.Tiers[0].Resource, ","); len(covered) != test.covered {
					s.Errorf("it covers %d resources, want %d", len(covered), test.covered)
				}
			})
		})
	}
}

func TestCategory(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.gate(s.config("settings"))
		for _, c := range []observer.Claim{latest("settings"), latest(""), {Version: s.putSecret().Version}} {
			if r := g.passes(c)[0]; r.Tiers[0].Resource != "configmaps,secrets" {
				s.Errorf("it covers %q", r.Tiers[0].Resource)
			}
		}
		if resources, _ := g.Expand(s.Context(), "settings"); !slices.Equal(resources, []string{"configmaps", "secrets"}) {
			s.Errorf("it stands for %q", resources)
		}
		g.want(ask(observer.Claim{Latest: true, Resource: "settings", Namespace: "default", Name: "x"}), observer.VerdictInvalid, "several resources")
		g.served(ask(latest("*")), observer.VerdictInvalid, "not offered by the service")

		// As for kubectl, a category is all of its resources or nothing.
		s.Forbid(forbid("list", "secrets"))
		must(s, differs(s.askOnce(latest("settings")), unavailable, "grant list on secrets", nil))
	})
}

func TestResourceThatOnlyASlowReplicaLists(t *testing.T) {
	scripted(t, func(s *script) {
		widgets := replicatest.CustomResources[0]
		s.a.Set(faults{Unserved: widgets})
		s.b.Set(faults{SlowDiscovery: 3 * time.Second})
		must(s, differs(s.askOnce(latest(widgets)), timeout, "does not serve that yet", nil))
		s.b.Set(faults{SlowDiscovery: time.Minute})
		must(s, differs(s.askOnce(latest(widgets)), unavailable, s.b.Addr, nil))
		s.b.Set(faults{Silent: true})
		must(s, differs(s.askOnce(latest(widgets)), observer.VerdictInvalid, "not a known resource", nil))
	})
}

func TestCachesWithoutAFindingTakeTurns(t *testing.T) {
	scripted(t, func(s *script) {
		cfg, requests := counting(s.config(), s.b.Addr, func(req *http.Request) bool {
			q := req.URL.Query()
			return q.Get("resourceVersion") == "1" || q.Get("resourceVersionMatch") == "Exact"
		})
		s.Aggregate("")
		svc := serveOnce(s, cfg)
		s.b.Set(faults{Held: replicatest.CustomResources})
		for _, resource := range replicatest.CustomResources {
			s.Put(resource, "default", "x")
		}
		time.AfterFunc(10*time.Second, func() { requests.Store(0) })
		must(s, differs(svc.ask(s, observer.Question{Claim: latest("*"), Timeout: 30 * time.Second}), timeout, "1 of 2", nil))
		if rate := requests.Load() / 20; rate == 0 || rate > 35 {
			s.Errorf("%d heartbeats and audits a second, want some, and at most 35", rate)
		}
	})
}

func TestARestoreIsFoundWhileCachesTakeTurns(t *testing.T) {
	scripted(t, func(s *script) {
		s.Aggregate("")
		s.a.Set(faults{NoPull: true})
		s.b.Set(faults{NoPull: true})
		kept := s.put("kept")
		s.putSecret()
		var restoring sync.WaitGroup
		defer restoring.Wait()
		restoring.Go(func() {
			time.Sleep(3 * time.Second)
			s.Restore(kept.Version)
			time.Sleep(600 * time.Millisecond)
			for range 100 {
				s.put("new") // From here on every audit passes.
			}
		})
		c := observer.Claim{Resource: "*", Version: kept.Version + 50, Expect: observer.ExpectReached}
		r := serveOnce(s, s.config()).ask(s, observer.Question{Claim: c, Timeout: time.Minute, WaitAll: true})
		must(s, differs(r, observer.VerdictDiverged, "in secrets", []observer.State{diverged, diverged}))
	})
}

// One replica is done at once, and the other is awaited until after the restore.
func TestARestoreIsFoundAfterTheProofs(t *testing.T) {
	scripted(t, func(s *script) {
		s.Aggregate("")
		held := replicatest.CustomResources[0]
		s.a.Set(faults{NoPull: true})
		s.b.Set(faults{Held: []string{held}})
		kept := s.Put(held, "default", "kept")
		s.putSecret()
		restore := time.AfterFunc(20*time.Second, func() { s.Restore(kept.Version) })
		defer restore.Stop()
		r := serveOnce(s, s.config()).ask(s, observer.Question{Claim: latest("*"), Timeout: time.Minute, WaitAll: true})
		must(s, differs(r, observer.VerdictDiverged, "as after a restore", []observer.State{diverged, diverged}))
	})
}

// No audit covers a write that a cache got after its proof, so only the comparison shows that it was lost.
func TestLatestFindsARestoreInACacheThatHasMovedSinceItsProof(t *testing.T) {
	for name, restored := range map[string]bool{"lost": true, "kept": false} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				s.Aggregate("")
				held := replicatest.CustomResources[0]
				s.b.Set(faults{Held: []string{held}})
				kept := s.Put(held, "default", "kept")
				defer time.AfterFunc(5*time.Second, func() { s.putSecret() }).Stop()
				defer time.AfterFunc(7*time.Second, func() { s.b.Set(faults{}) }).Stop()
				want, says := yes, "2 of 2"
				if restored {
					want, says = observer.VerdictDiverged, "its cache of secrets differs"
					defer time.AfterFunc(6*time.Second, func() { s.Restore(kept.Version) }).Stop()
				}
				r := serveOnce(s, s.config()).ask(s, observer.Question{Claim: latest("*"), Timeout: time.Minute})
				must(s, differs(r, want, says, nil))
			})
		})
	}
}

func TestEachCacheIsProvedOnce(t *testing.T) {
	scripted(t, func(s *script) {
		s.Aggregate("")
		cfg, requests := counting(s.config(), s.a.Addr, func(req *http.Request) bool { return strings.Contains(req.URL.Path, "/widget") })
		s.b.Set(heldConfigMaps)
		s.put("x")
		must(s, differs(serveOnce(s, cfg).ask(s, observer.Question{Claim: latest("*"), Timeout: ample}), timeout, "1 of 2", nil))
		if n := int(requests.Load()); n != 2*len(replicatest.CustomResources) {
			s.Errorf("%d requests for %d resources", n, len(replicatest.CustomResources))
		}
	})
}

func TestNoCacheIsBuiltForACRD(t *testing.T) {
	built, unbuilt := replicatest.CustomResources[0], replicatest.CustomResources[1]
	for name, test := range map[string]struct {
		shown []string
		asked bool
	}{
		"it shows its caches": {[]string{"namespaces", built + ".example.com"}, false},
		"it shows some":       {[]string{built + ".example.com"}, true},
		"it shows none":       {nil, true},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				s.Aggregate("")
				s.b.Set(faults{ShowsCaches: test.shown})
				cfg, requests := counting(s.config(), s.b.Addr, func(req *http.Request) bool { return strings.HasSuffix(req.URL.Path, unbuilt) })
				svc := serveOnce(s, cfg)
				must(s, svc.ask(s, ask(latest("*"))).Err())
				must(s, svc.Diff(s.Context(), observer.DiffOptions{}).Err())
				if asked := requests.Load() > 0; asked != test.asked {
					s.Errorf("it got %d requests", requests.Load())
				}
				s.b.Set(faults{ShowsCaches: test.shown, Held: []string{built}})
				s.Put(built, "default", "x")
				must(s, differs(s.askOnce(latest("*")), timeout, built, nil))
			})
		})
	}
}

func TestAQuestionScrapesOnce(t *testing.T) {
	scripted(t, func(s *script) {
		s.Aggregate("")
		s.b.Set(faults{ShowsCaches: []string{"namespaces"}})
		cfg, scrapes := counting(s.config(), s.b.Addr, func(req *http.Request) bool { return req.URL.Path == "/metrics" })
		svc, built := serveOnce(s, cfg), replicatest.CustomResources[0]
		if must(s, svc.ask(s, ask(latest("*"))).Err()); scrapes.Load() != 1 {
			s.Errorf("%d scrapes", scrapes.Load())
		}
		// What an earlier question saw does not count.
		s.b.Set(faults{ShowsCaches: []string{"namespaces", built + ".example.com"}, MissesEvents: true})
		s.Put(built, "default", "x")
		if r := svc.Diff(s.Context(), observer.DiffOptions{}); r.Verdict != observer.VerdictDiverged {
			s.Errorf("got %s", r.Message)
		}
	})
}

func TestASweepOutlastsItsConnections(t *testing.T) {
	scripted(t, func(s *script) {
		s.Aggregate("")
		var requests atomic.Int64
		cfg := tapped(s.config(), func(req *http.Request) func() {
			// No connection lasts for all the resources.
			if strings.Contains(req.URL.Path, "/widget") && req.URL.Host == s.b.Addr && requests.Add(1)%60 == 0 {
				s.b.Disconnect()
			}
			return nil
		})
		must(s, serveOnce(s, cfg).ask(s, ask(latest("*"))).Err())
	})
}

func TestReachedIsProvedInEachNamespace(t *testing.T) {
	scripted(t, func(s *script) {
		s.a.Set(faults{NoPull: true})
		s.b.Set(faults{NoPull: true, Held: []string{"configmaps"}})
		write := expecting(observer.ExpectReached, s.Put("configmaps", "shop", "x"))
		svc := serveOnce(s, s.config())
		var held observer.Report
		meanwhile(func() { held = svc.ask(s, observer.Question{Claim: write, Timeout: ample}) }, func() {
			// This one opens the cache in a quiet namespace, and keeps it open.
			quiet := write
			quiet.Namespace, quiet.Expect = "quiet", observer.ExpectWrite
			svc.ask(s, observer.Question{Claim: quiet, Timeout: ample, WaitAll: true})
		})
		must(s, differs(held, timeout, "1 of 2", nil))
	})
}

func TestASweepKeepsACacheThatWasAheadDiverged(t *testing.T) {
	scripted(t, func(s *script) {
		s.Aggregate("example.com")
		kept := s.put("kept")
		s.put("lost")
		s.b.Set(faults{Silent: true})
		var r observer.Report
		meanwhile(func() {
			time.Sleep(ample)
			s.Restore(kept.Version)
			time.Sleep(2 * time.Second)
			s.putSecret()
			s.a.Disconnect()
		}, func() {
			r = serveOnce(s, s.config()).ask(s, observer.Question{Claim: latest("*"), Timeout: 2 * ample, WaitAll: true})
		})
		must(s, differs(r, observer.VerdictDiverged, "as after a restore", nil))
	})
}

// A replica that has just started refuses everybody, before it has shown who it is.
func TestASweepOutlastsTheRefusalOfANewConnection(t *testing.T) {
	scripted(t, func(s *script) {
		s.Aggregate("")
		var requests atomic.Int64
		cfg := tapped(s.config(), func(req *http.Request) func() {
			if strings.Contains(req.URL.Path, "/widget") && requests.Add(1) == 20 {
				s.a.Disconnect()
			} else if req.URL.Path == "/api" && requests.Load() >= 20 {
				req.URL.Path = "/nothing"
			}
			return nil
		})
		cfg.Replicas = cfg.Replicas[:1]
		if r := serveOnce(s, cfg).ask(s, ask(latest("*"))); r.OK {
			s.Errorf("got %s", r.Message)
		}
	})
}

func TestReplicasThatHaveOnlyCustomResourcesShareATarget(t *testing.T) {
	scripted(t, func(s *script) {
		s.Aggregate("")
		s.Forbid(func(verb, resource, _ string) bool {
			return verb == "list" && !strings.HasPrefix(resource, "widget") && resource != "apiservices"
		})
		first, second := replicatest.CustomResources[0], replicatest.CustomResources[1]
		s.a.Set(faults{ShowsCaches: []string{"namespaces", first + ".example.com"}})
		s.b.Set(faults{ShowsCaches: []string{"namespaces", second + ".example.com"}})
		cfg, requests := counting(s.config(), s.b.Addr, func(req *http.Request) bool { return strings.HasSuffix(req.URL.Path, first) })
		if must(s, serveOnce(s, cfg).ask(s, ask(latest("*"))).Err()); requests.Load() == 0 {
			s.Error("the replicas were asked about no resource in common")
		}
	})
}
