package httpapi_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/httpapi"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
)

// stage is a service with the clusters "default" and "spare", whose statuses a test scripts.
// The browser reaches it through a proxy that can fail in its place.
type stage struct {
	*service
	main, spare *scriptedMonitor

	mu sync.Mutex
	// faults holds what answers in the service's place, by path. requests counts those since the last change.
	faults   map[string]http.HandlerFunc
	requests map[string]int
}

const statusRoute, observeRoute = "/v1/status", "/v1/observe"

func down(http.ResponseWriter, *http.Request)     { panic(http.ErrAbortHandler) }
func hung(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// openStage returns once the page shows the default cluster, healthy.
func openStage(b browser) *stage {
	b.t.Helper()
	s := &stage{
		service: start(b.t, httpapi.Config{}),
		main:    &scriptedMonitor{cluster: "default", members: []string{"m0", "m1", "m2"}},
		spare:   &scriptedMonitor{cluster: "spare", members: []string{"s0"}},
		faults:  map[string]http.HandlerFunc{}, requests: map[string]int{},
	}
	s.state.Store(&httpapi.State{Timeout: sandboxtest.Patience, Clusters: map[string]httpapi.Cluster{
		"default": clusterOf(b.t, s.tier, s.main), "spare": clusterOf(b.t, s.tier, s.spare),
	}})
	target, err := url.Parse(s.url)
	sandboxtest.Must(b.t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = s.client.Transport
	proxy.ErrorHandler = func(w http.ResponseWriter, r *http.Request, _ error) { down(w, r) }
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests[r.URL.Path]++
		handle := s.faults[r.URL.Path]
		s.mu.Unlock()
		if handle == nil {
			handle = proxy.ServeHTTP
		}
		handle(w, r)
	}))
	b.t.Cleanup(func() {
		// Close waits for the hung requests, which end only when the page has gone.
		b.open("about:blank")
		front.CloseClientConnections()
		front.Close()
	})
	b.open(front.URL)
	b.see("#tiers", "3 of 3 members current")
	return s
}

// fail puts fault in the service's place on those paths. Nil ends it.
func (s *stage) fail(fault http.HandlerFunc, paths ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, path := range paths {
		s.faults[path], s.requests[path] = fault, 0
	}
}

func (s *stage) requested(path string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[path]
}

// awaitRequests waits for n requests of a path since it was last given to fail.
func (s *stage) awaitRequests(path string, n int) {
	s.t.Helper()
	sandboxtest.Eventually(s.t, func() error {
		if got := s.requested(path); got < n {
			return fmt.Errorf("%d requests of %s, want %d", got, path, n)
		}
		return nil
	})
}

// awaitRefresh returns once the page has dealt with a status that it asked for after the call.
func (s *stage) awaitRefresh() {
	s.t.Helper()
	s.awaitRequests(statusRoute, s.requested(statusRoute)+2)
}

// scriptedMonitor shows a healthy cluster, as changed by its script.
type scriptedMonitor struct {
	cluster string
	members []string

	mu   sync.Mutex
	edit func(*health.Status)
}

func (m *scriptedMonitor) script(edit func(*health.Status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.edit = edit
}

func (*scriptedMonitor) Record(observer.Report) {}

func (m *scriptedMonitor) Status() health.Status {
	status := health.Status{
		Cluster: m.cluster, Time: time.Now(), Healthy: true, MaxLagSeconds: 5, LagStepSeconds: 2,
		FailedChecks: []health.FailedCheck{}, Divergences: []health.Divergence{},
		Tiers: []health.TierStatus{currentTier(observer.Etcd, m.members...)},
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.edit != nil {
		m.edit(&status)
	}
	return status
}

func currentTier(name observer.TierName, members ...string) health.TierStatus {
	tier := health.TierStatus{Tier: name, Healthy: true, Current: len(members), Required: len(members), Total: len(members)}
	for _, member := range members {
		tier.Members = append(tier.Members, health.MemberStatus{
			Identity: observer.Identity{Name: member, Endpoint: "https://" + member + ".example:2379", Voting: true},
			State:    health.StateCurrent, Up: true, ResourceVersion: 42, RecentLagSeconds: []float64{0, 0},
		})
	}
	return tier
}

// cutOff is a script in which m2 does not answer.
func cutOff(s *health.Status) {
	tier := &s.Tiers[0]
	s.Healthy, tier.Healthy, tier.Current = false, false, 2
	tier.Members[2].State, tier.Members[2].Up = observer.StateUnreachable, false
}
