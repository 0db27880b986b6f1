package apiserver_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicatest"
)

func TestResourcesShareAReplicasConnection(t *testing.T) {
	for name, test := range map[string]struct{ resources, streams, connections int }{
		"a few":                 {8, 100, 1},
		"past the stream limit": {40, 100, 5},
		"a higher limit":        {40, 1000, 1},
		"a low limit":           {4, 10, 4},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				// The held caches block a probe and a consistent read each, which must leave streams for the last.
				resources := replicatest.CustomResources[:test.resources]
				held, last := resources[:len(resources)-1], resources[len(resources)-1]
				s.a.Set(faults{MaxStreams: test.streams, Held: held})
				svc := serve(s, s.config(resources...))
				time.Sleep(time.Second)
				var items []observer.Item
				for _, resource := range resources {
					s.Put(resource, "default", "x")
					items = append(items, observer.Item{latest(resource)})
				}
				for i, r := range svc.ObserveItems(s.Context(), observer.Question{Timeout: ample}, items).Items {
					if want := map[bool]observer.State{true: observed, false: behind}[resources[i] == last]; r.Tiers[0].Members[0].State != want {
						s.Errorf("%s: want %s: %s", resources[i], want, r.Message)
					}
				}
				if n := s.a.Connections(); n != test.connections {
					s.Errorf("%d connections, want %d", n, test.connections)
				}
			})
		})
	}
}

// Under --goaway-chance, the more watches a connection carries, the sooner it is lost and the more are lost with it.
func TestAReplicaThatKeepsEndingConnectionsGetsMore(t *testing.T) {
	scripted(t, func(s *script) {
		svc := serve(s, s.config(replicatest.CustomResources[:8]...))
		connections := func(after func(), want int) {
			s.Helper()
			after()
			time.Sleep(5 * time.Second)
			must(s, svc.ask(s, ask(latest(""))).Err())
			if n := s.a.Connections(); n != want {
				s.Errorf("%d connections, want %d", n, want)
			}
		}
		connections(func() {}, 1)
		connections(s.a.Disconnect, 2)
		connections(s.a.Disconnect, 8)
		connections(func() {
			s.a.Set(faults{Down: true})
			time.Sleep(time.Second)
			s.a.Restart()
		}, 1)
	})
}

func TestQuestionsAboutOneResourceSpareTheOthers(t *testing.T) {
	scripted(t, func(s *script) {
		quiet := replicatest.CustomResources[:7]
		overwritten := s.put("x")
		s.put("x")
		var flood []observer.Item
		for range 48 {
			for _, resource := range quiet {
				flood = append(flood, observer.Item{{Version: overwritten.Version, Resource: resource}})
			}
		}
		flood = append(flood, observer.Item{{Latest: true, Resource: quiet[0], Namespace: "default", Name: strings.Repeat("n", 2<<20)}})
		svc := serve(s, s.config(append([]string{"configmaps"}, quiet...)...))
		time.Sleep(time.Second)
		meanwhile(func() {
			for _, c := range []observer.Claim{overwritten, asItStands(overwritten)} {
				must(s, svc.ask(s, observer.Question{Claim: c, Timeout: 500 * time.Millisecond}).Err())
			}
		}, func() { svc.ObserveItems(s.Context(), observer.Question{}, flood) })
		for _, f := range svc.Feeds() {
			if len(f.Restarts) > 0 {
				s.Errorf("a feed was broken: %+v", f)
			}
		}
	})
}

func TestGoAwayOnANewConnectionIsNoRefusal(t *testing.T) {
	scripted(t, func(s *script) {
		s.a.Set(faults{GoAways: 20})
		must(s, differs(serve(s, s.config()).ask(s, ask(s.put("x"))), yes, "2 of 2", nil))
	})
}

// Both replicas end a connection with one request in fifty, as at the highest --goaway-chance.
func TestTheServiceAnswersACrowdThroughFrequentGoAways(t *testing.T) {
	scripted(t, func(s *script) {
		var requests atomic.Int64
		var items []observer.Item
		for i := range 200 {
			items = append(items, observer.Item{s.put(fmt.Sprint("o", i))})
		}
		var ending atomic.Bool
		svc := serve(s, tapped(s.config("configmaps"), func(*http.Request) func() {
			if requests.Add(1)%100 == 0 && ending.Load() {
				s.a.Set(faults{GoAways: 1})
				s.b.Set(faults{GoAways: 1})
			}
			return nil
		}))
		time.Sleep(time.Second)
		ending.Store(true)
		must(s, svc.ObserveItems(s.Context(), observer.Question{}, items).Err())
		for _, f := range svc.Feeds() {
			if len(f.Restarts) > 0 {
				s.Errorf("a feed was broken: %+v", f)
			}
		}
	})
}

func TestAfterAGoAwayAnotherReplicaDoesNotAnswerForAStaleOne(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		o := newOpaque(t, 2)
		svc := serve(o, o.cfg)
		must(o, svc.ask(o, ask(o.put("x"))).Err())
		o.Rotate(o.a)
		o.b.Set(faults{GoAways: 1, Held: heldConfigMaps.Held})
		reached := observer.Claim{Version: o.put("x").Version, Resource: "configmaps", Expect: observer.ExpectReached}
		if r := svc.ask(o, observer.Question{Claim: reached, Timeout: ample}); r.OK {
			t.Errorf("got a yes: %s", r.Message)
		}
	})
}

// Single dials land on the first replica, and those of a search on the second. The first ends its connections
// with each of the early ones, so the search has no connection to it when it finds the second.
func TestASearchOutlastsTheConnectionThatBeganIt(t *testing.T) {
	const earlyDials = 60 // more than two whole searches have
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		o := newOpaque(t, 2)
		var dialling, searched atomic.Int64
		dial := o.cfg.REST.Dial
		o.cfg.REST.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
			dialling.Add(1)
			defer dialling.Add(-1)
			async.Pause(ctx, time.Millisecond)
			if dialling.Load() < 4 {
				async.Pause(ctx, 100*time.Millisecond)
				return dial(ctx, network, o.a.Addr)
			}
			if searched.Add(1) <= earlyDials {
				o.a.Disconnect()
			}
			async.Pause(ctx, time.Millisecond)
			return dial(ctx, network, o.b.Addr)
		}
		must(o, serveOnce(o, o.cfg).Diff(o.Context(), observer.DiffOptions{Resources: []string{"configmaps"}}).Err())
	})
}

func TestMoreObjectsThanCanBeReadInTime(t *testing.T) {
	scripted(t, func(s *script) {
		var items []observer.Item
		for i := range 200 {
			items = append(items, observer.Item{asItStands(s.put(fmt.Sprint("o", i)))})
		}
		svc := serve(s, s.config("configmaps"))
		time.Sleep(time.Second)
		r := svc.ObserveItems(s.Context(), observer.Question{Timeout: 8 * time.Millisecond}, items)
		if r.Verdict != timeout || !strings.Contains(r.Message, "raise --timeout") || strings.Contains(r.Message, s.a.Addr) {
			s.Errorf("%s: %s", r.Verdict, r.Message)
		}
	})
}
