package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

func BenchmarkRoundTripsToAPIServers(b *testing.B) {
	program := tools.Need(b, "kubectl")
	etcd := sandboxtest.Start(b, sandbox.Options{Size: 1})
	c := kubetest.Start(b, kube.Options{Etcd: etcd.Endpoints(), Replicas: 2, Hostnames: true})
	var far relays
	var urls []string
	for _, r := range c.Replicas {
		urls = append(urls, "https://"+far.to(b, r.Addr))
	}
	kubeconfig := kubeconfigFor(b, c, urls[0])
	// The runs share a home, so kubectl has its cache of discovery, as it usually does.
	env := []string{"HOME=" + b.TempDir(), "KUBECONFIG=" + kubeconfig}
	kubectl := func(b *testing.B, args ...string) string { return output(b, env, program, args...) }
	named := func(args ...string) []string {
		return slices.Concat(args, []string{"--kubeconfig", kubeconfig, "--apiservers", strings.Join(urls, ",")})
	}

	for i := range manyItems {
		cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("bench-", i)}}
		_, err := c.Replicas[0].Client.CoreV1().ConfigMaps("default").Create(b.Context(), cm, metav1.CreateOptions{})
		sandboxtest.Must(b, err)
	}
	version := kubectl(b, "get", "configmap", "bench-0", "-o", "jsonpath={.metadata.resourceVersion}")
	objects := filepath.Join(b.TempDir(), "objects.json")
	sandboxtest.Must(b, os.WriteFile(objects, []byte(kubectl(b, "get", "configmaps", "-o", "json")), 0o600))

	far.row(b, "one object", check("", named(version, "--resource", "configmaps", "-n", "default", "--name", "bench-0")...))
	far.row(b, "kubectl get", func(b *testing.B) { kubectl(b, "get", "configmap", "bench-0") })
	far.row(b, "300 objects", check("", named("-f", objects)...))
	far.row(b, "every resource", check("", named("latest")...))
	far.rowOf(b, "kubectl get -f", 1, func(b *testing.B) { kubectl(b, "get", "-f", objects) })
}

// The difference between the rows is what finding the replicas adds.
func BenchmarkRoundTripsThroughABalancer(b *testing.B) {
	etcd := sandboxtest.Start(b, sandbox.Options{Size: 1})
	c := kubetest.Start(b, kube.Options{Etcd: etcd.Endpoints(), Replicas: 3, Hostnames: true, Flags: []string{"--external-hostname=api.example:443"}})
	var far relays
	var urls []string
	for _, r := range c.Replicas {
		urls = append(urls, "https://"+far.to(b, r.Addr))
	}
	balancer := "https://" + far.to(b, kubetest.StartBalancer(b, c, kube.BalancerOptions{}).Addr)
	latest := func(apiservers ...string) command {
		return check("", "latest", "--resource", "configmaps", "--min-members", "apiserver=3",
			"--kubeconfig", kubeconfigFor(b, c, balancer), "--apiservers", strings.Join(apiservers, ","))
	}
	far.row(b, "three named replicas", latest(urls...))
	far.row(b, "three behind a balancer", latest(balancer))
}

// kubeconfigFor returns the path of an admin's kubeconfig whose server is url.
func kubeconfigFor(b *testing.B, c *kube.Cluster, url string) string {
	path := filepath.Join(b.TempDir(), "kubeconfig")
	sandboxtest.Must(b, c.WriteKubeconfig(path, url, kube.Admin))
	return path
}
