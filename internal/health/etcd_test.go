package health_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/etcd"
)

func TestEtcdLag(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	for name, cfg := range map[string]etcd.Config{"all keys": {}, "outside the watched prefix": {WatchPrefix: "/other/"}} {
		t.Run(name, func(t *testing.T) {
			w := connectEtcd(t, c, cfg).run()
			held := sandboxtest.Follower(t, c)
			w.awaitLevel()
			held.Freeze()
			w.lagsBehind(held.Name, func() { sandboxtest.Put(t, c, "/app/a", "1") })
			w.awaitState(held.Name, observer.StateBehind)
			held.Release()
			w.awaitLevel()
		})
	}
}

func TestEtcdIdle(t *testing.T) {
	tools.Long(t)
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	w := connectEtcd(t, c, etcd.Config{}).run()
	w.stayLevel(3 * time.Second)

	cut := sandboxtest.Follower(t, c)
	cut.Hold()
	if s := w.awaitState(cut.Name, observer.StateBehind); s.Healthy || member(s, cut.Name).LagSeconds != 0 {
		t.Errorf("want a cut-off member unhealthy, with no lag: %+v", s)
	}
	once := connectEtcd(t, c, etcd.Config{Direct: true})
	once.Apply(health.Settings{Timeout: 3 * time.Second})
	if s := once.Survey(t.Context(), health.SurveyOptions{}); s.Healthy || member(s, cut.Name).State != observer.StateBehind {
		t.Errorf("want a survey to name it too: %+v", s)
	}

	for _, m := range c.Members() {
		m.Hold()
	}
	w.await("no member current when all are stuck", func(s health.Status) bool { return s.Tiers[0].Current == 0 })
	sandboxtest.Must(t, c.Heal(t.Context()))
	w.awaitLevel()
}

func TestEtcdAlarmsAreReadWithoutRaft(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Size: 1})
	raftIndex := func() uint64 {
		status, err := c.Member(0).Status(t.Context())
		sandboxtest.Must(t, err)
		return status.RaftIndex
	}
	sandboxtest.Must(t, c.RaiseAlarm(t.Context(), c.Member(0), sandbox.NoSpace))
	var before uint64
	// A new cluster adds an entry of its own, for its version, so one try may see the log grow.
	sandboxtest.Eventually(t, func() error {
		before = raftIndex()
		w := connectEtcd(t, c, etcd.Config{})
		w.Apply(health.Settings{Timeout: sandboxtest.Patience})
		if s := w.Survey(t.Context(), health.SurveyOptions{}); s.Healthy || !slices.Equal(s.Tiers[0].Alarms, []string{"NOSPACE"}) {
			t.Fatalf("want the alarm: %+v", s)
		}
		if after := raftIndex(); after != before {
			return fmt.Errorf("the raft log grew from %d to %d", before, after)
		}
		return nil
	})
	_, err := c.Member(0).Client().AlarmList(t.Context())
	if err != nil || raftIndex() == before {
		t.Errorf("want a list of alarms to take a raft entry: %v", err)
	}
}

func TestEtcdLostWrite(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	w := connectEtcd(t, c, etcd.Config{}).run()
	loser := sandboxtest.LoseWrite(t, c)

	s := w.awaitState(loser.Name, observer.StateDiverged)
	if s.Tiers[0].DivergedRevisions != 1 || len(s.Divergences) != 1 || !slices.Equal(s.Divergences[0].Members, []string{loser.Name}) {
		t.Errorf("want one divergence, of %s: %+v", loser.Name, s)
	}
	// The loser shows these at 2 to 5, where the others have other writes. The lost 2 is counted already.
	for _, key := range []string{"/app/b", "/app/c", "/app/d", "/app/e"} {
		sandboxtest.Put(t, c, key, "1")
	}
	w.await("three more revisions from the feeds", func(s health.Status) bool { return s.Tiers[0].DivergedRevisions == 4 })
	w.awaitState(loser.Name, observer.StateDiverged)

	sandboxtest.Must(t, c.Remove(t.Context(), loser))
	if s := w.awaitLevel(); len(s.Tiers[0].Members) != 2 {
		t.Errorf("want the removed member gone: %+v", s)
	}
}

func TestEtcdUpkeepIsNoDivergence(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	w := connectEtcd(t, c, etcd.Config{}).run()
	snapshot, err := c.Snapshot(t.Context())
	sandboxtest.Must(t, err)
	for _, m := range c.Members() {
		m.Stop()
		sandboxtest.Put(t, c, "/app/before", m.Name)
		sandboxtest.Must(t, m.Start(t.Context()))
		w.awaitLevel()
	}
	sandboxtest.Must(t, c.Restore(t.Context(), snapshot, sandbox.RestoreOptions{}))
	w.awaitLevel()
	sandboxtest.Put(t, c, "/app/after", "1")

	learner, err := c.AddLearner(t.Context())
	sandboxtest.Must(t, err)
	w.awaitState(learner.HexID(), observer.StateUnreachable)
	sandboxtest.Must(t, learner.Start(t.Context()))
	w.await("the learner current", func(s health.Status) bool { return level(s) && member(s, learner.Name).Up })
	learner.Hold()
	w.lagsBehind(learner.Name, func() { sandboxtest.Put(t, c, "/app/after", "2") })
	s := w.await("a quorum without the learner", func(s health.Status) bool { return s.Healthy })
	if s.Tiers[0].DivergedRevisions != 0 || len(s.Divergences) != 0 {
		t.Errorf("want no divergence: %+v", s)
	}
}

func TestEtcdBusyIsNoAlarm(t *testing.T) {
	tools.Long(t)
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	w := connectEtcd(t, c, etcd.Config{}).run()
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	for range 2 {
		writers.Go(func() {
			for async.Pause(ctx, time.Millisecond) {
				_, _ = c.Put(ctx, "/app/busy", "1") // Some fail over the election.
			}
		})
	}
	busyFor := func(events uint64) {
		from := w.Status().Tiers[0].Members[0].Watch.Events
		w.await("more writes", func(s health.Status) bool { return s.Healthy && s.Tiers[0].Members[0].Watch.Events > from+events })
	}
	busyFor(500)
	leader := sandboxtest.Leader(t, c)
	leader.Kill()
	w.awaitState(leader.Name, observer.StateUnreachable)
	sandboxtest.Must(t, leader.Start(t.Context()))
	busyFor(1000)
	stop()
	if s := w.awaitLevel(); s.Tiers[0].DivergedRevisions != 0 || len(s.Divergences) != 0 {
		t.Errorf("want no divergence: %+v", s)
	}
}

func TestEtcdCanary(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	w := connectEtcd(t, c, etcd.Config{Direct: true})
	if r := w.Canary(t.Context(), observer.Question{Timeout: sandboxtest.Patience}); !r.OK {
		t.Errorf("want a yes: %+v", r)
	}
	left, err := sandboxtest.Leader(t, c).Client().Get(t.Context(), health.DefaultCanaryPrefix, clientv3.WithPrefix())
	sandboxtest.Must(t, err)
	if left.Count != 0 || left.Header.Revision != 3 {
		t.Errorf("want one write and its removal: %v", left)
	}
}
