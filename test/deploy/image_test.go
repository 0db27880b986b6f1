//go:build linux

package deploy

import (
	"crypto/x509"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

func makeImage(t *testing.T, variables ...string) (descriptor, map[string]image) {
	t.Helper()
	return unpack(t, filepath.Join(runMake(t, "image", variables...), "rvobserver_v1_image.tar"))
}

// The parts run in turn, since each builds hack/image to the same file.
func TestImage(t *testing.T) {
	tools.Long(t)
	t.Parallel()
	t.Run("each platform gets its binary", testImagePlatforms)
	t.Run("it gates a write as its own user", testImageGates)
	// ./... does not reach into another module, so nothing else runs these. They include the push.
	t.Run("the tests of its builder pass", func(t *testing.T) {
		if output, err := exec.CommandContext(t.Context(), "go", "test", "-C", shipped(t, "hack/image"), "-count=1", "-vet=off", "./...").CombinedOutput(); err != nil {
			t.Fatalf("%v\n| %s", err, strings.ReplaceAll(string(output), "\n", "\n| "))
		}
	})
}

func testImagePlatforms(t *testing.T) {
	entry, images := makeImage(t)
	if got := slices.Sorted(maps.Keys(images)); !slices.Equal(got, []string{"linux/amd64", "linux/arm64"}) {
		t.Fatalf("the platforms are %v", got)
	}
	if entry.Annotations["org.opencontainers.image.ref.name"] != "v1" || !strings.HasSuffix(entry.Annotations["io.containerd.image.name"], "/library/rvobserver:v1") {
		t.Errorf("the image is not named rvobserver:v1: %v", entry.Annotations)
	}
	if again, _ := makeImage(t); again.Digest != entry.Digest {
		t.Errorf("the digest is %s, and then %s", entry.Digest, again.Digest)
	}

	pod, dockerfile := renderKustomization(t).deployment().Spec.Template.Spec, read(t, shipped(t, "Dockerfile"))
	user, port := fmt.Sprint(*pod.SecurityContext.RunAsUser, ":", *pod.SecurityContext.RunAsGroup), pod.Containers[0].Ports[0].ContainerPort
	for platform, image := range images {
		if got := read(t, filepath.Join(image.root, image.Entrypoint[0])); got != staticBuild(platform) {
			t.Errorf("%s runs the result of %q", platform, got)
		}
		if !x509.NewCertPool().AppendCertsFromPEM([]byte(read(t, filepath.Join(image.root, "etc/ssl/certs/ca-certificates.crt")))) {
			t.Errorf("%s has no CA roots", platform)
		}
		if _, exposed := image.ExposedPorts[fmt.Sprint(port, "/tcp")]; !exposed || image.User != user {
			t.Errorf("%s has %+v, and the Deployment the user %s and the port %d", platform, image.imageConfig, user, port)
		}
		if same := fmt.Sprintf("USER %s\nEXPOSE %d\nENTRYPOINT %q\n", image.User, port, image.Entrypoint); !strings.Contains(dockerfile, same) {
			t.Errorf("the Dockerfile lacks:\n%s", same)
		}
	}
}

func testImageGates(t *testing.T) {
	here := "linux/" + runtime.GOARCH
	_, images := makeImage(t, "PLATFORMS="+here, "BUILT_FOR="+here, "BUILT="+harness.Binary(t))
	image, found := images[here]
	if !found || len(images) != 1 || strings.HasPrefix(image.User, "0:") {
		t.Fatalf("want one image, for %s and not for root: %+v", here, images)
	}
	image.addLibraries(t)

	etcd := sandboxtest.Start(t, sandbox.Options{})
	held := sandboxtest.Follower(t, etcd)
	held.Hold()
	revision := strconv.FormatInt(sandboxtest.Put(t, etcd, "/app/flag", "on"), 10)
	check := func(timeout string) observer.Report {
		return image.run(t, "check", revision, "--endpoints", strings.Join(etcd.Endpoints(), ","), "--timeout", timeout, "-o", "json").Report(t)
	}
	sandboxtest.Eventually(t, func() error { return differs(check("1s"), observer.VerdictTimeout, "2 of 3") })
	held.Release()
	wantReport(t, check(patient), observer.VerdictObserved, "3 of 3")
}

func TestDockerfileBuildsWithTheModulesGo(t *testing.T) {
	_, rest, _ := strings.Cut(read(t, shipped(t, "go.mod")), "\ngo ")
	if image := "golang:" + strings.Fields(rest)[0] + " "; !strings.Contains(read(t, shipped(t, "Dockerfile")), image) {
		t.Errorf("the Dockerfile does not start from %s", image)
	}
}
