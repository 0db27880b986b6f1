//go:build e2e && linux

package e2e

import (
	"strings"
	"testing"
)

// TestChart follows docs/deployment.md, with the image from `make image`.
func TestChart(t *testing.T) {
	cluster(t)
	for _, host := range hosts {
		host.load(t, programs+"/rvobserver_e2e_image.tar")
		host.must(t, "ctr --namespace k8s.io images tag --force docker.io/library/rvobserver:e2e registry.example/rvobserver:v1")
	}
	cp1.must(t, `kubectl patch node cp1 cp2 cp3 -p '{"spec": {"taints": null}}'`)
	t.Cleanup(func() {
		cp1.must(t, `helm uninstall rvobserver -n rvobserver
			kubectl delete --ignore-not-found clusterrolebinding/ci-rvobserver namespace/ci namespace/rvobserver`)
	})
	startWriter(t)
	step := func(text string) string { return blockOf(t, "deployment.md", text) }
	ask := func() string {
		follow(t, "kubectl -n rvobserver rollout status deployment rvobserver --timeout 5m")
		// A port-forward might choose a pod of the last rollout.
		cp1.await(t, "test $(kubectl -n rvobserver get pods -o name | wc -l) = 2")
		return follow(t, `unset RVOBSERVER_KUBEADM
			kubectl -n rvobserver port-forward service/rvobserver 8379:443 & trap 'kill $!' EXIT
			curl -fsS --retry 60 --retry-delay 1 --retry-all-errors --cacert ca.crt https://localhost:8379/readyz
			`+step("--server https://localhost:8379"))
	}

	follow(t, step("helm install"))
	follow(t, step("create token deployer"))
	if answer := ask(); !strings.Contains(answer, "3 of 3 replicas") {
		t.Error("the service does not count every replica")
	}

	// These pods start under the restricted Pod Security Standard, which the install has set.
	follow(t, step("-CAkey"))
	follow(t, "helm upgrade rvobserver deploy/helm/rvobserver -n rvobserver --reuse-values --set etcd.existingSecret=rvobserver-etcd")
	if answer := ask(); !strings.Contains(answer, "3 of 3 etcd members") {
		t.Error("the service does not count every etcd member")
	}
}
