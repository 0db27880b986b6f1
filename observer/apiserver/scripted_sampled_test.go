package apiserver_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicatest"
)

const (
	gateway    = "192.0.2.200:6443"
	fullSample = "52 of 52 new connections by way of " + gateway
	// commandTimeout is the default of check.
	commandTimeout = 30 * time.Second
)

// Package sample has 200 runs of each at every test, without the cost of TLS.
var sampledRuns = flag.Int("sampled-runs", 2, "how often each stale replica is looked for behind a balancer")

// opaque is replicas that look alike, behind a balancer that is the only way to them.
type opaque struct {
	*script
	*replicatest.Balancer
	cfg apiserver.Config
}

func newOpaque(t *testing.T, replicas int) *opaque {
	c := replicatest.New(t, replicas)
	s := &script{T: t, Cluster: c, a: c.Replicas[0], b: c.Replicas[1]}
	o := &opaque{s, c.Balance(gateway, c.Replicas...), apiserver.Config{REST: c.REST()}}
	o.cfg.REST.Host = "https://" + gateway
	for _, r := range c.Replicas {
		r.Hostname = "api.example:443"
	}
	c.ListAlways(gateway)
	return o
}

func (o *opaque) inOneNamespace() {
	o.Forbid(func(_, resource, namespace string) bool {
		return namespace != "default" || resource == "endpointslices"
	})
}

func (o *opaque) gate() *gate {
	g := o.script.gate(o.cfg)
	g.giveUp = observer.DefaultTimeout
	return g
}

// opaqueRoutes are the ways in which replicas come to be sampled.
var opaqueRoutes = map[string]func(*opaque){
	"connections, one namespace": (*opaque).inOneNamespace,
	"requests, one namespace":    func(o *opaque) { o.PerRequest(true); o.inOneNamespace() },
	"front proxy, one namespace": func(o *opaque) { o.FrontProxy(); o.inOneNamespace() },
	"requests":                   func(o *opaque) { o.PerRequest(true) },
	"front proxy":                (*opaque).FrontProxy,
	"requests, named":            func(o *opaque) { o.PerRequest(true); o.cfg.Replicas = []string{gateway} },
	"front proxy, named":         func(o *opaque) { o.FrontProxy(); o.cfg.Replicas = []string{gateway} },
	"connections, no starts":     func(o *opaque) { o.Forbid(forbid("get", "/metrics/slis")) },
}

func sampledBy(t *testing.T, route string, test func(*opaque)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		o := newOpaque(t, 2)
		opaqueRoutes[route](o)
		test(o)
	})
}

func TestEveryRouteIsSampled(t *testing.T) {
	t.Parallel()
	for route := range opaqueRoutes {
		t.Run(route, func(t *testing.T) {
			sampledBy(t, route, func(o *opaque) {
				g := o.gate()
				write := o.Put(replicatest.CustomResources[0], "default", "x")
				write.Printed = true
				for _, r := range g.want(ask(write), yes, fmt.Sprint(write.Version, " on ", fullSample), observed) {
					if !r.Tiers[0].Sampled || len(r.Warnings) > 0 {
						t.Errorf("the tier is %+v, and the warnings %q", r.Tiers[0], r.Warnings)
					}
				}
				g.want(ask(latest("configmaps")), unavailable, gateway, denied)

				o.b.Set(heldConfigMaps)
				write = o.put("x")
				g.want(ask(write), timeout, gateway+" is behind")
				meanwhile(func() { o.b.Set(faults{}) }, func() { g.passes(write) })
			})
		})
	}
}

func TestEveryClaimIsSampled(t *testing.T) {
	t.Parallel()
	inDefault := func(c observer.Claim) observer.Claim { c.Namespace = "default"; return c }
	for name, write := range map[string]func(*opaque, observer.Claim) observer.Claim{
		"version":     func(o *opaque, _ observer.Claim) observer.Claim { return o.put("x") },
		"overwritten": func(o *opaque, _ observer.Claim) observer.Claim { defer o.put("x"); return o.put("x") },
		"unnamed":     func(o *opaque, _ observer.Claim) observer.Claim { return inDefault(unnamed(o.put("x"))) },
		"latest":      func(o *opaque, _ observer.Claim) observer.Claim { return asItStands(o.put("x")) },
		"delete":      func(o *opaque, old observer.Claim) observer.Claim { return o.Delete(old) },
		"absent":      func(o *opaque, old observer.Claim) observer.Claim { return asItStands(o.Delete(old)) },
		"category": func(o *opaque, _ observer.Claim) observer.Claim {
			return observer.Claim{Version: o.put("x").Version, Resource: "settings", Namespace: "default"}
		},
		"reached": func(o *opaque, _ observer.Claim) observer.Claim {
			c := observer.Claim{Version: o.putSecret().Version, Resource: "configmaps", Expect: observer.ExpectReached}
			return inDefault(c)
		},
		"status of a delete": func(o *opaque, old observer.Claim) observer.Claim {
			c := inDefault(latest("configmaps"))
			c.Deleted.Name, c.Deleted.UID = old.Name, o.Delete(old).UID
			return c
		},
	} {
		t.Run(name, func(t *testing.T) {
			sampledBy(t, "connections, one namespace", func(o *opaque) {
				// The service's own connection is to the sound replica, so only its sample can find the other.
				o.Rotate(o.a)
				g, old := o.gate(), o.put("x")
				g.passes(old)
				o.Rotate(o.a, o.b)
				o.b.Set(heldConfigMaps)
				claim := write(o, old)
				r := g.want(ask(claim), timeout, gateway+" is behind")[0]
				if !strings.Contains(r.Message, " of 52 new") {
					t.Errorf("the service says %q", r.Message)
				}
				o.b.Set(faults{})
				g.want(ask(claim), yes, fullSample)
			})
		})
	}
}

func TestNoYesOverAStaleReplicaBehindAnEvenBalancer(t *testing.T) {
	tools.Long(t)
	t.Parallel()
	for _, route := range []string{"connections, one namespace", "requests, one namespace"} {
		for _, replicas := range []int{2, 3, 5} {
			t.Run(fmt.Sprint(route, ", one of ", replicas), func(t *testing.T) {
				for run := range *sampledRuns {
					synctest.Test(t, func(t *testing.T) {
						o := newOpaque(t, replicas)
						opaqueRoutes[route](o)
						o.Seed(uint64(run))
						check := func(c observer.Claim) observer.Report {
							s := serveOnce(t, o.cfg)
							defer s.stop()
							return s.ask(t, observer.Question{Claim: c, Timeout: commandTimeout})
						}
						must(t, differs(check(o.put("x")), yes, fullSample, nil))
						o.b.Set(heldConfigMaps)
						write := o.put("x")
						if run%2 == 1 {
							write = asItStands(write)
						}
						must(t, differs(check(write), timeout, "is behind", nil))
					})
				}
			})
		}
	}
}

func TestASampleFindsWrongCaches(t *testing.T) {
	sampledBy(t, "connections, one namespace", func(o *opaque) {
		o.Rotate(o.a)
		g, updated, deleted := o.gate(), o.put("updated"), o.put("deleted")
		g.passes(updated)
		o.Rotate(o.a, o.b)
		o.b.Set(faults{MissesEvents: true})
		missed := []observer.Claim{o.put("created"), o.put("updated"), o.Delete(deleted)}
		o.b.Set(faults{})
		for _, c := range missed {
			g.served(ask(c), observer.VerdictDiverged, "has missed an event")
			g.served(ask(asItStands(c)), observer.VerdictDiverged, "has missed an event")
		}
		// A cache that lacks an object is right if that has been deleted since.
		gone := o.put("gone")
		o.Delete(gone)
		g.served(ask(gone), yes, fullSample)

		kept := o.put("kept")
		o.put("lost")
		o.Restore(kept.Version)
		o.a.Rebuild()
		g.served(ask(kept), observer.VerdictDiverged, "as after a restore")
		o.b.Rebuild()
		g.served(ask(kept), yes, fullSample)
	})
}

func TestASampleMustReachEveryLiveReplica(t *testing.T) {
	t.Parallel()
	for _, route := range []string{"front proxy", "front proxy, named"} {
		t.Run(route, func(t *testing.T) {
			sampledBy(t, route, func(o *opaque) {
				g := o.gate()
				o.Rotate(o.a)
				q := observer.Question{Claim: o.put("x"), Timeout: observer.DefaultTimeout}
				g.want(q, unavailable, "account for 1 of 2 replicas that are alive")
				o.b.Set(faults{Down: true})
				time.Sleep(lapse)
				g.want(q, yes, fullSample)
			})
		})
	}
}

func TestSeveralRoutesReachTheReplicasTogether(t *testing.T) {
	sampledBy(t, "connections, no starts", func(o *opaque) {
		const other = "192.0.2.201:6443"
		o.Forbid(nil)
		o.Rotate(o.a)
		o.Balance(other, o.b).FrontProxy()
		o.cfg.Replicas = []string{gateway, other}
		o.gate().want(ask(o.put("x")), yes, "104 of 104 new connections by way of "+gateway+" and "+other)
	})
}

func TestALagThatEndsDuringTheSearchCostsTheServiceNoRound(t *testing.T) {
	sampledBy(t, "connections, one namespace", func(o *opaque) {
		var searched atomic.Bool
		s := serve(o, tapped(o.cfg, func(req *http.Request) func() {
			if req.URL.Query().Get("fieldSelector") == "metadata.name=x" && !searched.Swap(true) {
				async.Pause(req.Context(), 2*time.Second)
			}
			return nil
		}))
		o.b.Set(heldConfigMaps)
		meanwhile(func() { o.b.Set(faults{}) }, func() { must(o, s.ask(o, ask(o.put("x"))).Err()) })
		if dials := o.Dials(); dials >= 2*tier.SampleSize {
			t.Errorf("it took %d dials", dials)
		}
	})
}

func TestAGoAwayVoidsNoRound(t *testing.T) {
	sampledBy(t, "connections, one namespace", func(o *opaque) {
		var probes atomic.Int64
		s := serveOnce(o, tapped(o.cfg, func(req *http.Request) func() {
			// So many requests for these objects are those of a round.
			if req.URL.Query().Get("fieldSelector") == "metadata.name=x" && probes.Add(1) == 20 {
				o.a.Set(faults{GoAways: 10})
			}
			return nil
		}))
		items := []observer.Item{{o.put("x")}, {o.putSecret()}, {o.Put(replicatest.CustomResources[0], "default", "x")}}
		must(o, s.ObserveItems(o.Context(), observer.Question{}, items).Err())
		if dials := o.Dials(); dials >= 2*tier.SampleSize {
			t.Errorf("it took %d dials", dials)
		}
	})
}

// A server that ends one connection in fifty requests ends a busy one several times in each round.
func TestASampleOutlastsFrequentGoAways(t *testing.T) {
	for want, held := range map[observer.Verdict][]string{yes: nil, timeout: heldConfigMaps.Held} {
		t.Run(string(want), func(t *testing.T) {
			sampledBy(t, "connections, one namespace", func(o *opaque) {
				var requests atomic.Int64
				g := o.script.gate(tapped(o.cfg, func(req *http.Request) func() {
					if requests.Add(1)%50 == 0 {
						o.a.Set(faults{GoAways: 1})
						o.b.Set(faults{GoAways: 1, Held: held})
					}
					async.Pause(req.Context(), 20*time.Millisecond)
					return nil
				}))
				o.b.Set(faults{Held: held})
				var asking sync.WaitGroup
				for range 100 {
					q := ask(expecting(observer.ExpectReached, unnamed(o.put("x"))))
					q.Namespace, q.Timeout = "default", 5*time.Second
					asking.Go(func() {
						if r := g.ask(o, q); r.Verdict != want {
							o.Error(r.Message)
						}
					})
					time.Sleep(50 * time.Millisecond)
				}
				asking.Wait()
			})
		})
	}
}

func TestReplicasWithOwnAddressesAreAskedBesideASample(t *testing.T) {
	scripted(t, func(s *script) {
		s.Balance(gateway, s.a, s.b).PerRequest(true)
		s.ListAlways(s.c.Addr, gateway)
		cfg := apiserver.Config{REST: s.REST(), Replicas: []string{s.c.Addr, gateway}}
		g := s.gate(cfg)
		g.giveUp = observer.DefaultTimeout
		g.want(ask(s.put("x")), yes, "2 of 2 replicas, counting a sample of "+fullSample, observed, observed)
		s.c.Set(heldConfigMaps)
		g.want(ask(asItStands(s.put("x"))), timeout, s.c.Addr+" is behind", behind, observed)
	})
}

func TestASampleIsOneMemberOfAMinimum(t *testing.T) {
	sampledBy(t, "connections, one namespace", func(o *opaque) {
		o.cfg.MinReplicas = 2
		minimum := map[observer.TierName]int{observer.APIServer: 2}
		tiers := []observer.Tier{serveOnce(o, o.cfg).Tier}
		strict, err := observer.New(observer.Config{Tiers: tiers, MinMembers: minimum})
		must(t, err)
		r := strict.Observe(o.Context(), ask(o.put("x")))
		if r.OK || !strings.Contains(r.Message, "at least 2 are") {
			t.Errorf("got %s: %s", r.Verdict, r.Message)
		}
	})
}

func TestCallersShareRounds(t *testing.T) {
	sampledBy(t, "connections, one namespace", func(o *opaque) {
		o.Rotate(o.a)
		g := o.gate()
		g.passes(o.put("x"))
		o.Rotate(o.a, o.b)
		dialsFor := func(callers int, want observer.Verdict) int {
			var writes []observer.Claim
			for i := range callers {
				writes = append(writes, o.put(fmt.Sprint("x", i)))
			}
			// One that asks for a version that does not exist holds up nobody else.
			future := writes[0]
			future.Version += 1000
			before := o.Dials()
			reports := async.Map(append(writes, future), func(c observer.Claim) observer.Report {
				return g.Observe(o.Context(), ask(c))
			})
			i := slices.IndexFunc(reports[:callers], func(r observer.Report) bool { return r.Verdict != want })
			if i >= 0 {
				t.Errorf("got %s: %s", reports[i].Verdict, reports[i].Message)
			} else if turns := strings.Contains(reports[0].Message, "took turns"); want == yes && !turns {
				t.Errorf("the message is %q", reports[0].Message)
			}
			return o.Dials() - before
		}
		if dials := dialsFor(200, yes); dials > tier.SampleSize+5 {
			t.Errorf("200 callers took %d dials", dials)
		}
		o.b.Set(heldConfigMaps)
		if dials := dialsFor(200, timeout); dials > 6*tier.SampleSize {
			t.Errorf("200 callers who wait took %d dials", dials)
		}
		before := o.Dials()
		time.Sleep(time.Minute)
		if dials := o.Dials() - before; dials >= tier.SampleSize {
			t.Errorf("with nobody asking, a minute took %d dials", dials)
		}
	})
}

// The listed address refuses us at once, while the kubeconfig's server is slow to connect and to list its resources.
func TestARefusalAtAListedAddressDoesNotEndTheWaitForTheKubeconfigsServer(t *testing.T) {
	scripted(t, func(s *script) {
		const listed = "192.0.2.250:6443"
		s.Balance(gateway, s.Replicas...)
		s.ListAlways(listed)
		for _, r := range s.Replicas {
			r.Set(faults{SlowDiscovery: 8 * time.Second})
		}
		cfg := apiserver.Config{REST: s.REST()}
		var dials atomic.Int64
		cfg.REST.Host, cfg.REST.Dial = "https://"+gateway, func(ctx context.Context, network, address string) (net.Conn, error) {
			if address == listed {
				return nil, &tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}}
			}
			if dials.Add(1) > 1 {
				async.Pause(ctx, 100*time.Millisecond)
			}
			return s.REST().Dial(ctx, network, address)
		}
		everything := observer.Question{Claim: observer.Claim{Latest: true, Resource: "*"}, Timeout: commandTimeout}
		must(s, serveOnce(s, cfg).Observe(s.Context(), everything).Err())
	})
}
