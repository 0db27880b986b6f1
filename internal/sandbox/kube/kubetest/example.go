package kubetest

import (
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

// RunExample runs an Example that needs a cluster, which go test would only compile. It must panic on an error.
func RunExample(t *testing.T, example func()) {
	t.Helper()
	tools.Need(t, "kube-apiserver")
	replica := Start(t, kube.Options{Etcd: sandboxtest.Start(t, sandbox.Options{Size: 1}).Endpoints()}).Replicas[0]
	t.Setenv("KUBECONFIG", replica.Kubeconfig(kube.Admin))
	t.Setenv("APISERVERS", replica.URL)
	example()
}
