package apiserver_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// history is one write of each kind, in this order.
type history struct{ old, overwritten, secret, write, doomed, deleted observer.Claim }

func (s *script) history() history {
	h := history{old: s.put("old"), overwritten: s.put("x"), secret: s.putSecret(), write: s.put("x"), doomed: s.put("y")}
	h.deleted = s.Delete(h.doomed)
	s.putSecret()
	return h
}

func edited(c observer.Claim, edit func(*observer.Claim)) observer.Claim {
	edit(&c)
	return c
}

func reached(c observer.Claim) observer.Claim { return expecting(observer.ExpectReached, unnamed(c)) }

func TestHealthyReplicas(t *testing.T) {
	for name, fault := range map[string]faults{"current": {}, "before 1.31": {NoPull: true}} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				s.a.Set(fault)
				s.b.Set(fault)
				g := s.gate(s.config("configmaps"))
				h := s.history()
				for _, c := range []observer.Claim{
					h.write, unnamed(h.write), h.overwritten, h.doomed, h.deleted, unnamed(h.deleted),
					expecting(observer.ExpectAny, h.write), expecting(observer.ExpectAny, h.deleted), reached(h.overwritten),
					latest("cm"), asItStands(h.write), expecting(observer.ExpectAny, asItStands(h.doomed)), asItStands(h.deleted),
					edited(h.overwritten, func(c *observer.Claim) { c.Printed = true }),
				} {
					g.want(ask(c), yes, "", observed, observed)
				}

				for text, c := range map[string]observer.Claim{
					"did not change that key or object": edited(h.old, func(c *observer.Claim) { c.Version = h.write.Version }),
					"another uid":                       edited(h.write, func(c *observer.Claim) { c.UID = h.old.UID }),
					"that name has another uid":         edited(asItStands(h.write), func(c *observer.Claim) { c.UID = h.old.UID }),
					"in namespace other":                edited(unnamed(h.write), func(c *observer.Claim) { c.Namespace = "other" }),
					"did not change configmaps":         {Version: h.secret.Version, Resource: "configmaps"},
					"is a write and not a delete":       expecting(observer.ExpectDelete, h.write),
					"--expect delete":                   expecting(observer.ExpectWrite, h.deleted),
					"still exists":                      expecting(observer.ExpectDelete, asItStands(h.write)),
				} {
					g.want(ask(c), observer.VerdictMismatch, text, mismatch, mismatch)
				}

				future := observer.Claim{Version: h.deleted.Version + 100, Resource: "configmaps"}
				g.want(ask(future), timeout, "", behind, behind)
				g.want(ask(reached(future)), timeout, "", behind, behind)
				g.want(ask(latest("confgmaps")), observer.VerdictInvalid, "did you mean configmaps")
			})
		})
	}
}

func TestEvidenceNamesItsProof(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.gate(s.config("configmaps"))
		h := s.history()
		for _, test := range []struct {
			claim observer.Claim
			// want is for the service, and then for the direct tier.
			want [2]string
		}{
			{h.old, [2]string{"event ADDED", "state "}},
			{unnamed(h.write), [2]string{"event MODIFIED", "event MODIFIED"}},
			{h.deleted, [2]string{"event DELETED", "event DELETED"}},
			{reached(h.old), [2]string{"position ", "position "}},
			{asItStands(h.write), [2]string{"state ", "state "}},
		} {
			for i, r := range g.passes(test.claim) {
				m := r.Tiers[0].Members[1]
				if got := fmt.Sprint(m.Evidence, " ", m.Event); got != test.want[i] || m.ID != s.b.Addr {
					s.Errorf("%+v: got %q from %q, want %q from %s", test.claim, got, m.ID, test.want[i], s.b.Addr)
				}
			}
		}
	})
}

func TestStaleCache(t *testing.T) {
	for name, fault := range map[string]faults{
		"held": heldConfigMaps, "held before 1.31": {Held: heldConfigMaps.Held, NoPull: true}, "cut off from etcd": {CutOff: true},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				g := s.gate(s.config("configmaps"))
				old, doomed := s.put("x"), s.put("y")
				s.b.Set(fault)
				write, deleted := s.put("x"), s.Delete(doomed)
				claims := []observer.Claim{write, unnamed(write), deleted, reached(write), latest("configmaps"), asItStands(write), asItStands(deleted)}
				for _, c := range claims {
					g.want(ask(c), timeout, s.b.Addr+" is behind", observed, behind)
				}
				g.want(observer.Question{Claim: write, Quorum: observer.Quorums{APIServer: 1}}, yes, "1 of 2")
				if !fault.CutOff {
					g.passes(old)
				}
				for _, c := range claims {
					s.b.Set(fault)
					s.put("z")
					meanwhile(func() { s.b.Set(faults{}) }, func() { g.passes(c) })
				}
			})
		})
	}
}

func TestQuietCacheIsComparedWithEtcd(t *testing.T) {
	scripted(t, func(s *script) {
		s.b.Set(faults{NoPull: true})
		g := s.gate(s.config("configmaps"))
		s.put("x")
		elsewhere := s.putSecret()
		elsewhere.Resource = "configmaps"
		for _, c := range []observer.Claim{latest("configmaps"), reached(elsewhere)} {
			for _, r := range g.passes(c) {
				if m := r.Tiers[0].Members[1]; m.ResourceVersion >= elsewhere.Version || c.Latest && r.Tiers[0].ResourceVersion != elsewhere.Version {
					s.Errorf("%+v passed as %+v, want a cache that rests before %d", c, r.Tiers[0], elsewhere.Version)
				}
			}
		}

		// The names are the same, and one version is not.
		s.b.Set(faults{NoPull: true, MissesEvents: true})
		s.put("x")
		s.putSecret()
		g.want(ask(latest("configmaps")), timeout, "", observed, behind)
	})
}

func TestCacheThatMissedAnEvent(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.gate(s.config("configmaps"))
		s.put("x")
		s.b.Set(faults{MissesEvents: true})
		write := s.put("x")
		s.b.Set(faults{})
		s.put("y")
		g.want(ask(asItStands(write)), observer.VerdictDiverged, "holds something else for that object", observed, diverged)
		for _, r := range g.both(ask(write)) {
			if r.OK {
				s.Errorf("the missed write passed: %s", r.Message)
			}
		}
	})
}

// The first replica has answered when the second makes its consistent read, which sees a later write.
func TestTargetThatRises(t *testing.T) {
	for name, claim := range map[string]observer.Claim{
		"bare": latest("configmaps"), "named": {Latest: true, Resource: "configmaps", Namespace: "default", Name: "x"},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				g := s.gate(s.config("configmaps"))
				s.put("x")
				s.b.Set(faults{CutOff: true})
				meanwhile(func() {
					s.a.Set(heldConfigMaps)
					s.put("x")
					s.b.Set(faults{})
				}, func() { g.want(ask(claim), timeout, "", behind, observed) })
			})
		})
	}
}

func TestNoHistory(t *testing.T) {
	for name, lose := range map[string]func(*script){
		"restart":       func(s *script) { s.b.Restart() },
		"cache rebuilt": func(s *script) { s.b.Rebuild() },
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				g := s.gate(s.config("configmaps"))
				h := s.history()
				g.passes(h.overwritten)
				lose(s)
				time.Sleep(10 * time.Millisecond) // For the break to reach the service.
				for _, r := range g.passes(h.write) {
					if m := r.Tiers[0].Members[1]; m.Evidence != observer.ByState {
						s.Errorf("the history outlived its watch: %+v", m)
					}
				}
				g.want(ask(h.overwritten), observer.VerdictExpired, "expect=reached", observed, observer.StateExpired)
				g.want(ask(unnamed(h.write)), observer.VerdictExpired, "--name", observed, observer.StateExpired)
				g.passes(reached(h.overwritten))
			})
		})
	}
}

func TestWatchThatEndsOnTimeIsResumed(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.gate(s.config("configmaps"))
		before := s.put("x")
		time.Sleep(70 * time.Second)
		for _, c := range []observer.Claim{s.put("x"), before} {
			g.passes(c)
		}
		for _, f := range g.Feeds() {
			if !f.Up || len(f.Restarts) > 0 {
				s.Errorf("the watch was not resumed: %+v", f)
			}
		}
	})
}

func TestSeveralConfiguredResources(t *testing.T) {
	scripted(t, func(s *script) {
		cfg := s.config("cm", "secrets")
		showed := make(chan string, 100)
		cfg.Listener = func(e tier.FeedEvent) {
			if e.Kind == tier.Showed {
				showed <- fmt.Sprint(e.Feed.Resource, " ", e.Version)
			}
		}
		g := s.gate(cfg)
		if feeds := g.Feeds(); len(feeds) != 4 || !g.Tried() {
			s.Errorf("tried %t, with the feeds %+v", g.Tried(), feeds)
		}
		secret := s.putSecret()
		g.passes(observer.Claim{Version: secret.Version})
		if got, want := <-showed, fmt.Sprint("secrets ", secret.Version); got != want {
			s.Errorf("the listener heard %q, want %q", got, want)
		}
		g.passes(observer.Claim{Latest: true})
		other := s.Put("leases", "default", "x")
		g.want(ask(observer.Claim{Version: other.Version}), observer.VerdictMismatch, "changed none of the configured resources")

		// A write may be in any one of them, while reached and latest need them all.
		s.b.Set(faults{Held: []string{"secrets"}})
		secret = s.putSecret()
		g.passes(observer.Claim{Version: s.put("x").Version})
		for _, c := range []observer.Claim{{Version: secret.Version}, {Version: secret.Version, Expect: observer.ExpectReached}, {Latest: true}} {
			g.want(ask(c), timeout, "in secrets", observed, behind)
		}

		s.gate(s.config("secrts")).want(ask(observer.Claim{Latest: true}), unavailable, "did you mean secrets")
	})
}

func TestCanaryIsObservedAndRemoved(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.gate(s.config())
		canary, tidy, err := g.Canary(s.Context(), "default")
		must(s, err)
		g.passes(canary)
		tidy(s.Context())
		g.passes(expecting(observer.ExpectDelete, asItStands(canary)))
	})
}
