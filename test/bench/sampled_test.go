package bench

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

// tenKinds holds what each needs beside its metadata, by its apiVersion and kind.
var tenKinds = map[string]string{
	"v1 ConfigMap": "", "v1 Secret": "", "v1 ServiceAccount": "", "v1 Endpoints": "",
	"v1 LimitRange":                      `, "spec": {"limits": []}`,
	"v1 Service":                         `, "spec": {"type": "ExternalName", "externalName": "example.com"}`,
	"coordination.k8s.io/v1 Lease":       "",
	"rbac.authorization.k8s.io/v1 Role":  "",
	"policy/v1 PodDisruptionBudget":      "",
	"networking.k8s.io/v1 NetworkPolicy": `, "spec": {"podSelector": {}}`,
}

// BenchmarkSampled asks through haproxy, with rights in one namespace.
func BenchmarkSampled(b *testing.B) {
	c := startLogged(b)
	all := []string{"*"}
	reads := rbacv1.PolicyRule{APIGroups: all, Resources: all, Verbs: []string{"get", "list"}}
	kubetest.Grant(b, c.Cluster, kube.Alice, "default", reads)
	balancer := kubetest.StartBalancer(b, c.Cluster, kube.BalancerOptions{})
	var far relays
	kubeconfig := filepath.Join(b.TempDir(), "kubeconfig")
	sandboxtest.Must(b, c.WriteKubeconfig(kubeconfig, "https://"+far.to(b, balancer.Addr), kube.Alice))

	one := createConfigMaps(b, c.Replicas[0], 1, 0)[0]
	oneObject := []string{one.ResourceVersion, "--resource=configmaps", "-n=default", "--name", one.Name}
	far.row(b, "one object", check("", append(oneObject, "--kubeconfig", kubeconfig)...))

	var manifest strings.Builder
	for both, rest := range tenKinds {
		version, kind, _ := strings.Cut(both, " ")
		for i := range manyItems / len(tenKinds) {
			const object = `{"apiVersion": %q, "kind": %q, "metadata": {"name": "%s-%d", "namespace": "default"}%s}`
			fmt.Fprintf(&manifest, object+"\n", version, kind, strings.ToLower(kind), i, rest)
		}
	}
	printed := kubetest.Kubectl(b, c.Replicas[0], manifest.String(), "apply", "--validate=false", "-o=json", "-f", "-")
	for name, run := range map[string]command{
		"300 manifests":       check(manifest.String(), "latest", "-f", "-", "--kubeconfig", kubeconfig),
		"300 printed objects": check(printed, "-f", "-", "--kubeconfig", kubeconfig),
	} {
		b.Run(name, func(b *testing.B) {
			harness.Binary(b)
			var requests float64
			for _, n := range c.requestsOfEach(b, func() { run(b) }) {
				requests += n
			}
			figures(b, map[string]float64{"requests": requests})
		})
	}
}
