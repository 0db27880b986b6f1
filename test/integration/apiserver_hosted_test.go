package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

// hosted is two replicas that advertise the address of a real haproxy, which picks one at random for each connection.
type hosted struct {
	plane
	balancer *kube.Balancer
	// listed has only the kubeconfig, and named has the balancer in --apiservers too.
	listed, named gate
}

func TestHostedControlPlane(t *testing.T) {
	needKubernetes(t)
	t.Parallel()
	kubetest.Isolated(t, func(t *testing.T) {
		h := &hosted{}
		h.etcd = sandboxtest.Start(t, sandbox.Options{Size: 1})
		h.kube, h.balancer = kubetest.StartHosted(t, kube.Options{Etcd: h.etcd.Endpoints(), Replicas: 2})
		h.writer, h.other = h.kube.Replicas[0], h.kube.Replicas[1]
		h.listed = newGate(t, "--kubeconfig", h.balancer.Kubeconfig(kube.Admin))
		h.named = newGate(t, append(slices.Clone(h.listed.flags), "--apiservers", h.balancer.URL)...)

		t.Run("a stale replica", h.testStaleReplica)
		t.Run("out of rotation", h.testOutOfRotation)
		t.Run("cut off from etcd", h.testCutOff)
		t.Run("a balancer of requests", h.testBalancerOfRequests)
		t.Run("kubectl proxy", h.testFrontProxy)
		t.Run("one namespace", h.testOneNamespace)
		t.Run("fewer rights", h.testFewerRights)
		t.Run("sampled effects", h.testSampledEffects)
		t.Run("a restart", h.testRestart)
		t.Run("every resource", h.testEveryResource)
		t.Run("a rolling replacement", h.testRollingReplacement) // Last, since it ends the replicas.
	})
}

func oneOfTwo(says ...string) answer {
	return answer{verdict: observer.VerdictTimeout, says: append(says, "1 of 2")}
}

func named(r observer.Report, state observer.State) string {
	all := members(r)
	return all[max(slices.IndexFunc(all, func(m observer.MemberReport) bool { return m.State == state }), 0)].Name
}

func (h *hosted) testStaleReplica(t *testing.T) {
	for _, g := range []gate{h.listed, h.named} {
		for way, r := range g.want(t, h.writeConfigMap(t, "stale", t.Name()), observed("2 of 2")) {
			if m := members(r); m[0].Name == m[1].Name || m[0].Endpoint != h.balancer.URL || m[1].Endpoint != h.balancer.URL || len(r.Warnings) > 0 {
				t.Errorf("%s: the members are %+v, and the warnings %q", way, m, r.Warnings)
			}
		}
	}
	h.goStale(t)
	write := h.writeConfigMap(t, "stale", "later")
	waiting := h.listed.begin(t, write)
	h.listed.want(t, write, oneOfTwo("is behind"))
	r := h.named.want(t, write, oneOfTwo("is behind"))["check"]

	stop := question{version: latest, resource: "cm", stopping: named(r, observer.StateBehind)}
	h.named.want(t, stop, observed("safe to stop "+stop.stopping))
	stop.stopping = named(r, observer.StateObserved)
	h.named.want(t, stop, answer{verdict: observer.VerdictTimeout, says: []string{"do not stop " + stop.stopping}})
	opensOn(t, h.other.ReleaseWatches, waiting)
}

func (h *hosted) testEveryResource(t *testing.T) {
	covered := func(args ...string) []string {
		r := wantCheck(t, observed("2 of 2"), slices.Concat([]string{latest}, h.listed.flags, args)...)
		return strings.Split(r.Tiers[0].Resource, ",")
	}
	every, all := covered(), covered("--resource", "all")
	if len(every) < 50 || !slices.Contains(every, "secrets") || !slices.Contains(all, "deployments.apps") || slices.Contains(all, "secrets") {
		t.Errorf("every resource is %q, and all is %q", every, all)
	}
	if inOne := covered("--resource", "*", "-n", "default"); slices.Contains(inOne, "nodes") || !slices.Contains(inOne, "secrets") {
		t.Errorf("every resource of a namespace is %q", inOne)
	}
	h.listed.wantServed(t, question{version: latest, resource: "*"}, invalid("not offered by the service"))

	// On a busy machine, so many watches may not all be up in time.
	table := func(exit int, says string, args ...string) {
		t.Helper()
		sandboxtest.Eventually(t, func() error {
			r := harness.Run(t, slices.Concat(args, h.listed.flags)...)
			if r.Exit != exit || strings.Count(r.Stdout, "\napiserver ") != 2 || !strings.Contains(r.Stdout, " resources ") || !strings.Contains(r.Stdout, says) {
				return fmt.Errorf("want exit %d, and one row for each replica: %v", exit, r)
			}
			return nil
		})
	}
	table(0, "2 of 2", "status", "--timeout", "30s")
	h.goStale(t)
	h.writeConfigMap(t, "every", "1")
	table(1, " behind ", "check", latest)
	table(1, " behind ", "status")
}

func (h *hosted) testOutOfRotation(t *testing.T) {
	write := h.writeConfigMap(t, "rotation", "1")
	h.listed.want(t, write, observed("2 of 2"))
	sandboxtest.Must(t, h.balancer.TakeOut(t.Context(), h.other))
	h.listed.wantServed(t, write, observed("2 of 2"))
	sandboxtest.Must(t, h.balancer.Disconnect(t.Context(), h.other))
	h.listed.service.WaitMetric(t, "rvobserver_member_up", harness.Labels{"resource": "configmaps"}, func(up float64) bool { return up == 1 })
	h.listed.want(t, write, oneOfTwo("out of rotation"))
	h.named.wantServed(t, write, oneOfTwo("out of rotation"))
	opensOn(t, func() { sandboxtest.Must(t, h.balancer.PutBack(t.Context(), h.other)) }, h.listed.begin(t, write))
	h.named.want(t, write, observed("2 of 2"))
}

func (h *hosted) testCutOff(t *testing.T) {
	h.other.Etcd.Hold()
	defer h.other.Etcd.Release()
	write := h.writeConfigMap(t, "cut-off", "1")
	h.listed.want(t, write, oneOfTwo("is behind"))
	// Here the kubeconfig's connection is sure to land on it.
	write.quorum = "1"
	_, args := write.spell()
	wantCheck(t, observed("1 of 2"), append(args, "--kubeconfig", h.other.Kubeconfig(kube.Admin))...)
}

func (h *hosted) testRestart(t *testing.T) {
	everything := question{version: latest, resource: "cm"}
	h.listed.want(t, everything, observed("2 of 2"))
	h.other.Kill()
	kubetest.Restart(t, h.other)
	h.goStale(t)
	write := h.writeConfigMap(t, "restart", "1")
	h.listed.want(t, write, oneOfTwo("is behind"))
	opensOn(t, h.other.ReleaseWatches, h.listed.begin(t, write), h.named.begin(t, write))
	h.listed.want(t, everything, observed("2 of 2"))
}

func TestLeasesOfReplicasThatAreNotListed(t *testing.T) {
	needKubernetes(t)
	t.Parallel()
	kubetest.Isolated(t, func(t *testing.T) {
		etcd := sandboxtest.Start(t, sandbox.Options{Size: 1})
		c := kubetest.StartDiscoverable(t, kube.Options{Etcd: etcd.Endpoints(), Replicas: 2, Hostnames: true})
		stays, leaves := c.Replicas[0], c.Replicas[1]
		args := []string{latest, "--resource", "cm", "--kubeconfig", stays.Kubeconfig(kube.Admin)}

		// After a clean stop, some releases leave the Lease behind. With one entry left, the list looks like a balancer's.
		leaves.Stop()
		kubetest.WaitListed(t, stays, stays)
		for _, m := range members(harness.Check(t, append(args, "--timeout", "15s")...)) {
			if m.Name != stays.Addr || m.State != observer.StateObserved {
				t.Errorf("the Lease of a replica that has just stopped gave %+v", m)
			}
		}

		leaves.Flags = append(leaves.Flags, "--endpoint-reconciler-type=none")
		kubetest.Restart(t, leaves)
		const its = "--namespace=kube-system --selector=kubernetes.io/hostname=replica-1"
		p := plane{writer: stays}
		if !strings.Contains(p.kubectl(t, "get leases -o json "+its), leaves.Addr) {
			t.Log("this release does not give its address in its Lease, so the test does")
			p.kubectl(t, "annotate leases kubernetes.io/peer-advertise-address="+leaves.Addr+" "+its)
		}
		leaves.HoldWatches()
		p.writeConfigMap(t, "unlisted", "1")
		wantCheck(t, behind(leaves.Addr, "1 of 2"), args...)
	})
}
