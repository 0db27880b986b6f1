//go:build linux

package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

func (in installation) testKustomize(t *testing.T) {
	in.namespace, in.name = "rvobserver", "rvobserver"
	in.reset = func(t *testing.T) { in.apply(t) }
	in.apply(t)
	ca, pair, _ := selfMade(t, in.host(), "localhost")
	in.createSecret(t, "rvobserver-tls", ca.File, pair.CertFile, pair.KeyFile)
	in = in.trusting(t, "rvobserver-tls")
	in.caller = in.createCaller(t)

	in.testDefaults(t)
	t.Run("components", func(t *testing.T) {
		in.defineOperatorKinds(t)
		all := components(t)
		for _, name := range all {
			in.apply(t, name)
		}
		in.apply(t, all...)
		if moved := in.kubectl(t, "kustomize", overlay(t, "other", all...)); strings.Contains(moved, "namespace: "+in.namespace) {
			t.Errorf("an overlay's namespace does not reach everything:\n%s", moved)
		}
		in.testComponents(t)
	})
}

func components(t *testing.T) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(shipped(t, "deploy/kubernetes/components"))
	sandboxtest.Must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// overlay writes a user's kustomization of the base and the components, and returns its folder.
func overlay(t *testing.T, namespace string, components ...string) string {
	t.Helper()
	dir := t.TempDir()
	relative := func(name string) string {
		path, err := filepath.Rel(dir, shipped(t, "deploy/kubernetes/"+name))
		sandboxtest.Must(t, err)
		return path
	}
	text := fmt.Sprintf("namespace: %q\nresources: [%q]\ntransformers: [%q]\ncomponents:\n", namespace, relative("base"), relative("kube-system"))
	for _, name := range components {
		text += fmt.Sprintf("  - %q\n", relative("components/"+name))
	}
	write(t, dir, "kustomization.yaml", text)
	return dir
}

// apply leaves the namespace as it is shipped. A warning is a failure.
func (in installation) apply(t *testing.T, components ...string) {
	t.Helper()
	kubetest.Kubectl(t, in.Replicas[0], "", "apply", "--warnings-as-errors", "--validate=strict", "-k", overlay(t, "", components...))
}
