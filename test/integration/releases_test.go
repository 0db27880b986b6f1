package integration

import (
	"os/exec"
	"regexp"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

func releaseOf(t *testing.T, program string) *version.Version {
	t.Helper()
	printed, err := exec.CommandContext(t.Context(), program, "--version").Output()
	sandboxtest.Must(t, err)
	return version.MustParseGeneric(regexp.MustCompile(`\d+\.\d+\.\d+`).FindString(string(printed)))
}

// isAtLeast reports whether the kube-apiserver under test is of that release or a later one.
func isAtLeast(t *testing.T, release string) bool {
	t.Helper()
	return releaseOf(t, tools.Need(t, "kube-apiserver")).AtLeast(version.MustParseGeneric(release))
}

// needRelease skips the test on a kube-apiserver before that release, and says which feature that lacks.
func needRelease(t *testing.T, release, why string) {
	t.Helper()
	if !isAtLeast(t, release) {
		t.Skipf("needs kube-apiserver %s: %s", release, why)
	}
}

const statesNoCause = "an older one does not say why it cannot fill a cache"

// startNotifying is for a test that must tell a quiet cache that is wrong from one that is behind. Where
// kube-apiserver cannot ask etcd for its progress, etcd reports that unasked, as it does under kubeadm.
func startNotifying(t *testing.T, options sandbox.Options) *sandbox.Cluster {
	t.Helper()
	cannotBeAsked := func(etcd string) bool {
		v := releaseOf(t, etcd)
		return v.Minor() == 4 && v.Patch() < 31 || v.Minor() == 5 && v.Patch() < 13
	}
	if !isAtLeast(t, "1.31") || slices.ContainsFunc(sandboxtest.Binaries(), cannotBeAsked) {
		options.NotifyEvery = time.Second
	}
	return sandboxtest.Start(t, options)
}
