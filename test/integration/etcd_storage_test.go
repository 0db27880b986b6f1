package integration

import (
	"fmt"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

// alterValue has one member hold another value for the newest put of the key.
func alterValue(t *testing.T, c *sandbox.Cluster, key, value string) *sandbox.Member {
	t.Helper()
	m := sandboxtest.Follower(t, c)
	sandboxtest.Damage(t, m, func() error { return m.AlterValue(key, value) })
	return m
}

// keepWriting writes until the test ends.
func keepWriting(t *testing.T, c *sandbox.Cluster) {
	ctx := t.Context()
	var writing sync.WaitGroup
	t.Cleanup(writing.Wait)
	writing.Go(func() {
		for i := 0; link.Sleep(ctx, time.Millisecond) == nil; i++ {
			if _, err := c.Put(ctx, "/app/busy", fmt.Sprint(i)); err != nil && ctx.Err() == nil {
				t.Error(err)
				return
			}
		}
	})
}

func TestAlteredValue(t *testing.T) {
	c, g := startEtcd(t, sandbox.Options{})
	write := question{version: at(sandboxtest.Put(t, c, "/app/flag", "on")), key: "/app/flag"}
	hash := []string{latest, "--hash", endpoints(c)}
	g.want(t, write, observed())
	wantCheck(t, observed(), hash...)

	altered := alterValue(t, c, "/app/flag", "no")
	g.want(t, write, diverged(altered.Name))
	g.want(t, question{version: write.version}, diverged(altered.Name))
	g.want(t, question{version: latest, key: write.key}, diverged(altered.Name))

	t.Run("even with the quorum met", func(t *testing.T) {
		g.want(t, question{version: write.version, key: write.key, quorum: "majority", waitAll: true}, diverged(altered.Name))
	})
	t.Run("only a comparison finds it after later writes", func(t *testing.T) {
		g.want(t, question{version: at(sandboxtest.Put(t, c, "/app/other", "x"))}, observed())
		wantCheck(t, diverged(altered.Name), hash...)
	})
}

func TestAServiceHoldsToADivergenceThatItFound(t *testing.T) {
	c, g := startEtcd(t, sandbox.Options{})
	write := question{version: at(sandboxtest.Put(t, c, "/app/flag", "on")), key: "/app/flag"}
	altered := alterValue(t, c, "/app/flag", "no")
	later := question{version: at(sandboxtest.Put(t, c, "/app/other", "x"))}
	g.wantServed(t, question{version: latest}, diverged(altered.Name))
	g.wantServed(t, write, diverged(altered.Name))

	g.wantServed(t, question{version: latest}, diverged(altered.Name, "as found earlier"))
	g.wantServed(t, question{version: latest, stopping: sandboxtest.Leader(t, c).Name}, diverged(altered.Name, "do not stop"))
	g.wantServed(t, question{version: latest, stopping: altered.Name}, observed("safe to stop"))
	g.wantServed(t, later, observed(altered.Name+" is known to have diverged"))

	// A restart alone repairs nothing.
	altered.Stop()
	sandboxtest.Must(t, altered.Start(t.Context()))
	g.wantServed(t, later, observed(altered.Name+" is known to have diverged"))
	g.wantServed(t, question{version: latest}, diverged(altered.Name, "as found earlier"))

	// The first question after a repair passes, though the service has yet to reconnect.
	altered.Stop()
	sandboxtest.Must(t, altered.AlterValue("/app/flag", "on"))
	sandboxtest.Must(t, altered.Start(t.Context()))
	g.wantServed(t, question{version: latest}, observed())
}

func TestAServiceHoldsToTheKeyThatAQuestionNamed(t *testing.T) {
	c, g := startEtcd(t, sandbox.Options{})
	sandboxtest.Put(t, c, "/app/flag", "on")
	altered := alterValue(t, c, "/app/flag", "no")
	sandboxtest.Put(t, c, "/app/other", "x")
	g.wantStatus(t, 1, altered.Name+" has diverged")
	g.wantServed(t, question{version: latest, key: "/app/flag"}, diverged(altered.Name))

	sandboxtest.Must(t, altered.Restart(t.Context()))
	g.wantServed(t, question{version: latest}, diverged(altered.Name, "as found earlier"))

	sandboxtest.Delete(t, c, "/app/flag")
	sandboxtest.Eventually(t, func() error { return g.service.Observe(t, url.Values{"resourceVersion": {latest}}).Err() })
}

func TestWritingEveryWrongKeyAgainEndsADivergence(t *testing.T) {
	c, g := startEtcd(t, sandbox.Options{})
	write := question{version: at(sandboxtest.Put(t, c, "/app/flag", "on"))}
	second := question{version: at(sandboxtest.Put(t, c, "/app/second", "on"))}
	altered := alterValue(t, c, "/app/flag", "no")
	altered.Stop()
	sandboxtest.Must(t, altered.AlterValue("/app/second", "no"))
	sandboxtest.Must(t, altered.Start(t.Context()))
	g.wantServed(t, write, diverged(altered.Name))
	g.wantServed(t, second, diverged(altered.Name))

	// After a restart, the question waits for the keys to be read again.
	sandboxtest.Put(t, c, "/app/flag", "on")
	sandboxtest.Must(t, altered.Restart(t.Context()))
	g.wantServed(t, question{version: latest}, diverged(altered.Name, "as found earlier"))

	sandboxtest.Put(t, c, "/app/second", "on")
	sandboxtest.Eventually(t, func() error { return g.service.Observe(t, url.Values{"resourceVersion": {latest}}).Err() })
}

func TestLostWrite(t *testing.T) {
	c, g := startEtcd(t, sandbox.Options{})
	sandboxtest.Put(t, c, "/app/kept", "1")
	loser := sandboxtest.LoseWrite(t, c)

	t.Run("etcdctl sees nothing wrong", func(t *testing.T) {
		etcdctl(t, c, "", "endpoint", "health")
	})
	t.Run("latest, idle", func(t *testing.T) {
		wantCheck(t, diverged(loser.Name, "lost writes"), append([]string{latest}, g.flags...)...)
		// The service's own comparison may have found it first, and then gives that as the cause.
		g.wantServed(t, question{version: latest}, diverged(loser.Name))
	})
	t.Run("it is not safe to stop another member", func(t *testing.T) {
		g.want(t, question{version: latest, stopping: sandboxtest.Leader(t, c).Name}, diverged(loser.Name))
	})
	t.Run("a later write that the member has passed", func(t *testing.T) {
		later := sandboxtest.Put(t, c, "/app/later", "3")
		sandboxtest.Put(t, c, "/app/last", "4")
		sandboxtest.Must(t, loser.WaitRevision(t.Context(), later))
		g.want(t, question{version: at(later)}, diverged(loser.Name))
		g.want(t, question{version: at(later), key: "/app/later"}, diverged(loser.Name))
	})
	t.Run("latest, under writes", func(t *testing.T) {
		keepWriting(t, c)
		for range 10 {
			g.want(t, question{version: latest}, diverged(loser.Name))
		}
	})
	g.service.WaitMetric(t, "rvobserver_divergences_total", nil, func(n float64) bool { return n > 0 })
}

func TestRestoreUnderARunningService(t *testing.T) {
	c, g := startEtcd(t, sandbox.Options{})
	kept := question{version: at(sandboxtest.Put(t, c, "/app/kept", "1")), key: "/app/kept"}
	lose := func(t *testing.T, options sandbox.RestoreOptions) question {
		snapshot, err := c.Snapshot(t.Context())
		sandboxtest.Must(t, err)
		lost := question{version: at(sandboxtest.Put(t, c, "/app/lost", "2")), key: "/app/lost"}
		g.want(t, lost, observed())
		sandboxtest.Must(t, c.Restore(t.Context(), snapshot, options))
		return lost
	}

	t.Run("revisions are used again", func(t *testing.T) {
		lost := lose(t, sandbox.RestoreOptions{})
		nobody := nobodyThere("0 of 3")
		g.want(t, lost, nobody)
		g.want(t, question{version: lost.version, quorum: "1"}, nobody)
		if reused := at(sandboxtest.Put(t, c, "/app/other", "3")); reused != lost.version {
			t.Fatalf("the next write is at %s, want %s", reused, lost.version)
		}
		g.want(t, lost, mismatch())
		g.want(t, kept, observed())
	})
	t.Run("the revision is bumped past the lost one", func(t *testing.T) {
		lost := lose(t, sandbox.RestoreOptions{BumpRevision: 1000})
		g.want(t, lost, expired())
		g.want(t, question{version: lost.version, quorum: "1"}, expired())
		g.want(t, kept, observed())
		g.want(t, question{version: at(sandboxtest.Put(t, c, "/app/new", "4"))}, observed())
	})
}

func TestCompactedVersion(t *testing.T) {
	c, witness := startEtcd(t, sandbox.Options{})
	witness.want(t, question{version: latest}, observed())
	standing := at(sandboxtest.Put(t, c, "/app/standing", "1"))
	overwritten := at(sandboxtest.Put(t, c, "/app/overwritten", "1"))
	witness.want(t, question{version: overwritten}, observed())
	sandboxtest.Put(t, c, "/app/overwritten", "2")
	sandboxtest.Must(t, c.Compact(t.Context(), sandboxtest.Put(t, c, "/app/other", "1")))
	g := newGate(t, witness.flags...)

	g.want(t, question{version: standing, key: "/app/standing"}, observed())
	g.want(t, question{version: overwritten, key: "/app/overwritten"}, expired("compacted", "reached"))
	g.want(t, question{version: standing}, expired("compacted", "key"))
	g.want(t, question{version: overwritten, expect: "reached"}, observed())

	t.Run("a service that saw the write still knows it", func(t *testing.T) {
		witness.wantServed(t, question{version: overwritten, key: "/app/overwritten"}, observed())
	})
}
