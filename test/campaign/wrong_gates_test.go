package main

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// Each wrong gate here answers only the claims where its one flaw is all that can make a yes false.

// A fakeAnswer names the servers that have a write. None is a no.
type fakeAnswer func(context.Context, url.Values) []string

func wrongGate(t *testing.T, tier judge.Tier, start func(*servers) fakeAnswer) func(*servers) string {
	return func(s *servers) string {
		decide := start(s)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithTimeout(r.Context(), 500*time.Millisecond)
			defer cancel()
			var members []memberAnswer
			if fields := r.URL.Query(); fields.Get("tier") == string(tier) && fields.Get("resourceVersion") != "latest" {
				for _, name := range decide(ctx, fields) {
					members = append(members, memberAnswer{Name: name, Voting: true, State: "observed"})
				}
			}
			a := answer{OK: true, Verdict: judge.Observed, Tiers: []tierAnswer{{Tier: tier, Members: members}}}
			if len(members) == 0 {
				a = answer{Verdict: "timeout"}
				w.WriteHeader(http.StatusGatewayTimeout)
			}
			_ = json.NewEncoder(w).Encode(a)
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
}

// catch plays rounds until a local read refutes a yes, and returns that history with its false yeses.
func catch(t *testing.T, r round) (judge.History, []judge.Violation) {
	r.faults, r.burst = 1, 10
	for r.seed = 1; r.seed <= 5; r.seed++ {
		h, err := r.play(t.Context(), t.TempDir())
		sandboxtest.Must(t, err)
		ruling := judge.Rule(h)
		caught := ruling.Of(judge.FalseYes)
		if ruling.Verified > 0 && slices.ContainsFunc(caught, func(v judge.Violation) bool { return strings.HasPrefix(v.Reason, "a read of") }) {
			t.Logf("round %d: %d false yeses beside %d verified, such as %v", r.seed, len(caught), ruling.Verified, caught[0])
			return h, caught
		}
	}
	t.Fatal("the judge caught nothing")
	return judge.History{}, nil
}

func requireNoneBefore(t *testing.T, moment time.Duration, caught []judge.Violation) {
	for _, v := range caught {
		if v.Question.End < moment {
			t.Fatalf("the gate was right until %v, yet: %v", moment, v)
		}
	}
}

// marks holds the highest revision that each member was ever seen at.
type marks struct {
	mu      sync.Mutex
	highest map[string]int64
	// risen is closed and replaced at each change.
	risen chan struct{}
}

// followMarks runs follow for each member until the servers close.
func followMarks(s *servers, follow func(ctx context.Context, m *sandbox.Member, saw func(int64))) fakeAnswer {
	k := &marks{highest: map[string]int64{}, risen: make(chan struct{})}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	s.undo = append(s.undo, running.Wait, cancel)
	for _, m := range s.etcd.Members() {
		running.Go(func() {
			follow(ctx, m, func(revision int64) {
				k.mu.Lock()
				defer k.mu.Unlock()
				k.highest[m.Name] = max(k.highest[m.Name], revision)
				close(k.risen)
				k.risen = make(chan struct{})
			})
		})
	}
	return k.await
}

func (k *marks) await(ctx context.Context, fields url.Values) []string {
	for fields.Get("expect") == "reached" && ctx.Err() == nil {
		var there []string
		k.mu.Lock()
		for name, revision := range k.highest {
			if revision >= number(fields.Get("resourceVersion")) {
				there = append(there, name)
			}
		}
		risen := k.risen
		k.mu.Unlock()
		if len(there) == 3 {
			return there
		}
		select {
		case <-risen:
		case <-ctx.Done():
		}
	}
	return nil
}

// This gate's marks come from local reads, so it is right until a restore takes the members back.
func catchesHighWaterMark(t *testing.T, built programs) {
	choices, err := faultsOf("restore", false)
	sandboxtest.Must(t, err)
	h, caught := catch(t, round{programs: built, choices: choices, fakeGate: wrongGate(t, judge.Etcd, func(s *servers) fakeAnswer {
		return followMarks(s, func(ctx context.Context, m *sandbox.Member, saw func(int64)) {
			for link.Sleep(ctx, 10*time.Millisecond) == nil {
				revision, _ := m.Revision(ctx)
				saw(revision)
			}
		})
	})})
	requireNoneBefore(t, h.Restores[0].At, caught)
}

// This gate says yes on the event, which etcd sends before the write is readable.
func catchesEventAlone(t *testing.T, built programs) {
	choices := []fault{{kind: "many-watchers", effect: judge.Harmless, inject: addWatchers}}
	catch(t, round{programs: built, choices: choices, fakeGate: wrongGate(t, judge.Etcd, func(s *servers) fakeAnswer {
		return followMarks(s, func(ctx context.Context, m *sandbox.Member, saw func(int64)) {
			for response := range m.Client().Watch(ctx, "", clientv3.WithPrefix()) {
				for _, event := range response.Events {
					saw(event.Kv.ModRevision)
				}
			}
		})
	})})
}

// addWatchers gives a member so many watchers that telling them of a write takes milliseconds. They filter out every event.
func addWatchers(n *injector, ctx context.Context) error {
	conn := dial(n.etcd.Member(intactMembers))
	defer conn.Close()
	stream, err := pb.NewWatchClient(conn).Watch(ctx)
	if err != nil {
		return err
	}
	const batches, batch = 200, 100
	request := &pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: &pb.WatchCreateRequest{
		Key: []byte{0}, RangeEnd: []byte{0}, Filters: []pb.WatchCreateRequest_FilterType{pb.WatchCreateRequest_NOPUT, pb.WatchCreateRequest_NODELETE},
	}}}
	for range batches {
		for range batch {
			_ = stream.Send(request) // the cause of a failure comes from Recv
		}
		for range batch {
			if _, err := stream.Recv(); err != nil {
				return err
			}
		}
	}
	return link.Sleep(ctx, 2*time.Second)
}

// This gate asks each replica for the object. That GET goes to etcd, past a stale cache.
func catchesGET(t *testing.T, built programs) {
	choices := []fault{{kind: "stale-cache", effect: judge.Disrupts, inject: func(n *injector, ctx context.Context) error {
		n.plane.replicas()[1].HoldWatches()
		return link.Sleep(ctx, 4*time.Second)
	}}}
	h, caught := catch(t, round{programs: built, choices: choices, route: discovered, fakeGate: wrongGate(t, judge.APIServer, func(s *servers) fakeAnswer {
		return func(ctx context.Context, fields url.Values) (there []string) {
			for _, r := range s.plane.replicas() {
				if fields.Has("expect") || fields.Has("uid") || !fields.Has("name") {
					return nil
				}
				var object metav1.PartialObjectMetadata
				res := resources[slices.Index(resourceNames(), fields.Get("resource"))]
				body, err := res.request(r, "GET").Name(fields.Get("name")).SetHeader("Accept", "application/json").Do(ctx).Raw()
				if err != nil || json.Unmarshal(body, &object) != nil || object.ResourceVersion != fields.Get("resourceVersion") {
					return nil
				}
				there = append(there, r.Addr)
			}
			return there
		}
	})})
	if !slices.ContainsFunc(caught, func(v judge.Violation) bool { return v.Question.End > h.Faults[0].Start }) {
		t.Errorf("no false yes came of the stale cache: %v", caught)
	}
}

// This gate is the real one, but says no to everything while a member is stopped.
func catchesRefusalInFault(t *testing.T, built programs) {
	var refusing atomic.Bool
	choices := []fault{{kind: "stop", effect: judge.Disrupts, inject: func(n *injector, ctx context.Context) error {
		refusing.Store(true)
		defer refusing.Store(false)
		m := n.etcd.Member(intactMembers)
		m.Stop()
		return n.waitWithOneDown(ctx, m)
	}}}
	h, err := round{programs: built, choices: choices, faults: 1, burst: 10, fakeGate: func(s *servers) string {
		sandboxtest.Must(t, s.startOwnGate(t.Context()))
		gate, err := url.Parse(s.gateURL)
		sandboxtest.Must(t, err)
		proxy := httputil.NewSingleHostReverseProxy(gate)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !refusing.Load() {
				proxy.ServeHTTP(w, r)
				return
			}
			w.WriteHeader(http.StatusGatewayTimeout)
			_ = json.NewEncoder(w).Encode(answer{Verdict: "timeout"})
		}))
		t.Cleanup(server.Close)
		return server.URL
	}}.play(t.Context(), t.TempDir())
	sandboxtest.Must(t, err)
	caught := judge.Rule(h).Of(judge.FalseAlarm)
	if len(caught) == 0 {
		t.Fatal("the judge caught nothing")
	}
	requireNoneBefore(t, h.Faults[0].Start, caught)
}
