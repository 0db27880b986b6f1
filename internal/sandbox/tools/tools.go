// Package tools finds the external programs that tests and the demo run, and decides which tests are skipped.
package tools

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// NoSkip is the environment variable that, set to 1, turns every Skip into a failure.
const NoSkip = "SANDBOX_NO_SKIP"

// ErrMissing is wrapped by the error of Find.
var ErrMissing = errors.New("is not installed")

// Find returns the absolute path of a program. It looks in KUBEBUILDER_ASSETS, then in .tools/bin of
// the checkout that holds the working directory, then on PATH. Its error says how to get the program.
func Find(name string) (string, error) {
	var candidates []string
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		candidates = append(candidates, filepath.Join(assets, name))
	}
	if root, err := Checkout(); err == nil {
		candidates = append(candidates, filepath.Join(root, ".tools", "bin", name))
	}
	for _, candidate := range append(candidates, name) {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", fmt.Errorf("%s %w: %s", name, ErrMissing, remedy(name))
}

func remedy(name string) string {
	switch name {
	case "kube-apiserver", "kubectl":
		return "run `make tools`, or set KUBEBUILDER_ASSETS to a folder that has it"
	case "helm", "kubeadm":
		return "run `make tools`"
	case "prometheus", "promtool":
		return "put it on PATH (Debian package prometheus)"
	case "etcdctl":
		return "put it on PATH (Debian package etcd-client)"
	case "etcd":
		return "put it on PATH (Debian package etcd-server)"
	case "chromium", "haproxy":
		return "put it on PATH (Debian package " + name + ")"
	default:
		return "put it on PATH"
	}
}

// Checkout returns the nearest folder, from the working directory up, that has a go.mod.
func Checkout() (string, error) {
	start, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for dir := start; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", fmt.Errorf("no go.mod in %s or above it", start)
		}
	}
}

// Long leaves a slow test out of `make test`, which runs with -short.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("left out by -short: `make test-all` runs it")
	}
}

// Need returns the path of a program, or calls Skip if it is missing. It also calls Long, so that
// `make test` gives the same result whatever is installed.
func Need(t testing.TB, name string) string {
	t.Helper()
	Long(t)
	path, err := Find(name)
	if err != nil {
		Skip(t, err.Error())
	}
	return path
}

// Skip ends a test that this machine cannot run. The reason is one line that says what is missing and
// how to get it; `make test-all` repeats it at the end. With NoSkip set, the test fails instead.
func Skip(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv(NoSkip) == "1" {
		t.Fatalf("%s (%s=1 allows no skip)", reason, NoSkip)
	} else {
		t.Skip(reason)
	}
}
