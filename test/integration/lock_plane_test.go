//go:build linux

package integration

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

// TestLockOfAControlPlane has two hosts with a replica and an etcd member, and a third with a member alone.
func TestLockOfAControlPlane(t *testing.T) {
	t.Parallel()
	kubetest.Isolated(t, func(t *testing.T) {
		etcd := startNotifying(t, sandbox.Options{Names: []string{"replica-0", "replica-1", "third"}})
		options := kube.Options{Etcd: etcd.Endpoints(), Replicas: 2, Hostnames: true}
		if isAtLeast(t, "1.36") { // Its /flagz would be believed before a mirror pod.
			options.Flags = []string{"--feature-gates=ComponentFlagz=false"}
		}
		c := kubetest.StartDiscoverable(t, options)
		first, second, ctx := c.Replicas[0], c.Replicas[1], t.Context()
		sandboxtest.Must(t, first.CreateNodes(ctx, first, second))
		etcdAlone := operator{endpoints(etcd)}
		replicas := operator{"--kubeconfig", first.Kubeconfig(kube.Admin), "--resource=cm"}
		both := append(operator{endpoints(etcd)}, replicas...)
		wantLease := func(t *testing.T, exists bool) {
			t.Helper()
			_, err := first.Client.CoordinationV1().Leases(tier.LockNamespace).Get(ctx, tier.LockLease, metav1.GetOptions{})
			if exists && err != nil || !exists && !apierrors.IsNotFound(err) {
				t.Fatalf("want a Lease: %t, got %v", exists, err)
			}
		}
		step := func(name string, body func(*testing.T)) {
			if !t.Failed() {
				t.Run(name, body)
			}
		}

		step("a host is both of its members", func(t *testing.T) {
			j := both.start(t, "lock replica-1 --settle 1ms") // Its etcd member does not restart.
			j.awaitLine(t, "at work on "+etcd.Member(1).ClientURL+" "+second.URL)
			wantHolder(t, etcd, "replica-1")
			wantLease(t, true)
			second.Stop()
			j.end(t, 0)
			j.awaitLine(t, second.Addr+" has yet to come back")
			both.want(t, "check latest --stopping replica-1", 0, "safe to stop")
			kubetest.Restart(t, second)
			wantEnd(t, j.Wait(t), 0, "released")
			wantHolder(t, etcd, "")
			wantLease(t, false)
		})
		step("callers with different tiers meet", func(t *testing.T) {
			replicas.want(t, "lock replica-1", 0, "locked")
			etcdAlone.wantSoon(t, "lock third", "is held, as the Lease")
			both.wantSoon(t, "lock third", "replica-1 holds the lock")
			replicas.want(t, "unlock replica-1 --settle 1ms", 0, "released")

			both.want(t, "lock third", 0, "locked")
			replicas.wantSoon(t, "lock replica-1", "third holds the lock")
			etcdAlone.want(t, "unlock third --force", 2, "with the apiserver tier on")
			both.want(t, "unlock third --force", 0, "released")
			wantLease(t, false)
		})
		step("a missing right", func(t *testing.T) {
			kubetest.Grant(t, c, kube.Alice, "", kubetest.Rule("configmaps", "get", "list"), kubetest.Rule("nodes", "list"),
				kubetest.Rule("endpointslices.discovery.k8s.io", "get", "list"), kubetest.Rule("leases.coordination.k8s.io", "list"),
				rbacv1.PolicyRule{NonResourceURLs: []string{"/metrics/slis"}, Verbs: []string{"get"}})
			alice := operator{endpoints(etcd), "--kubeconfig", first.Kubeconfig(kube.Alice), "--resource=cm"}
			for _, verb := range []string{"get", "create", "update", "delete"} {
				alice.want(t, "lock third", 3, "grant "+verb+" on leases")
				wantHolder(t, etcd, "")
				kubetest.Grant(t, c, kube.Alice, tier.LockNamespace, kubetest.Rule("leases.coordination.k8s.io", verb))
			}
			alice.want(t, "lock third --settle 1ms", 0, "released", "--", "/bin/true")
		})
		step("two replicas that have lost an event are restarted in turn", func(t *testing.T) {
			for _, r := range c.Replicas {
				r.DropEvent(configMapKey("lost"))
			}
			kubetest.Kubectl(t, first, "", "create", "configmap", "lost")
			kubetest.Kubectl(t, first, "", "create", "configmap", "later")
			both.want(t, "lock third", 5, "diverged")
			for _, r := range []*kube.Replica{second, first} {
				j := both.start(t, "lock "+r.Addr)
				j.awaitLine(t, "at work on")
				kubetest.Restart(t, r)
				j.end(t, 0)
				wantEnd(t, j.Wait(t), 0, "released")
			}
			both.want(t, "check latest", 0, "observed")
		})
		step("mirror pods", func(t *testing.T) {
			mirror := func(component, node string, command ...string) {
				pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
					Name: component + "-" + node, Labels: map[string]string{"component": component},
					Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "1"},
				}}
				pod.Spec.NodeName, pod.Spec.Containers = node, []corev1.Container{{Name: component, Image: "none", Command: command}}
				_, err := first.Client.CoreV1().Pods("kube-system").Create(ctx, pod, metav1.CreateOptions{})
				sandboxtest.Must(t, err)
			}
			mirror("kube-apiserver", "replica-0", "kube-apiserver", "--etcd-servers="+etcd.Member(1).ClientURL)
			both.want(t, "check latest --stopping replica-1", 3, "replica-1 is its only way to etcd")
			both.want(t, "check latest --stopping replica-0", 0, "safe to stop")

			mirror("etcd", "replica-1")
			replicas.want(t, "check latest --stopping replica-1", 2, "runs an etcd member too")
			replicas.want(t, "lock "+second.Addr, 2, "runs an etcd member too")
			replicas.want(t, "check latest --stopping "+second.Addr, 0, "safe to stop")
			replicas.want(t, "check latest --stopping replica-0", 0, "safe to stop")
		})
	})
}

func TestAReplicaTellsItsEtcdServers(t *testing.T) {
	needKubernetes(t)
	needRelease(t, "1.32", "an older one has no /flagz")
	t.Parallel()
	etcd := sandboxtest.Start(t, sandbox.Options{})
	// The sandbox's own entry is a relay, which is no member's address.
	flags := []string{"--feature-gates=ComponentFlagz=true", "--etcd-servers=" + etcd.Member(0).ClientURL}
	r := kubetest.Start(t, kube.Options{Etcd: etcd.Endpoints(), Flags: flags}).Replicas[0]
	o := operator{endpoints(etcd), "--kubeconfig", r.Kubeconfig(kube.Admin), "--apiservers", r.URL, "--resource=cm"}
	o.want(t, "check latest --stopping m0", 3, "m0 is its only way to etcd")
	o.want(t, "check latest --stopping m1", 0, "safe to stop m1")
}
