package integration

import (
	"fmt"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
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
		p.both.want(t, about(t, resource, p.kubectl(t, "create "+create+" -o json")), observed("etcd: 3 of 3", "apiserver: 2 of 2"))
	}

	// No replica uses the third member.
	held := p.etcd.Member(2)
	sandboxtest.Must(t, p.etcd.MoveLeader(t.Context(), p.etcd.Member(0)))
	held.Hold()
	defer held.Release()
	write := p.writeConfigMap(t, "tiers", "1")
	waiting := p.both.begin(t, write)
	p.both.want(t, write, behind(held.Name, "etcd: 2 of 3", "apiserver: 2 of 2"))
	narrow := write
	narrow.tier = "apiserver"
	p.both.want(t, narrow, observed("apiserver: 2 of 2"))
	narrow.tier, narrow.quorum = "", "etcd=majority,apiserver=all"
	p.both.want(t, narrow, observed("etcd: 2 of 3"))
	opensOn(t, held.Release, waiting)

	p.goStale(t)
	write = p.writeConfigMap(t, "tiers", "2")
	narrow = write
	narrow.tier, narrow.uid = "etcd", ""
	p.both.want(t, narrow, observed("etcd: 3 of 3"))
	p.heldBack(t, p.both, write)
}

func TestCacheOutlivesARestore(t *testing.T) {
	needKubernetes(t)
	t.Parallel()
	p := &plane{etcd: sandboxtest.Start(t, sandbox.Options{Size: 1})}
	p.writer = kubetest.Start(t, kube.Options{Etcd: p.etcd.Endpoints()}).Replicas[0]
	flags := []string{"--kubeconfig", p.writer.Kubeconfig(kube.Admin), "--apiservers", p.writer.URL}
	replica, both := newGate(t, flags...), newGate(t, append(flags, endpoints(p.etcd))...)

	kept := p.writeConfigMap(t, "kept", "1")
	snapshot, err := p.etcd.Snapshot(t.Context())
	sandboxtest.Must(t, err)
	// The replica's own writes must not bring etcd's counter back up to the lost one by themselves.
	const gap = 100
	advance := func(n int) {
		for range n {
			sandboxtest.Put(t, p.etcd, "/filler", "")
		}
	}
	advance(gap)
	lost := p.writeConfigMap(t, "lost", "1")
	replica.want(t, lost, observed())
	both.want(t, lost, observed())

	sandboxtest.Must(t, p.etcd.Restore(t.Context(), snapshot, sandbox.RestoreOptions{}))
	wantCached(t, p.writer, "lost", "1")
	both.want(t, lost, diverged(p.writer.Addr))
	replica.want(t, lost, diverged(p.writer.Addr))
	replica.want(t, question{version: latest, resource: "cm"}, diverged(p.writer.Addr))

	// etcd's counter overtakes the cache.
	advance(2 * gap)
	replica.wantServed(t, lost, diverged(p.writer.Addr))
	// A new process can tell only from etcd.
	_, args := lost.spell()
	wantCheck(t, mismatch("etcd: 0 of 1"), append(args, both.flags...)...)

	// A restart rebuilds the cache.
	kubetest.Restart(t, p.writer)
	both.want(t, kept, observed())
	both.want(t, lost, mismatch())
	replica.want(t, p.writeConfigMap(t, "new", "1"), observed())
}
