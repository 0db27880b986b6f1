package sandbox_test

import (
	"context"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

func TestFaultsThatHeal(t *testing.T) {
	tools.Long(t)
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	for name, fault := range map[string]func(*testing.T, *sandbox.Cluster){
		"a held follower serves stale reads and loses its leader": hold(sandboxtest.Follower),
		"a held leader is replaced":                               hold(sandboxtest.Leader),
		"a frozen follower keeps its leader":                      freeze,
		"a slow follower gets a write late":                       slow,
		"a paused member answers nothing":                         pause,
		"a killed leader is replaced":                             killLeader,
		"every member stops":                                      stopAll,
		"the leader moves":                                        moveLeader,
	} {
		t.Run(name, func(t *testing.T) {
			sandboxtest.Put(t, c, "k", "old")
			wantEverywhere(t, c, "k", "old")
			defer func() {
				sandboxtest.Must(t, c.Heal(t.Context()))
				wantEverywhere(t, c, "k", "new")
			}()
			fault(t, c)
		})
	}
}

func hold(pick func(testing.TB, *sandbox.Cluster) *sandbox.Member) func(*testing.T, *sandbox.Cluster) {
	return func(t *testing.T, c *sandbox.Cluster) {
		m := pick(t, c)
		m.Hold()
		sandboxtest.Put(t, c, "k", "new")
		waitLeaderless(t, m)
		wantLocal(t, m, "k", "old")
	}
}

func freeze(t *testing.T, c *sandbox.Cluster) {
	m := sandboxtest.Follower(t, c)
	m.Freeze()
	revision := sandboxtest.Put(t, c, "k", "new")
	// Longer than any election timeout, and than etcd lets a stream stay idle.
	wantTimeout(t, 6*time.Second, func(ctx context.Context) error { return m.WaitRevision(ctx, revision) })
	if status(t, m).Leader == 0 {
		t.Error("it lost its leader")
	}
}

func slow(t *testing.T, c *sandbox.Cluster) {
	const delay = 300 * time.Millisecond
	m := sandboxtest.Follower(t, c)
	m.Slow(delay)
	began := time.Now()
	sandboxtest.Must(t, m.WaitRevision(t.Context(), sandboxtest.Put(t, c, "k", "new")))
	if took := time.Since(began); took < delay {
		t.Errorf("the write arrived after %s, before the delay of %s", took, delay)
	}
}

func pause(t *testing.T, c *sandbox.Cluster) {
	m := sandboxtest.Follower(t, c)
	m.Pause()
	sandboxtest.Put(t, c, "k", "new")
	wantTimeout(t, time.Second, func(ctx context.Context) error { return m.WaitRevision(ctx, 1) })
}

func killLeader(t *testing.T, c *sandbox.Cluster) {
	m := sandboxtest.Leader(t, c)
	m.Kill()
	sandboxtest.Put(t, c, "k", "new")
	wantTimeout(t, 200*time.Millisecond, func(ctx context.Context) error { return m.WaitRevision(ctx, 1) })
}

func stopAll(t *testing.T, c *sandbox.Cluster) {
	sandboxtest.Put(t, c, "k", "new")
	for _, m := range c.Members() {
		m.Stop()
		wantTimeout(t, 100*time.Millisecond, func(ctx context.Context) error { return m.WaitRevision(ctx, 1) })
	}
}

func moveLeader(t *testing.T, c *sandbox.Cluster) {
	m := sandboxtest.Follower(t, c)
	sandboxtest.Must(t, c.MoveLeader(t.Context(), m))
	if got := status(t, m); got.Leader != m.ID || got.Header.MemberId != m.ID || got.Header.ClusterId != c.ID {
		t.Errorf("status %v, want member and leader %d of cluster %d", got, m.ID, c.ID)
	}
	sandboxtest.Put(t, c, "k", "new")
}
