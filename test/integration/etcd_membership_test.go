package integration

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
)

// waitForMembers waits until the service has noticed a change of the membership.
func (g gate) waitForMembers(t *testing.T, voters, learners int) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		if tier := g.service.Status(t).Tiers[0]; tier.Total != voters || len(tier.Members) != voters+learners {
			return fmt.Errorf("the service knows %+v", tier)
		}
		return nil
	})
}

func TestAnUnstartedVoterFailsAll(t *testing.T) {
	c, g := startEtcd(t, sandbox.Options{})
	write := func() string { return at(sandboxtest.Put(t, c, "/app/flag", "on")) }
	added, err := c.AddVoter(t.Context())
	sandboxtest.Must(t, err)
	g.waitForMembers(t, 4, 0)
	g.want(t, question{version: write()}, timeout(added.HexID(), observer.StateUnreachable, "3 of 4", "not started"))
	g.want(t, question{version: latest, quorum: "majority"}, observed("3 of 4"))

	sandboxtest.Must(t, added.Start(t.Context()))
	g.want(t, question{version: write()}, observed("4 of 4"))
	sandboxtest.Must(t, c.Remove(t.Context(), added))
	g.want(t, question{version: write()}, observed("3 of 3"))
}

func TestALearnerHasNoVoteUntilItIsPromoted(t *testing.T) {
	c, g := startEtcd(t, sandbox.Options{})
	write := func() string { return at(sandboxtest.Put(t, c, "/app/flag", "on")) }
	learner, err := c.AddLearner(t.Context())
	sandboxtest.Must(t, err)
	g.waitForMembers(t, 3, 1)
	g.want(t, question{version: write()}, observed("3 of 3"))

	sandboxtest.Must(t, learner.Start(t.Context()))
	learner.Hold()
	g.want(t, question{version: write()}, observed("3 of 3"))
	g.want(t, question{version: latest}, observed("3 of 3"))
	learner.Release()

	// It does not make up for a voter either.
	held := sandboxtest.Follower(t, c)
	held.Hold()
	want := behind(held.Name, "2 of 3")
	want.members[learner.Name] = observer.StateObserved
	for way, r := range g.want(t, question{version: write(), quorum: "3"}, want) {
		if member(r, learner.Name).Voting {
			t.Errorf("%s: the learner votes", way)
		}
	}
	held.Release()

	sandboxtest.Must(t, c.Promote(t.Context(), learner))
	g.waitForMembers(t, 4, 0)
	g.want(t, question{version: write()}, observed("4 of 4"))
}

func TestEveryAcknowledgedWritePassesOverRestarts(t *testing.T) {
	c, g := startEtcd(t, sandbox.Options{})
	work, ctx := errgroup.WithContext(t.Context())
	t.Cleanup(func() { _ = work.Wait() })
	var writes atomic.Int64
	var over atomic.Bool
	work.Go(func() error {
		defer over.Store(true)
		return killLeaderThenRestartEach(ctx, c, &writes)
	})
	work.Go(func() error {
		var asking sync.WaitGroup
		defer asking.Wait()
		for !over.Load() && link.Sleep(ctx, 20*time.Millisecond) == nil {
			revision, err := c.Put(ctx, "/app/served", "x")
			if err != nil {
				return err
			}
			writes.Add(1)
			asking.Go(func() {
				if err := askMany(ctx, g.service, at(revision), 1, 1); err != nil && ctx.Err() == nil {
					t.Error(err)
				}
			})
		}
		return nil
	})
	checks := 0
	for ; !over.Load(); checks++ {
		version := at(sandboxtest.Put(t, c, "/app/checked", "x"))
		wantCheck(t, observed("3 of 3"), version, endpoints(c))
	}
	sandboxtest.Must(t, work.Wait())
	t.Logf("%d writes went through the service, and %d through check", writes.Load(), checks)
}

// killLeaderThenRestartEach lets some writes pass while each member is down, and more once it is back.
func killLeaderThenRestartEach(ctx context.Context, c *sandbox.Cluster, writes *atomic.Int64) error {
	someWrites := func() {
		for want := writes.Load() + 10; writes.Load() < want && link.Sleep(ctx, 10*time.Millisecond) == nil; {
		}
	}
	leader, err := c.Leader(ctx)
	if err != nil {
		return err
	}
	for i, m := range append([]*sandbox.Member{leader}, c.Members()...) {
		if someWrites(); i == 0 {
			m.Kill()
		} else {
			m.Stop()
		}
		someWrites()
		if err := m.Start(ctx); err != nil {
			return err
		}
	}
	return nil
}

func TestStopping(t *testing.T) {
	c, g := startEtcd(t, sandbox.Options{QuotaBytes: 1 << 20})
	leader := sandboxtest.Leader(t, c)

	t.Run("any one member of a healthy cluster", func(t *testing.T) {
		want := answer{verdict: observer.VerdictObserved, members: states{leader.Name: observer.StateStopping}}
		for _, spelling := range []string{leader.Name, leader.HexID(), leader.ClientURL, leader.Addr} {
			g.want(t, question{version: latest, stopping: spelling}, want)
		}
		g.want(t, question{version: latest, stopping: "m9"}, invalid("stopping", "m9", leader.Name))
	})
	t.Run("only the member that is cut off", func(t *testing.T) {
		held := sandboxtest.Follower(t, c)
		held.Hold()
		defer held.Release()
		g.want(t, question{version: latest, stopping: leader.Name, quorum: "1"}, behind(held.Name))
		g.want(t, question{version: latest, stopping: held.Name}, observed())
	})
	t.Run("none once the quota is hit", func(t *testing.T) {
		sandboxtest.Must(t, c.FillQuota(t.Context()))
		g.want(t, question{version: latest, stopping: leader.Name}, unavailable("NOSPACE"))
		sandboxtest.Must(t, c.DisarmAlarms(t.Context()))
		g.want(t, question{version: latest, stopping: leader.Name}, observed())
	})
}
