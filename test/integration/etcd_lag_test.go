package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

func TestHeldFollower(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	held := sandboxtest.Follower(t, c)
	// One endpoint is enough to find the others.
	g := newGate(t, "--endpoints", sandboxtest.Leader(t, c).Addr)
	before := sandboxtest.Put(t, c, "/app/flag", "off")
	g.want(t, question{version: at(before)}, observed("3 of 3"))

	held.Hold()
	t.Run("latest fails though all revisions are equal", func(t *testing.T) {
		for way, r := range g.want(t, question{version: latest}, behind(held.Name, "2 of 3")) {
			for _, m := range members(r) {
				if m.ResourceVersion.String() != at(before) {
					t.Errorf("%s: %s is at %s, want %d", way, m.Name, m.ResourceVersion, before)
				}
			}
		}
	})

	write := question{version: at(sandboxtest.Put(t, c, "/app/flag", "on"))}
	waiting := g.begin(t, write)
	t.Run("a write is not observed", func(t *testing.T) {
		g.want(t, write, behind(held.Name, "2 of 3", "at "+at(before), "has no leader"))
		g.want(t, question{version: write.version, key: "/app/flag"}, behind(held.Name))
		g.want(t, question{version: write.version, expect: "reached"}, behind(held.Name))
	})
	t.Run("a majority passes at once", func(t *testing.T) {
		g.want(t, question{version: write.version, quorum: "majority"}, observed("2 of 3"))
		g.want(t, question{version: latest, quorum: "2"}, observed("2 of 3"))
	})
	lag := func(want func(float64) bool) {
		g.service.WaitMetric(t, "rvobserver_member_lag_seconds", harness.Labels{"member": held.Name}, want)
	}
	lag(func(seconds float64) bool { return seconds >= 1 })
	opensOn(t, held.Release, waiting)
	lag(func(seconds float64) bool { return seconds == 0 })
}

func TestFrozenFollowerIsNotCalledLeaderless(t *testing.T) {
	c, g := startEtcd(t, sandbox.Options{})
	frozen := sandboxtest.Follower(t, c)
	frozen.Freeze()
	write := question{version: at(sandboxtest.Put(t, c, "/app/flag", "on"))}
	g.want(t, write, behind(frozen.Name))

	// Longer than an election timeout, after which a member that was cut off has no leader.
	write.timeout = "3s"
	all := g.begin(t, write).reports(t)
	sandboxtest.Must(t, all.judge(behind(frozen.Name)))
	for way, r := range all {
		if strings.Contains(r.Message, "leader") {
			t.Errorf("%s: %s", way, r.Message)
		}
	}
}

func TestSilentMember(t *testing.T) {
	c, g := startEtcd(t, sandbox.Options{})
	paused := sandboxtest.Follower(t, c)
	paused.Pause()
	defer paused.Resume()
	write := question{version: at(sandboxtest.Put(t, c, "/app/flag", "on"))}
	waiting := g.begin(t, write)
	g.want(t, write, stuck(paused.Name, "2 of 3"))
	opensOn(t, paused.Resume, waiting)
}

func TestCatchUpBySnapshotAcrossACompaction(t *testing.T) {
	c, g := startEtcd(t, sandbox.Options{ShortLog: true})
	g.want(t, question{version: at(sandboxtest.Put(t, c, "/app/flag", "off"))}, observed())
	away := sandboxtest.Follower(t, c)
	away.Stop()
	var missed int64
	for i := range 20 {
		missed = sandboxtest.Put(t, c, "/app/missed", fmt.Sprint(i))
	}
	sandboxtest.Must(t, c.Compact(t.Context(), sandboxtest.Put(t, c, "/app/other", "")))
	sandboxtest.Must(t, c.OutrunLog(t.Context()))
	sandboxtest.Must(t, away.Start(t.Context()))

	g.want(t, question{version: at(sandboxtest.Put(t, c, "/app/flag", "on"))}, observed("3 of 3"))
	g.want(t, question{version: at(missed), key: "/app/missed"}, observed("3 of 3"))
}
