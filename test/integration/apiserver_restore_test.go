package integration

import (
	"fmt"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

// TestPrintedObjectIsGone tells an object that a restore lost from one that was deleted.
func TestPrintedObjectIsGone(t *testing.T) {
	needKubernetes(t)
	t.Parallel()
	p := &plane{etcd: sandboxtest.Start(t, sandbox.Options{Size: 1})}
	p.writer = kubetest.Start(t, kube.Options{Etcd: p.etcd.Endpoints()}).Replicas[0]
	flags := []string{"--kubeconfig", p.writer.Kubeconfig(kube.Admin), "--apiservers", p.writer.URL}
	gates := map[string]gate{"apiserver": newGate(t, flags...), "both tiers": newGate(t, append(flags, endpoints(p.etcd))...)}
	wantOfEach := func(t *testing.T, printed string, want answer) {
		t.Helper()
		for name, g := range gates {
			t.Run(name, func(t *testing.T) { g.want(t, question{input: printed}, want) })
		}
	}
	labelled := func(name string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {app: shop}}}`, name)
	}
	prune := func(t *testing.T, keep string) string {
		t.Helper()
		return kubetest.Kubectl(t, p.writer, "---\n"+labelled(keep), "apply", "--validate=false", "-f", "-", "-o", "json",
			"--prune", "-l", "app=shop", "--prune-allowlist=core/v1/ConfigMap")
	}
	compact := func(t *testing.T) {
		t.Helper()
		sandboxtest.Must(t, p.etcd.Compact(t.Context(), sandboxtest.Put(t, p.etcd, "/filler", "")))
	}

	p.writeConfigMap(t, "updated", "old")
	p.writeConfigMap(t, "undeleted", "old")
	p.apply(t, labelled("old-release"), "json")
	snapshot, err := p.etcd.Snapshot(t.Context())
	sandboxtest.Must(t, err)
	created := p.apply(t, configMap("created", "lost"), "json")
	madeAgain := p.apply(t, configMap("made-again", "lost"), "json")
	updated := p.apply(t, configMap("updated", "lost"), "json")
	deleted := p.kubectl(t, "delete --raw /api/v1/namespaces/default/configmaps/undeleted")
	p.writer.Kill()
	sandboxtest.Must(t, p.etcd.Restore(t.Context(), snapshot, sandbox.RestoreOptions{BumpRevision: 1_000_000}))
	kubetest.Restart(t, p.writer)

	t.Run("a lost create", func(t *testing.T) { wantOfEach(t, created, expired()) })
	t.Run("a lost update", func(t *testing.T) { wantOfEach(t, updated, mismatch()) })
	t.Run("a lost delete", func(t *testing.T) { wantOfEach(t, deleted, mismatch()) })
	t.Run("a lost create whose name is used again", func(t *testing.T) {
		p.writeConfigMap(t, "made-again", "another")
		wantOfEach(t, madeAgain, expired())
		// This delete is of another object.
		p.kubectl(t, "delete configmap made-again")
		wantOfEach(t, madeAgain, expired())
	})
	t.Run("deleted later", func(t *testing.T) {
		printed := p.apply(t, configMap("short-lived", "1"), "json")
		p.kubectl(t, "delete configmap short-lived")
		wantOfEach(t, printed, observed())
		compact(t)
		wantOfEach(t, printed, observed())
	})
	// kubectl prints a pruned object as it was last written, here before all the history that is left.
	t.Run("pruned", func(t *testing.T) {
		printed := prune(t, "new-release")
		wantOfEach(t, printed, observed("2 of 2 items"))
		compact(t)
		wantOfEach(t, printed, observed("2 of 2 items"))
	})
}
