package apiserver_test

import (
	"slices"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicatest"
)

const (
	front = "192.0.2.100:6443"
	// lapse is how long a Lease that is no longer renewed takes to leave the count, and then a poll.
	lapse = 32 * time.Second
)

// hosted is three replicas that all advertise one name, behind a balancer that is the kubeconfig's server.
type hosted struct {
	*script
	*replicatest.Balancer
	cfg apiserver.Config
}

// behindBalancer runs a test for each way in which the tier can come by the balancer's address.
func behindBalancer(t *testing.T, test func(*hosted)) {
	t.Parallel()
	for name, arrange := range map[string]func(*hosted){
		"listed": func(h *hosted) { h.ListAlways(front) },
		"named":  func(h *hosted) { h.cfg.Replicas = []string{front} },
		"the kubeconfig's": func(h *hosted) {
			h.Balance(spare).BlackHole()
			h.ListAlways(spare)
		},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				h := hostedBy(s)
				arrange(h)
				test(h)
			})
		})
	}
}

// inTheList is behindBalancer for what does not depend on the way.
func inTheList(t *testing.T, test func(*hosted)) {
	scripted(t, func(s *script) {
		h := hostedBy(s)
		h.ListAlways(front)
		test(h)
	})
}

func hostedBy(s *script) *hosted {
	h := &hosted{s, s.Balance(front, s.Replicas...), apiserver.Config{REST: s.REST(), Resources: []string{"configmaps"}}}
	h.cfg.REST.Host = "https://" + front
	for _, r := range s.Replicas {
		r.Hostname = "api.example:443"
	}
	return h
}

// gate gives up sooner than a script's, since each second costs the requests of three replicas.
func (h *hosted) gate(cfg apiserver.Config) *gate {
	g := h.script.gate(cfg)
	g.giveUp = observer.DefaultTimeout
	return g
}

// served asks the running service alone.
func (g *gate) served(q observer.Question, verdict observer.Verdict, text string) observer.Report {
	g.t.Helper()
	q.Timeout = g.giveUp
	r := g.ask(g.t, q)
	if err := differs(r, verdict, text, nil); err != nil {
		g.t.Error(err)
	}
	return r
}

func TestEveryReplicaBehindABalancerCounts(t *testing.T) {
	behindBalancer(t, func(h *hosted) {
		g := h.gate(h.cfg)
		reports := g.want(ask(h.put("x")), yes, "3 of 3")
		var names [2][]string
		for i, r := range reports {
			for _, m := range r.Tiers[0].Members {
				if names[i] = append(names[i], m.Name); m.Endpoint != "https://"+front || len(r.Warnings) > 0 {
					h.Errorf("member %+v, with the warnings %q", m, r.Warnings)
				}
			}
			slices.Sort(names[i])
		}
		if !slices.Equal(names[0], names[1]) || len(slices.Compact(names[0])) != 3 {
			h.Errorf("two runs gave the names %q", names)
		}
		time.Sleep(5 * time.Second)
		for _, r := range h.Replicas {
			if n := r.Connections(); n > 2 { // One may be the kubeconfig's.
				h.Errorf("%d connections to one replica", n)
			}
		}
		for _, r := range h.Replicas {
			r.Set(heldConfigMaps)
			g.want(ask(h.put("x")), timeout, "2 of 3")
			r.Set(faults{})
		}
	})
}

func TestAliveReplicaOutOfRotation(t *testing.T) {
	inTheList(t, func(h *hosted) {
		g := h.gate(h.cfg)
		g.passes(h.put("x"))
		h.Rotate(h.a, h.b)
		g.served(ask(h.put("x")), yes, "3 of 3") // The service keeps its connection.

		h.c.Disconnect()
		time.Sleep(ample)
		before := h.Dials()
		time.Sleep(20 * time.Second)
		if n := h.Dials() - before; n > 20 {
			h.Errorf("%d dials in 20 s", n)
		}
		g.want(ask(h.put("x")), timeout, "out of rotation", observed, observed, unreachable)
		h.Rotate(h.Replicas...)
		g.want(ask(h.put("x")), yes, "3 of 3")
	})
}

func TestReplicaWithALapsedLeaseThatStillServes(t *testing.T) {
	behindBalancer(t, func(h *hosted) {
		h.c.Set(faults{CutOff: true})
		time.Sleep(2 * lapse)
		for range 3 { // The kubeconfig's connection lands on it too.
			g := h.gate(h.cfg)
			g.want(ask(h.put("x")), timeout, "2 of 3")
			g.stop()
		}
	})
}

func TestServiceFollowsReplicasBehindABalancer(t *testing.T) {
	inTheList(t, func(h *hosted) {
		h.c.Set(faults{Down: true, NoLease: true})
		h.Rotate(h.a, h.b)
		g := h.gate(h.cfg)
		g.want(ask(h.put("x")), yes, "2 of 2")

		h.c.Restart()
		h.Rotate(h.Replicas...)
		time.Sleep(2 * time.Second)
		g.want(ask(h.put("added")), yes, "3 of 3")

		h.b.Restart()
		h.b.Set(heldConfigMaps)
		g.want(ask(h.put("restarted")), timeout, "2 of 3")
		h.b.Set(faults{})
		g.want(ask(h.put("restarted")), yes, "3 of 3")

		h.a.Set(faults{Down: true})
		h.Rotate(h.b, h.c)
		g.served(ask(h.put("stopped")), timeout, "2 of 3")
		g.want(observer.Question{Claim: h.put("stopped"), Timeout: lapse}, yes, "2 of 2")
		if feeds := g.Feeds(); len(feeds) != 2 || !feeds[0].Up || !feeds[1].Up || feeds[0].FeedID == feeds[1].FeedID {
			h.Errorf("the feeds are %+v", feeds)
		}
	})
}

func TestReplicaOnItsWayOutDoesNotHideItsReplacement(t *testing.T) {
	inTheList(t, func(h *hosted) {
		h.c.Set(faults{Down: true, NoLease: true})
		h.Rotate(h.a, h.b)
		g := h.gate(h.cfg)
		g.passes(h.put("x"))
		h.b.Set(faults{NoLease: true})
		h.c.Restart()
		h.Rotate(h.a, h.c)
		time.Sleep(2 * time.Second)
		g.served(ask(h.put("x")), yes, "3 of 3")
	})
}

func TestReplicaThatWasOutOfRotationWhenItNeededMoreConnections(t *testing.T) {
	inTheList(t, func(h *hosted) {
		g := h.gate(h.cfg)
		g.passes(h.put("x"))
		h.Rotate(h.a, h.b)
		var items []observer.Item
		for _, resource := range replicatest.CustomResources[:9] {
			items = append(items, observer.Item{latest(resource)})
		}
		meanwhile(func() { h.Rotate(h.Replicas...) }, func() { must(h, g.ObserveItems(h.Context(), observer.Question{Timeout: lapse}, items).Err()) })
	})
}

func TestSilentReplicaBehindABalancer(t *testing.T) {
	behindBalancer(t, func(h *hosted) {
		h.a.Set(faults{Silent: true})
		g := h.gate(h.cfg)
		g.giveUp = ample
		g.want(ask(h.put("x")), timeout, "2 of 3")
		g.stop()
		time.Sleep(lapse)
		h.gate(h.cfg).wantQuiet(ask(h.put("x")), "2 of 2")
	})
}

func TestReplicasThatLookAlikeAreOneVote(t *testing.T) {
	inTheList(t, func(h *hosted) {
		h.a.StartAt(time.Now())
		h.b.StartAt(time.Now())
		h.gate(h.cfg).want(ask(h.put("x")), timeout, "2 of 3")
	})
}

func TestReplicasThatShareALease(t *testing.T) {
	inTheList(t, func(h *hosted) {
		h.b.Set(faults{NoLease: true})
		h.c.Set(faults{NoLease: true})
		for range 3 {
			h.gate(h.cfg).want(ask(h.put("x")), yes, "3 of 3")
		}
	})
}

func TestBalancerOfRequests(t *testing.T) {
	behindBalancer(t, func(h *hosted) {
		g := h.gate(h.cfg)
		g.passes(h.put("x"))
		h.PerRequest(true)
		time.Sleep(5 * time.Second)
		g.want(ask(h.put("x")), yes, "52 of 52 new connections")
		g.want(ask(latest("configmaps")), unavailable, "balancer of requests")
		h.PerRequest(false)
		time.Sleep(10 * time.Second)
		g.want(ask(h.put("x")), yes, "3 of 3")
	})
}

func TestStoppingAReplicaBehindABalancer(t *testing.T) {
	scripted(t, func(s *script) {
		h := hostedBy(s)
		h.cfg.Replicas = []string{front}
		g := h.gate(h.cfg)
		h.c.Set(heldConfigMaps)
		members := g.served(ask(h.put("x")), timeout, "2 of 3").Tiers[0].Members
		for _, m := range members {
			if m.State == behind {
				g.want(stopping(m.Name), yes, "safe to stop "+m.Name)
			} else {
				g.want(stopping(m.Name), timeout, "do not stop "+m.Name)
			}
		}
		g.want(stopping(front), unavailable, "do not stop")
	})
}

func TestAddressesOfOneBalancerArePooled(t *testing.T) {
	scripted(t, func(s *script) {
		h := hostedBy(s)
		h.Balance(spare, h.c, h.b, h.a)
		h.ListAlways(front, spare)
		h.gate(h.cfg).want(ask(h.put("x")), yes, "3 of 3", observed, observed, observed)

		// A replica that has an address of its own too has one vote.
		h.cfg.Replicas = []string{front, h.a.Addr}
		h.gate(h.cfg).want(ask(h.put("x")), yes, "3 of 3", observed, observed, observed)
	})
}

// A balancer that has one replica in rotation shows nothing but that one.
func TestOnlyEntryOfTheList(t *testing.T) {
	scripted(t, func(s *script) {
		h := hostedBy(s)
		h.Rotate(h.a)
		h.ListAlways(front)
		h.gate(h.cfg).want(ask(h.put("x")), timeout, "1 of 3", observed, unreachable, unreachable)

		h.Balance(spare, h.a)
		h.ListAlways(front, spare)
		two := observer.Question{Claim: h.put("x"), Quorum: observer.Quorums{APIServer: 2}}
		h.gate(h.cfg).want(two, timeout, "1 of 3", observed, duplicate, unreachable, unreachable)

		h.cfg.Replicas = []string{front}
		h.gate(h.cfg).want(ask(h.put("x")), timeout, "1 of 3", observed, unreachable, unreachable)
	})
}

func TestLeasesOfDirectReplicasDoNotCount(t *testing.T) {
	scripted(t, func(s *script) {
		before := s.Dials()
		if r := serve(s, s.config()).ask(s, ask(s.put("x"))); !r.OK || len(r.Warnings) > 0 || s.Dials()-before != 2 {
			s.Errorf("a named subset took %d dials: %+v", s.Dials()-before, r)
		}

		time.Sleep(time.Second)
		s.b.Set(faults{Down: true})
		s.c.Set(faults{Down: true})
		s.List(s.a.Addr)
		r := serve(s, apiserver.Config{REST: s.REST()}).ask(s, observer.Question{Claim: s.put("x"), Timeout: time.Second})
		must(s, differs(r, yes, "1 of 1", nil))
	})
}

func TestLeaseLeadsToAReplicaThatHasLeftTheList(t *testing.T) {
	scripted(t, func(s *script) {
		for _, r := range s.Replicas {
			r.PeerAddr = r.Addr
		}
		s.c.Set(faults{CutOff: true})
		time.Sleep(2 * lapse)
		s.List(s.a.Addr, s.b.Addr)
		cfg := apiserver.Config{REST: s.REST(), Resources: []string{"configmaps"}}
		g := s.gate(cfg)
		g.want(ask(s.put("x")), timeout, s.c.Addr+" is behind", observed, observed, behind)

		s.c.Set(faults{Silent: true})
		g.want(observer.Question{Claim: s.put("x"), Timeout: lapse}, yes, "2 of 2")
	})
}

func TestKubeconfigOfAReplicaThatIsCutOff(t *testing.T) {
	scripted(t, func(s *script) {
		s.a.Set(faults{CutOff: true})
		time.Sleep(2 * lapse)
		q := observer.Question{Claim: s.put("x"), Quorum: observer.Quorums{APIServer: observer.Majority}, Timeout: 3 * time.Second}
		must(s, differs(serve(s, apiserver.Config{REST: s.REST()}).ask(s, q), yes, "2 of 3", nil))
	})
}

func TestOnlyReplicaThroughTheKubeconfigsServer(t *testing.T) {
	scripted(t, func(s *script) {
		s.Balance(spare).BlackHole()
		s.ListAlways(spare)
		cfg := apiserver.Config{REST: s.REST(), Resources: []string{"configmaps"}}
		s.gate(cfg).want(ask(s.put("x")), timeout, "1 of 3", observed, unreachable, unreachable)

		s.b.Set(faults{NoLease: true})
		s.c.Set(faults{NoLease: true})
		s.gate(cfg).want(ask(s.put("x")), yes, "1 of 1")
	})
}

func TestListedBalancerFirstLeadsToTheSameCutOffReplica(t *testing.T) {
	scripted(t, func(s *script) {
		h := hostedBy(s)
		h.ListAlways(front)
		h.a.Set(faults{CutOff: true})
		h.Rotate(h.a)
		q := observer.Question{Claim: h.put("x"), Quorum: observer.Quorums{APIServer: observer.Majority}}
		time.AfterFunc(1500*time.Millisecond, func() { h.Rotate(h.Replicas...) })
		must(s, differs(serve(s, apiserver.Config{REST: s.REST()}).ask(s, q), yes, "2 of 3", nil))
	})
}
