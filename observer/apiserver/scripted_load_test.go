package apiserver_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicatest"
)

// counting counts the requests to one replica that match.
func counting(cfg apiserver.Config, addr string, match func(*http.Request) bool) (apiserver.Config, *atomic.Int64) {
	var n atomic.Int64
	return tapped(cfg, func(req *http.Request) func() {
		if req.URL.Host == addr && match(req) {
			n.Add(1)
		}
		return nil
	}), &n
}

func anyRequest(*http.Request) bool { return true }

// isFullList matches a list of all of a resource.
func isFullList(req *http.Request) bool {
	q := req.URL.Query()
	return req.URL.Path == "/api/v1/configmaps" && !q.Has("watch") && !q.Has("fieldSelector")
}

var forty = append([]string{"configmaps", "secrets"}, replicatest.CustomResources[:38]...)

// idle returns a gate whose resources have come to share their heartbeats and audits.
func (s *script) idle(cfg apiserver.Config) *gate {
	g := s.gate(cfg)
	time.Sleep(5 * time.Second)
	return g
}

func TestIdleResourcesShareTheirHeartbeatsAndAudits(t *testing.T) {
	for name, fault := range map[string]faults{"healthy": {}, "stale": {Held: forty}, "cut off from etcd": {CutOff: true}} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				cfg, requests := counting(s.config(), s.b.Addr, anyRequest)
				svc := serve(s, cfg)
				for _, resource := range forty {
					must(s, svc.ask(s, ask(s.Put(resource, "default", "x"))).Err())
				}
				time.Sleep(5 * time.Second)
				s.b.Set(fault)
				for _, resource := range forty {
					s.Put(resource, "default", "x")
				}
				requests.Store(0)
				for range 30 {
					time.Sleep(time.Second)
					if feeds := svc.Feeds(); len(feeds) != 80 || slices.ContainsFunc(feeds, func(f tier.FeedStatus) bool { return !f.Up }) {
						s.Fatalf("want 80 feeds that are up: %+v", feeds)
					}
				}
				if rate := float64(requests.Load()) / 30; rate > 7 {
					s.Errorf("%.1f requests a second, want at most 7", rate)
				}
			})
		})
	}
}

func TestSessionsThatBeginWithoutEtcdShareThemToo(t *testing.T) {
	scripted(t, func(s *script) {
		cfg, heartbeats := counting(s.config(forty...), s.b.Addr, func(req *http.Request) bool { return req.URL.Query().Get("resourceVersionMatch") != "" })
		s.idle(cfg)
		s.b.Set(faults{CutOff: true})
		s.b.Disconnect()
		time.Sleep(10 * time.Second)
		heartbeats.Store(0)
		if time.Sleep(10 * time.Second); heartbeats.Load() > 50 {
			s.Errorf("%d heartbeats and audits in 10 s", heartbeats.Load())
		}
	})
}

func TestASilentReplicaShowsForIdleResources(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.idle(s.config(forty...))
		s.b.Set(faults{Silent: true})
		time.Sleep(2100 * time.Millisecond)
		for _, f := range g.Feeds() {
			if f.Up != (f.Member.Name == s.a.Addr) {
				s.Errorf("%s on %s: up is %v", f.Resource, f.Member.Name, f.Up)
			}
		}
	})
}

func TestAYesForAnIdleResourceHasAnAuditOfItsOwn(t *testing.T) {
	scripted(t, func(s *script) {
		cfg, audits := counting(s.config(forty...), s.b.Addr, func(req *http.Request) bool {
			return req.URL.Query().Get("resourceVersionMatch") == "Exact" && req.URL.Path == "/api/v1/namespaces/rvobserver-probe/configmaps"
		})
		g := s.idle(cfg)
		write := s.put("x")
		s.putSecret() // The shared audit now goes to Secrets.
		time.Sleep(time.Second)
		audits.Store(0)
		must(s, g.ask(s, observer.Question{Claim: write, Timeout: 20 * time.Millisecond}).Err())
		if audits.Load() == 0 {
			s.Error("a yes without an audit")
		}
		// Questions that keep coming are answered from memory again.
		ended, end := context.WithCancel(s.Context())
		end()
		for i := range 50 {
			time.Sleep(100 * time.Millisecond)
			if !g.Observe(ended, ask(write)).OK {
				s.Fatalf("question %d had to wait", i)
			}
		}
	})
}

// An audit that lapses just after it was counted on would hold the answer up until the next.
func TestAQuestionNeverWaitsForTheSchedule(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.idle(s.config("configmaps", "secrets"))
		for rest := 2 * time.Second; rest < 3500*time.Millisecond; rest += 37 * time.Millisecond {
			time.Sleep(rest)
			s.b.Set(heldConfigMaps)
			write := s.put("x")
			s.putSecret()
			time.Sleep(time.Millisecond)
			time.AfterFunc(100*time.Millisecond, func() { s.b.Set(faults{}) })
			must(s, g.ask(s, observer.Question{Claim: write, Timeout: 120 * time.Millisecond}).Err())
		}
	})
}

func TestARestoreIsFoundForEveryIdleCache(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.idle(s.config(forty...))
		kept := s.put("kept")
		var lost []observer.Claim
		for _, resource := range forty[1:] {
			lost = append(lost, s.Put(resource, "default", "lost"))
		}
		time.Sleep(time.Second)
		s.Restore(kept.Version)
		time.Sleep(600 * time.Millisecond)
		for range 100 {
			s.put("new") // From here on every audit passes.
		}
		for _, c := range lost {
			g.wantServed(ask(c), observer.VerdictDiverged, "restore", diverged, diverged)
		}
	})
}

func TestALostEventIsFoundForAnIdleResource(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.idle(s.config(forty...))
		for _, resource := range forty[:3] {
			s.b.Set(faults{MissesEvents: true})
			s.Put(resource, "default", "x")
			s.b.Set(faults{})
			time.Sleep(2500 * time.Millisecond)
			if !slices.ContainsFunc(g.Feeds(), func(f tier.FeedStatus) bool { return f.Resource[:7] == resource[:7] && f.State == diverged }) {
				s.Errorf("the loss in %s was not found", resource)
			}
		}
	})
}

func TestAStaleCacheIsNeverListed(t *testing.T) {
	for name, test := range map[string]struct{ a, b faults }{
		"one replica":  {faults{}, heldConfigMaps},
		"all replicas": {heldConfigMaps, heldConfigMaps},
		"before 1.31":  {faults{NoPull: true}, faults{NoPull: true, Held: []string{"configmaps"}}},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				cfg, lists := counting(s.config("configmaps"), s.b.Addr, isFullList)
				g := s.gate(cfg)
				s.a.Set(test.a)
				s.b.Set(test.b)
				s.put("x")
				s.putSecret()
				if r := g.ask(s, observer.Question{Claim: latest("configmaps"), Timeout: ample}); r.OK || r.Tiers[0].Members[1].State != behind || lists.Load() > 0 {
					s.Errorf("%d lists, and %s: %s", lists.Load(), r.Verdict, r.Message)
				}
				meanwhile(func() {
					s.a.Set(faults{NoPull: test.a.NoPull})
					s.b.Set(faults{NoPull: test.b.NoPull})
				}, func() { g.passes(latest("configmaps")) })
			})
		})
	}
}

func TestOldVersionsShareAReplay(t *testing.T) {
	for name, test := range map[string]struct {
		order   func(claims []observer.Claim)
		pause   time.Duration
		replays int64
	}{
		"together":                 {func([]observer.Claim) {}, 0, 1},
		"one by one":               {func([]observer.Claim) {}, 20 * time.Millisecond, 1},
		"each older than the last": {slices.Reverse[[]observer.Claim], 20 * time.Millisecond, 2},
		"in any order": {func(c []observer.Claim) {
			rand.New(rand.NewPCG(1, 1)).Shuffle(len(c), func(i, j int) { c[i], c[j] = c[j], c[i] })
		}, time.Millisecond, 2},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				var claims []observer.Claim
				for range 200 {
					s.putSecret() // The margin stays within the history.
				}
				for range 50 {
					// Every other version is that of a Secret.
					claims = append(claims, unnamed(s.put("x")), observer.Claim{Version: s.putSecret().Version, Resource: "configmaps"})
				}
				first := claims[0].Version
				for range 500 {
					s.put("x")
				}
				test.order(claims)
				cfg, watches := counting(s.config("configmaps"), s.b.Addr, isWatch)
				g := s.gate(cfg)
				watches.Store(0)
				var asking sync.WaitGroup
				for _, c := range claims {
					want := [...]observer.Verdict{yes, observer.VerdictMismatch}[(c.Version-first)%2]
					asking.Go(func() { g.wantServed(ask(c), want, "") })
					time.Sleep(test.pause)
				}
				if asking.Wait(); watches.Load() > test.replays {
					s.Errorf("%d replays, want at most %d", watches.Load(), test.replays)
				}
			})
		})
	}
}

func TestASharedReplayExpiresOnlyWhatIsTooOld(t *testing.T) {
	scripted(t, func(s *script) {
		var items []observer.Item
		for i := range 20 {
			if i == 10 {
				s.a.Rebuild()
				s.b.Rebuild()
			}
			items = append(items, observer.Item{unnamed(s.put("x"))})
		}
		g := s.gate(s.config("configmaps"))
		// The margin of the second watch reaches past the start of the history.
		must(s, g.ask(s, ask(items[15][0])).Err())
		must(s, g.ask(s, ask(items[10][0])).Err())
		for i, r := range g.ObserveItems(s.Context(), observer.Question{}, items).Items {
			if want := map[bool]observer.Verdict{true: observer.VerdictExpired, false: yes}[i < 10]; r.Verdict != want {
				s.Errorf("write %d: got %s, want %s: %s", i, r.Verdict, want, r.Message)
			}
		}
	})
}

func TestABurstOverManyScopesHoldsNobodyUp(t *testing.T) {
	for name, claim := range map[string]observer.Claim{"that can be answered": {Latest: true}, "that wait": {Version: 1 << 40}} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				s.Forbid(func(_, resource, namespace string) bool { return resource == "configmaps" && namespace == "" })
				cfg := s.config()
				cfg.Replicas = cfg.Replicas[:1]
				svc := serve(s, cfg)
				must(s, svc.ask(s, ask(s.put("x"))).Err())
				ctx, stop := context.WithCancel(s.Context())
				var burst sync.WaitGroup
				defer burst.Wait()
				defer stop()
				for i := range 300 {
					c := claim
					c.Resource, c.Namespace = "configmaps", fmt.Sprint("burst-", i)
					burst.Go(func() { svc.Observe(ctx, observer.Question{Claim: c, Timeout: time.Minute}) })
				}
				time.Sleep(time.Second)
				var items []observer.Item
				for _, resource := range replicatest.CustomResources[:8] {
					items = append(items, observer.Item{s.Put(resource, "default", "x")})
				}
				must(s, svc.ObserveItems(s.Context(), observer.Question{Timeout: time.Second}, items).Err())
			})
		})
	}
}
