package health_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/etcd"
)

// watched is a running Monitor of one real tier.
type watched struct {
	*health.Monitor
	t        *testing.T
	tier     observer.Tier
	observer *observer.Observer
}

func background(t *testing.T, run func(context.Context)) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { run(t.Context()) })
}

// connect runs the tier, and not yet the Monitor.
func connect(t *testing.T, cfg health.Config, newTier func(tier.Listener) (observer.Tier, error)) watched {
	t.Helper()
	w := watched{t: t}
	var err error
	w.tier, err = newTier(func(e tier.FeedEvent) { w.Listen(e) })
	sandboxtest.Must(t, err)
	w.observer, err = observer.New(observer.Config{Tiers: []observer.Tier{w.tier}, Monitored: true})
	sandboxtest.Must(t, err)
	w.Monitor = health.New(cfg, w.observer, w.tier)
	background(t, w.tier.Run)
	return w
}

// run returns once the cluster is healthy.
func (w watched) run() watched {
	w.t.Helper()
	background(w.t, w.Run)
	w.awaitLevel()
	return w
}

func connectEtcd(t *testing.T, c *sandbox.Cluster, cfg etcd.Config) watched {
	t.Helper()
	monitor := health.Config{Cluster: "default", Settings: health.Settings{MaxLag: 2 * time.Second}}
	return connect(t, monitor, func(l tier.Listener) (observer.Tier, error) {
		cfg.Endpoints, cfg.Listener = c.Endpoints()[:1], l
		return etcd.New(cfg)
	})
}

func (w watched) await(what string, holds func(health.Status) bool) (status health.Status) {
	w.t.Helper()
	sandboxtest.Eventually(w.t, func() error {
		if status = w.Status(); !holds(status) {
			return fmt.Errorf("want %s: %+v", what, status)
		}
		return nil
	})
	return status
}

func (w watched) latestOf(resource, namespace string) observer.Report {
	claim := observer.Claim{Latest: true, Resource: resource, Namespace: namespace}
	return w.observer.Observe(w.t.Context(), observer.Question{Claim: claim, Timeout: sandboxtest.Patience})
}

func level(s health.Status) bool {
	for _, tier := range s.Tiers {
		for _, m := range tier.Members {
			if m.LagSeconds != 0 || m.State != health.StateCurrent {
				return false
			}
		}
	}
	return s.Healthy
}

func (w watched) awaitLevel() health.Status {
	w.t.Helper()
	return w.await("all members current, with no lag", level)
}

// stayLevel watches for a false alarm.
func (w watched) stayLevel(d time.Duration) {
	w.t.Helper()
	for start := time.Now(); time.Since(start) < d; time.Sleep(50 * time.Millisecond) {
		if status := w.Status(); !level(status) {
			w.t.Fatalf("a false alarm: %+v", status)
		}
	}
}

// member looks in the last tier, which on apiservers is one with a resource.
func member(s health.Status, name string) health.MemberStatus {
	for _, m := range s.Tiers[len(s.Tiers)-1].Members {
		if m.Name == name {
			return m
		}
	}
	return health.MemberStatus{}
}

// awaitState waits for that state, with every other member current.
func (w watched) awaitState(name string, state observer.State) health.Status {
	w.t.Helper()
	return w.await(name+" alone "+string(state), func(s health.Status) bool {
		tier := s.Tiers[len(s.Tiers)-1]
		return member(s, name).State == state && tier.Current >= tier.Total-1
	})
}

// lagsBehind makes a write that the member does not get, and holds its lag against the truth.
func (w watched) lagsBehind(name string, write func()) {
	w.t.Helper()
	before := time.Now()
	write()
	after := time.Now()
	write()
	s := w.await(name+" behind", func(s health.Status) bool { return member(s, name).LagSeconds > s.MaxLagSeconds })
	lag, least, most := member(s, name).LagSeconds, s.Time.Sub(after).Seconds(), s.Time.Sub(before).Seconds()
	w.t.Logf("%s lags by %.3f s; the truth is %.3f to %.3f s", name, lag, least, most)
	if lag < least-1 || lag > most+1 || member(s, name).State == health.StateCurrent {
		w.t.Errorf("want that within a second, and not current: %+v", s)
	}
}
