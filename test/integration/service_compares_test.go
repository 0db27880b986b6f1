package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

// withoutScrub starts a service that has only the comparisons that questions wait for.
func withoutScrub(t *testing.T, flags ...string) gate {
	t.Helper()
	return gate{service: harness.Serve(t, slices.Concat(flags, []string{"--scrub-interval=0"})...)}.viaService()
}

func runStatus(t *testing.T, flags ...string) harness.Result {
	t.Helper()
	return harness.Run(t, append([]string{"status"}, flags...)...)
}

// waitBlamed waits until the status has just those members diverged, and is healthy if there are none.
func (g gate) waitBlamed(t *testing.T, want ...string) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		status := g.service.Status(t)
		var got []string
		for _, tier := range status.Tiers {
			for _, m := range tier.Members {
				if m.State == observer.StateDiverged {
					got = append(got, m.Name)
				}
			}
		}
		if !slices.Equal(got, want) || status.Healthy != (len(want) == 0) {
			return fmt.Errorf("want %q diverged: %+v", want, status)
		}
		return nil
	})
}

func TestOldDamageAndItsRepairs(t *testing.T) {
	tools.Long(t)
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	const key = "/app/private-name"
	sandboxtest.Put(t, c, key, "on")
	snapshot, err := c.Snapshot(t.Context())
	sandboxtest.Must(t, err)
	wantExit(t, runStatus(t, endpoints(c)), 0, "^healthy: 3 of 3 etcd members current$")

	// damage returns a service that has started after it, and has found it.
	damage := func(t *testing.T) (*sandbox.Member, gate) {
		sandboxtest.Put(t, c, key, "on")
		sandboxtest.Put(t, c, "/app/later", "1")
		m := alterValue(t, c, key, "no")
		g := withoutScrub(t, endpoints(c))
		g.want(t, question{version: latest}, diverged(m.Name, "rvobserver diff"))
		g.waitBlamed(t, m.Name)
		return m, g
	}
	repaired := func(t *testing.T, g gate) {
		g.waitBlamed(t)
		g.want(t, question{version: latest}, observed("3 of 3"))
	}

	t.Run("the key is written again", func(t *testing.T) {
		m, g := damage(t)
		sound := sandboxtest.Leader(t, c).Name
		if sound == m.Name {
			sound = sandboxtest.Follower(t, c).Name
		}
		g.want(t, question{version: latest, stopping: sound}, diverged(m.Name, "do not stop"))
		g.want(t, question{version: latest, stopping: m.Name}, observed("safe to stop"))
		if shown := g.service.Get(t, "/v1/status").Body + g.service.Log(); strings.Contains(shown, "private-name") {
			t.Errorf("the service names the key:\n%s", shown)
		}
		wantExit(t, runStatus(t, endpoints(c)), 1, "^unhealthy: "+m.Name+" has diverged.*rvobserver diff", "2 of 3 etcd members current")
		wantExit(t, runStatus(t, endpoints(c), "--hash=false"), 0, "^healthy: .*no data was compared")

		sandboxtest.Put(t, c, key, "on")
		repaired(t, g)
		g.want(t, question{version: latest, stopping: sound}, observed("safe to stop"))
	})
	t.Run("the key is deleted", func(t *testing.T) {
		_, g := damage(t)
		sandboxtest.Delete(t, c, key)
		repaired(t, g)
	})
	t.Run("a snapshot is restored", func(t *testing.T) {
		_, g := damage(t)
		sandboxtest.Must(t, c.Restore(t.Context(), snapshot, sandbox.RestoreOptions{}))
		repaired(t, g)
	})
	t.Run("the member is removed, emptied and added again", func(t *testing.T) {
		m, g := damage(t)
		sandboxtest.Must(t, c.Remove(t.Context(), m))
		added, err := c.AddVoter(t.Context())
		sandboxtest.Must(t, err)
		sandboxtest.Must(t, added.Start(t.Context()))
		g.want(t, question{version: latest, quorum: "3"}, observed("3 of 3"))
		repaired(t, g)
	})
}

// No watch of these services can have seen the loss.
func (p *plane) testLostEventBeforeTheStart(t *testing.T) {
	_, repair := p.lose(t)
	defer repair()
	flags := p.diffOfConfigMaps(kube.Admin)
	configured, unasked := withoutScrub(t, flags...), withoutScrub(t, p.flags(kube.Admin)...)
	p.wantOtherBlamed(t, configured, question{version: latest})
	p.wantOtherBlamed(t, configured, question{version: latest, stopping: p.writer.Addr})
	configured.want(t, question{version: latest, stopping: p.other.Addr}, observed("safe to stop"))
	configured.want(t, question{version: latest, resource: quietResource}, observed("2 of 2"))
	configured.waitBlamed(t, p.other.Addr)
	p.wantOtherBlamed(t, unasked, question{version: latest, resource: "cm"})

	wantExit(t, runStatus(t, p.flags(kube.Admin)...), 1, p.other.Addr+" has diverged: in configmaps, ", "rvobserver diff")
	wantExit(t, runStatus(t, append(p.flags(kube.Admin), "--resource", quietResource)...), 0, "^healthy: 2 of 2")

	repair()
	p.wantRecovered(t, configured)
	unasked.waitBlamed(t)

	_, repair = p.lose(t)
	defer repair()
	g := withoutScrub(t, flags...)
	p.wantOtherBlamed(t, g, question{version: latest})
	kubetest.Restart(t, p.other)
	p.waitStatus(t, g, health.StateCurrent)
	p.wantRecovered(t, g)
}
