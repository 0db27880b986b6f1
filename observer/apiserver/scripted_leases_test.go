package apiserver_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
)

func (s *script) discovering() apiserver.Config {
	return apiserver.Config{REST: s.REST(), Resources: []string{"configmaps"}}
}

// unlist gives the third replica a fault, and takes it off the list as the others would.
func (s *script) unlist(fault faults) {
	s.c.Set(fault)
	time.Sleep(25 * time.Second)
	s.List(s.a.Addr, s.b.Addr)
}

// wantQuiet is want for a yes without a warning.
func (g *gate) wantQuiet(q observer.Question, count string) {
	g.t.Helper()
	for _, r := range g.want(q, yes, count) {
		if len(r.Warnings) > 0 {
			g.t.Errorf("a sound cluster has the warnings %q", r.Warnings)
		}
	}
}

// ways are where the address of a replica that has left the list can be found.
var ways = map[string]func(*script){
	"the earlier list": func(*script) {},
	"its Node":         func(s *script) { s.AddNodes(); s.Compact() },
	"its Lease":        func(s *script) { s.c.PeerAddr = s.c.Addr; s.Compact() },
}

// In an upgrade, only the newer replicas give their address in their Lease. The others have no claim to that Lease.
func TestTheAddressInTheNewestLeaseIsTried(t *testing.T) {
	for name, fault := range map[string]faults{"the others renew": {}, "another's Lease has lapsed": {CutOff: true}} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				s.ListAlways(s.a.Addr, s.b.Addr)
				time.Sleep(time.Millisecond)
				s.c.PeerAddr = s.c.Addr
				s.c.Restart()
				s.c.Set(heldConfigMaps)
				write := unnamed(s.put("x"))
				time.Sleep(time.Second)
				s.b.Set(fault)
				time.Sleep(2 * lapse)
				s.gate(s.discovering()).want(ask(write), timeout, s.c.Addr+" is behind")
			})
		})
	}
}

func TestReplicaThatHasLeftTheListIsFound(t *testing.T) {
	for way, arrange := range ways {
		for name, test := range map[string]struct {
			fault   faults
			verdict observer.Verdict
			text    string
		}{
			"cut off":       {faults{CutOff: true}, timeout, "192.0.2.3:6443 is behind"},
			"crashed":       {faults{Down: true}, yes, "2 of 2"},
			"its host died": {faults{Silent: true}, yes, "2 of 2"},
		} {
			t.Run(name+", by "+way, func(t *testing.T) {
				scripted(t, func(s *script) {
					s.unlist(test.fault)
					time.Sleep(15 * time.Second)
					arrange(s)
					g := s.gate(s.discovering())
					if test.verdict == yes {
						g.wantQuiet(ask(s.put("x")), test.text)
					}
					g.want(ask(s.put("x")), test.verdict, test.text)
					if r := g.Diff(s.Context(), observer.DiffOptions{Timeout: ample}); r.OK != (test.verdict == yes) {
						s.Errorf("diff says %s", r.Message)
					}
					if feeds := g.Feeds(); len(feeds) != 3 && (test.verdict != yes || way == "its Node") {
						s.Errorf("the status has %+v", feeds)
					}
				})
			})
		}
	}
}

func TestReplicaThatHasJustStopped(t *testing.T) {
	for into := range 10 { // The seconds since its last renewal decide which Lease is the newest.
		t.Run(fmt.Sprint(into), func(t *testing.T) {
			scripted(t, func(s *script) {
				time.Sleep(time.Duration(into)*time.Second + time.Second/2)
				s.c.Set(faults{Down: true})
				s.List(s.a.Addr, s.b.Addr)
				q := observer.Question{Claim: s.put("x"), Timeout: time.Second}
				must(s, differs(serveOnce(s, s.discovering()).ask(s, q), yes, "2 of 2", nil))
			})
		})
	}
}

// Before Kubernetes 1.35, its Lease stays. Behind a balancer, only the lapse of that shows it to be gone.
func TestCommandsDefaultTimeoutOutlastsALease(t *testing.T) {
	for into := range 10 { // The seconds since its last renewal.
		t.Run(fmt.Sprint(into), func(t *testing.T) {
			inTheList(t, func(h *hosted) {
				time.Sleep(time.Duration(into) * time.Second)
				h.Rotate(h.a, h.b)
				h.c.Set(faults{Down: true})
				q := observer.Question{Claim: h.put("x"), Timeout: 30 * time.Second}
				must(h, differs(serveOnce(h.script, h.cfg).ask(h, q), yes, "2 of 2", nil))
			})
		})
	}
}

func TestLeaseWithoutAnAddress(t *testing.T) {
	scripted(t, func(s *script) {
		s.unlist(faults{CutOff: true})
		time.Sleep(time.Minute)
		s.Compact()
		cfg := s.discovering()
		g := s.gate(cfg)
		g.want(ask(s.put("x")), timeout, "cp3 is unreachable: its Lease has lapsed", observed, observed, unreachable)
		g.want(stopping("cp3"), yes, "safe to stop cp3")
		g.want(stopping(s.a.Addr), timeout, "do not stop")
		g.stop()

		cfg.MinReplicas = 2
		s.gate(cfg).wantQuiet(ask(s.put("x")), "2 of 2")
	})
}

func TestReplicaThatWasReplaced(t *testing.T) {
	scripted(t, func(s *script) {
		s.b.Set(faults{Down: true, NoLease: true})
		s.unlist(faults{Down: true})
		s.b.Join()
		time.Sleep(time.Minute)
		s.Compact()
		s.gate(s.discovering()).wantQuiet(ask(s.put("x")), "2 of 2")
	})
}

func TestKubeconfigLeadsToTheReplicaThatHasLeftTheList(t *testing.T) {
	for name, server := range map[string]func(*script) string{
		"its own address": func(s *script) string { return s.c.Addr },
		"a balancer":      func(s *script) string { s.Balance(front, s.Replicas...); return front },
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				s.unlist(faults{CutOff: true})
				time.Sleep(time.Minute)
				cfg := s.discovering()
				if cfg.REST.Host = "https://" + server(s); name == "a balancer" {
					s.Route(s.c.Addr, nil) // Its own address refuses us.
				}
				for range 10 {
					q := observer.Question{Claim: s.put("x"), Timeout: ample}
					must(s, differs(serveOnce(s, cfg).ask(s, q), timeout, "2 of 3", nil))
				}
			})
		})
	}
}

func TestStatusAndStoppingExpectAReplicaOnEveryNode(t *testing.T) {
	scripted(t, func(s *script) {
		s.AddNodes()
		g := s.gate(s.discovering())
		g.want(stopping("cp1"), yes, "safe to stop "+s.a.Addr)

		s.c.Set(faults{Down: true, NoLease: true})
		s.List(s.a.Addr, s.b.Addr)
		time.Sleep(3 * time.Second)
		g.wantQuiet(ask(s.put("x")), "2 of 2")
		g.want(stopping("cp1"), timeout, "cp3 is unreachable: it is a Node of the control plane")
		g.want(stopping("cp3"), yes, "safe to stop cp3")
		if feeds := g.Feeds(); len(feeds) != 3 || feeds[0].Member.Name != "cp3" || feeds[0].State != unreachable {
			s.Errorf("the status has %+v", feeds)
		}
	})
}

func TestStoppingWaitsForTheNodes(t *testing.T) {
	scripted(t, func(s *script) {
		s.AddNodes()
		var failing atomic.Bool
		failing.Store(true)
		cfg := s.discovering()
		cfg.REST.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(req *http.Request) (*http.Response, error) {
				if req.URL.Path == "/api/v1/nodes" && failing.Load() {
					// So answers a replica that has just started.
					return &http.Response{StatusCode: http.StatusTooManyRequests, Body: http.NoBody}, nil
				}
				return next.RoundTrip(req)
			})
		})
		g := s.gate(cfg)
		g.wantQuiet(ask(s.put("x")), "3 of 3")
		g.want(stopping(s.a.Addr), timeout, "the Nodes of the control plane cannot be read")
		meanwhile(func() { failing.Store(false) }, func() { g.want(stopping(s.a.Addr), yes, "safe to stop") })
	})
}

func TestDrainingReplicaDoesNotTakeAnothersPlace(t *testing.T) {
	inTheList(t, func(h *hosted) {
		h.Rotate(h.a, h.b)
		h.c.Set(heldConfigMaps)
		g := h.gate(h.cfg)
		write := h.put("x")
		var served observer.Report
		meanwhile(func() { h.b.Set(faults{Draining: true, NoLease: true}) }, func() {
			served = g.ask(h, observer.Question{Claim: write, Timeout: ample})
		})
		must(h, differs(served, timeout, "2 of 3", nil))
		g.want(ask(write), timeout, "2 of 3")

		// Before Kubernetes 1.35 it keeps its Lease.
		h.b.Set(faults{Draining: true})
		h.c.Set(faults{})
		h.Rotate(h.Replicas...)
		h.gate(h.cfg).wantQuiet(ask(write), "3 of 3")
	})
}

func TestNamedBalancerThatSticksToOneReplica(t *testing.T) {
	scripted(t, func(s *script) {
		s.Balance(front, s.a)
		cfg := s.config("configmaps")
		cfg.Replicas = []string{front}
		s.gate(cfg).wantQuiet(ask(s.put("x")), "3 of 3")

		s.unlist(faults{CutOff: true})
		time.Sleep(time.Minute)
		s.gate(cfg).want(ask(s.put("x")), timeout, s.c.Addr+" is behind")

		// A replica's own address is a choice of that replica.
		cfg.Replicas = []string{s.a.Addr}
		s.gate(cfg).wantQuiet(ask(s.put("x")), "1 of 1")
	})
}

// A clean stop of any replica empties the list for a while, if they all advertise one address.
func TestEmptyListLeavesTheKubeconfigsServer(t *testing.T) {
	scripted(t, func(s *script) {
		h := hostedBy(s)
		h.List([]string{}...)
		h.gate(h.cfg).wantQuiet(ask(h.put("x")), "3 of 3")
	})
}

func TestWithoutTheListTheKubeconfigsServerMustLeadToAll(t *testing.T) {
	for text, arrange := range map[string]func(*script){
		"there is no EndpointSlice":   func(s *script) { s.List() },
		"grant get on endpointslices": func(s *script) { s.Forbid(forbid("get", "endpointslices")) },
	} {
		t.Run(text, func(t *testing.T) {
			scripted(t, func(s *script) {
				arrange(s)
				s.gate(s.discovering()).want(ask(s.put("x")), timeout, text, observed, unreachable, unreachable)
				h := hostedBy(s)
				h.gate(h.cfg).wantQuiet(ask(s.put("x")), "3 of 3")
			})
		})
	}
}

// While it is the only entry of the list, an address may be a balancer's. Once taken for one, it would stay so.
func TestTheLastListedReplicaKeepsItsOwnAddress(t *testing.T) {
	scripted(t, func(s *script) {
		s.ListAlways(s.a.Addr)
		time.Sleep(11 * time.Second)
		s.c.Set(faults{Down: true})
		s.Balance(front, s.a, s.b)
		cfg := s.discovering()
		cfg.REST.Host = "https://" + front
		g := s.gate(cfg)
		time.Sleep(2 * time.Second)

		s.ListAlways(s.a.Addr, s.b.Addr)
		time.Sleep(12 * time.Second) // The third Lease is overdue by then, and has not lapsed.
		r := g.ask(s, observer.Question{Claim: s.put("x"), Timeout: time.Second})
		must(s, differs(r, yes, "2 of 2", nil))
		if name := r.Tiers[0].Members[0].Name; name != s.a.Addr {
			s.Errorf("the first replica is called %s", name)
		}
	})
}
