package integration

import (
	"fmt"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

func (p *plane) testStaleCache(t *testing.T) {
	p.replicas.want(t, p.writeConfigMap(t, "stale", "old"), observed("2 of 2"))
	p.goStale(t)
	write := p.writeConfigMap(t, "stale", "new")
	wantCached(t, p.other, "stale", "old")
	sandboxtest.Must(t, p.other.Ready(t.Context()))

	one := write
	one.quorum = "1"
	p.replicas.want(t, one, observed("1 of 2"))
	p.heldBack(t, p.replicas, write, question{version: write.version, resource: "configmaps"}, question{version: latest, resource: "ConfigMap"})
	wantCached(t, p.other, "stale", "new")
}

func (p *plane) testCutOffReplica(t *testing.T) {
	p.other.Etcd.Hold()
	defer p.other.Etcd.Release()
	write := p.writeConfigMap(t, "cut-off", "new")
	waiting := p.replicas.begin(t, write)
	p.replicas.want(t, write, behind(p.other.Addr, "1 of 2"))
	// Its /readyz hangs for two seconds before it fails, which is no reason to call it unreachable.
	p.replicas.want(t, question{version: latest, resource: "cm", stopping: p.writer.Addr, timeout: "1500ms"}, stuck(p.other.Addr))
	p.replicas.want(t, question{version: latest, resource: "cm", stopping: p.other.Addr}, observed())
	opensOn(t, p.other.Etcd.Release, waiting)
	wantCached(t, p.other, "cut-off", "new")
}

func (p *plane) testRestart(t *testing.T) {
	write := p.writeConfigMap(t, "restart", "1")
	p.replicas.want(t, write, observed())
	p.other.Stop()
	waiting := p.replicas.begin(t, write)
	p.replicas.want(t, write, timeout(p.other.Addr, observer.StateUnreachable, "1 of 2"))
	for way, r := range opensOn(t, func() { kubetest.Restart(t, p.other) }, waiting) {
		if m := member(r, p.other.Addr); m.Evidence != observer.ByState {
			t.Errorf("%s: a replica with no history must pass by state: %+v", way, m)
		}
	}
	p.both.want(t, p.writeConfigMap(t, "restart", "2"), observed("3 of 3", "2 of 2"))
}

func (p *plane) testQuietResource(t *testing.T, g gate) {
	// The store moves on from this resource's caches.
	p.replicas.want(t, p.writeConfigMap(t, "noise", "first"), observed())
	g.want(t, question{version: latest}, observed("2 of 2"))
	for _, r := range p.kube.Replicas {
		g.service.WaitMetric(t, "rvobserver_member_lag_seconds", harness.Labels{"resource": quietResource, "member": r.Addr},
			func(seconds float64) bool { return seconds == 0 })
	}
	// It stays there while other resources are written.
	for i := range 5 {
		p.writeConfigMap(t, "noise", fmt.Sprint(i))
		if lag, series := g.service.Metrics(t).Sum("rvobserver_member_lag_seconds", harness.Labels{"resource": quietResource}); lag != 0 || series != 2 {
			t.Fatalf("the lag is %v over %d series, want 0 over 2", lag, series)
		}
	}
	g.want(t, question{version: latest}, observed("2 of 2"))
}

func (p *plane) testBothTiers(t *testing.T) {
	// Each is stored under another kind of key.
	for resource, create := range map[string]string{
		"cm": "configmap tiers", "namespaces": "namespace tiers", "svc": "service clusterip tiers --tcp=80", "deployments.apps": "deployment tiers --image=none",
	} {
		p.both.want(t, about(t, resource, p.kubectl(t, "create "+create+" -o json")), observed("3 of 3 etcd members", "2 of 2 replicas"))
	}

	// No replica uses the third member.
	held := p.etcd.Member(2)
	sandboxtest.Must(t, p.etcd.MoveLeader(t.Context(), p.etcd.Member(0)))
	held.Hold()
	defer held.Release()
	write := p.writeConfigMap(t, "tiers", "1")
	waiting := p.both.begin(t, write)
	p.both.want(t, write, behind(held.Name, "2 of 3 etcd members", "2 of 2 replicas"))
	narrow := write
	narrow.tier = "apiserver"
	p.both.want(t, narrow, observed("2 of 2 replicas"))
	narrow.tier, narrow.quorum = "", "etcd=majority,apiserver=all"
	p.both.want(t, narrow, observed("2 of 3 etcd members"))
	opensOn(t, held.Release, waiting)

	p.goStale(t)
	write = p.writeConfigMap(t, "tiers", "2")
	narrow = write
	narrow.tier, narrow.uid = "etcd", ""
	p.both.want(t, narrow, observed("3 of 3 etcd members"))
	p.heldBack(t, p.both, write)
}
