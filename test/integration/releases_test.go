package integration

import (
	"context"
	"os/exec"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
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

// pullsCaches reports whether kube-apiserver can ask etcd for its progress, to move a quiet cache on.
func pullsCaches(t *testing.T) bool {
	t.Helper()
	return isAtLeast(t, "1.31") && !slices.ContainsFunc(sandboxtest.Binaries(), func(etcd string) bool {
		v := releaseOf(t, etcd)
		return v.Minor() == 4 && v.Patch() < 31 || v.Minor() == 5 && v.Patch() < 13
	})
}

// startNotifying is for a test that must tell a quiet cache that is wrong from one that is behind.
// Where caches cannot be pulled, etcd reports its progress unasked.
func startNotifying(t *testing.T, options sandbox.Options) *sandbox.Cluster {
	t.Helper()
	if !pullsCaches(t) {
		options.NotifyEvery = time.Second
	}
	return sandboxtest.Start(t, options)
}

// keepMoving does that for ConfigMaps by writes, until stop. After a restore, an old etcd's reports would take a cache back.
func (p *plane) keepMoving(t *testing.T) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	if !pullsCaches(t) {
		writing.Go(func() {
			object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "moving-"}}
			for link.Sleep(ctx, 200*time.Millisecond) == nil {
				_, _ = p.writer.Client.CoreV1().ConfigMaps("default").Create(ctx, object, metav1.CreateOptions{}) // The next will do as well.
			}
		})
	}
	return func() { cancel(); writing.Wait() }
}
