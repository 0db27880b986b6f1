package apiserver_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicatest"
)

// miss makes b skip what do writes. Both caches then move on.
func (s *script) miss(do func()) observer.Claim {
	s.b.Set(faults{MissesEvents: true})
	do()
	s.b.Set(faults{})
	return s.put("later")
}

func (g *gate) wantServed(q observer.Question, verdict observer.Verdict, text string, states ...observer.State) {
	g.t.Helper()
	q.WaitAll = true
	if err := differs(g.ask(g.t, q), verdict, text, states); err != nil {
		g.t.Error(err)
	}
}

func TestLostEvent(t *testing.T) {
	for kind, lose := range map[string]func(*script, observer.Claim){
		"create": func(s *script, _ observer.Claim) { s.put("x") },
		"update": func(s *script, _ observer.Claim) { s.put("old") },
		"delete": func(s *script, old observer.Claim) { s.Delete(old) },
	} {
		for name, repair := range map[string]func(*script){
			"a restart": func(s *script) { s.b.Restart() },
			"a write":   func(s *script) { s.put("x"); s.put("old") },
		} {
			t.Run(kind+", until "+name, func(t *testing.T) {
				scripted(t, func(s *script) {
					g := s.gate(s.config("configmaps"))
					old := s.put("old")
					later := s.miss(func() { lose(s, old) })
					time.Sleep(time.Second)
					if feeds := g.Feeds(); feeds[0].State != "" || feeds[1].State != diverged {
						s.Errorf("with nobody asking, the feeds are %+v", feeds)
					}

					s.b.Disconnect() // which repairs nothing
					time.Sleep(5 * time.Second)
					g.wantServed(ask(latest("configmaps")), observer.VerdictDiverged, "missed an event", observed, diverged)
					g.wantServed(stopping(s.a.Addr), observer.VerdictDiverged, "do not stop")
					g.wantServed(stopping(s.b.Addr), yes, "safe to stop")
					g.wantServed(ask(later), yes, "")
					g.wantServed(ask(observer.Claim{Latest: true, Resource: "configmaps", Namespace: "other"}), yes, "")

					repair(s)
					time.Sleep(time.Millisecond)
					g.wantServed(ask(latest("configmaps")), yes, "")
				})
			})
		}
	}
}

func TestLostEventIsFoundByTheNextQuestion(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.gate(s.config("configmaps"))
		s.miss(func() { s.put("x") })
		time.Sleep(time.Millisecond)
		g.wantServed(ask(latest("configmaps")), observer.VerdictDiverged, "missed an event", observed, diverged)
	})
}

func TestLostEventThatNoOtherFollows(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.gate(s.config("configmaps"))
		s.b.Set(faults{MissesEvents: true})
		s.put("x")
		s.b.Set(faults{})
		s.putSecret()
		time.Sleep(time.Millisecond)
		g.wantServed(ask(latest("configmaps")), observer.VerdictDiverged, "missed an event", observed, diverged)
	})
}

// A GOAWAY ends a session at any moment.
func TestLostEventWhileAWatchIsBroken(t *testing.T) {
	for whose, broken := range map[string]func(*script) []*replicatest.Replica{
		"its own":     func(s *script) []*replicatest.Replica { return []*replicatest.Replica{s.b} },
		"the other's": func(s *script) []*replicatest.Replica { return []*replicatest.Replica{s.a} },
		"both":        func(s *script) []*replicatest.Replica { return []*replicatest.Replica{s.a, s.b} },
	} {
		for _, lost := range []bool{true, false} {
			t.Run(fmt.Sprint(whose, ", lost: ", lost), func(t *testing.T) {
				scripted(t, func(s *script) {
					g := s.gate(s.config("configmaps"))
					g.passes(latest("configmaps")) // The service has compared the caches, and does not again for this.
					for _, r := range broken(s) {
						r.Disconnect()
					}
					synctest.Wait()
					s.b.Set(faults{MissesEvents: lost})
					s.put("x")
					s.b.Set(faults{})
					s.put("later")
					time.Sleep(time.Second)
					if lost {
						g.wantServed(ask(latest("configmaps")), observer.VerdictDiverged, "missed an event", observed, diverged)
					} else {
						g.wantServed(ask(latest("configmaps")), yes, "")
					}
				})
			})
		}
	}
}

func TestLostEventOfAnObjectThatWeMayNotRead(t *testing.T) {
	scripted(t, func(s *script) {
		s.Forbid(forbid("get", "configmaps"))
		g := s.gate(s.config("configmaps"))
		s.miss(func() { s.put("x") })
		time.Sleep(time.Second)
		g.wantServed(ask(latest("configmaps")), observer.VerdictDiverged, "or grant get", observed, diverged)
		s.put("x")
		g.wantServed(ask(latest("configmaps")), yes, "")
	})
}

func TestAStaleCacheHasLostNothing(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.gate(s.config("configmaps"))
		s.b.Set(heldConfigMaps)
		s.Delete(s.put("x"))
		s.put("y")
		g.want(ask(latest("configmaps")), timeout, "", observed, behind)
		s.b.Set(faults{})
		g.passes(latest("configmaps"))
	})
}

// These need no watch that saw it happen, so a new check finds them too.
func TestLostEventOfANamedObject(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.gate(s.config("configmaps"))
		old := s.put("old")
		var made observer.Claim
		s.miss(func() { s.Delete(old); made = s.put("x") })
		status := latest("configmaps")
		status.Deleted.Name, status.Deleted.UID = old.Name, old.UID
		for _, c := range []observer.Claim{made, expecting(observer.ExpectAny, asItStands(old)), expecting(observer.ExpectDelete, asItStands(old)), status} {
			g.want(ask(c), observer.VerdictDiverged, "restart this replica", observed, diverged)
		}
		g.want(ask(unnamed(made)), observer.VerdictDiverged, "")
	})
}

func TestStatusOfADelete(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.gate(s.config("configmaps"))
		old, status := s.put("x"), latest("configmaps")
		status.Deleted.Name, status.Deleted.UID = old.Name, old.UID
		g.want(ask(status), observer.VerdictMismatch, "still exists") // as after a dry run
		s.Delete(old)
		s.put("x")
		s.Put("configmaps", "other", "x")
		g.passes(status)
	})
}

func TestSeveralResourcesAreEachCompared(t *testing.T) {
	for name, resource := range map[string]string{"another object": "configmaps", "of another resource": "secrets"} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				g := s.gate(s.config("configmaps", "secrets"))
				before := s.put("before")
				write := s.put("lost")
				time.Sleep(100 * time.Millisecond)
				// The restore ends, and the counter catches up, between two audits.
				s.Restore(before.Version)
				s.b.Rebuild()
				time.Sleep(100 * time.Millisecond)
				s.Put(resource, "default", "other")
				s.put("later")
				s.putSecret()
				time.Sleep(10 * time.Millisecond)
				g.wantServed(ask(observer.Claim{Version: write.Version}), observer.VerdictDiverged, "other changes at that version")
			})
		})
	}
}

func TestPresence(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.gate(s.config("configmaps"))
		there := asItStands(s.put("x"))
		misspelt := there
		misspelt.Name = "y"
		g.passes(there)
		g.want(ask(expecting(observer.ExpectAny, misspelt)), yes, "the key or object is absent")
		g.want(ask(misspelt), observer.VerdictMismatch, "it is absent")
	})
}
