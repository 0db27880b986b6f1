//go:build linux

package deploy

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/test/harness"
)

// This file does a container runtime's part. It shares no code with hack/image.

type platform struct{ OS, Architecture string }

func (p platform) String() string { return p.OS + "/" + p.Architecture }

type descriptor struct {
	Digest      string
	Platform    platform
	Annotations map[string]string
}

type imageIndex struct{ Manifests []descriptor }

type imageConfig struct {
	User            string
	Entrypoint, Env []string
	ExposedPorts    map[string]struct{}
}

// An image is that of one platform, unpacked in root.
type image struct {
	imageConfig
	root string
}

func readJSON[T imageIndex | imageManifest | imageConfigFile](t *testing.T, path string) (document T) {
	t.Helper()
	sandboxtest.Must(t, json.Unmarshal([]byte(read(t, path)), &document))
	return document
}

type imageManifest struct {
	Config descriptor
	Layers []descriptor
}

type imageConfigFile struct {
	platform
	Config imageConfig
}

// unpack returns the one entry of an OCI archive, and its images by platform.
func unpack(t *testing.T, archive string) (descriptor, map[string]image) {
	t.Helper()
	layout := untar(t, archive)
	blob := func(d descriptor) string {
		path := filepath.Join(layout, "blobs", strings.Replace(d.Digest, ":", "/", 1))
		data, err := os.ReadFile(path)
		sandboxtest.Must(t, err)
		if got := fmt.Sprintf("sha256:%x", sha256.Sum256(data)); got != d.Digest {
			t.Fatalf("the blob %s has the digest %s", d.Digest, got)
		}
		return path
	}
	entries := readJSON[imageIndex](t, filepath.Join(layout, "index.json")).Manifests
	if len(entries) != 1 {
		t.Fatalf("want one entry in the archive: %v", entries)
	}
	images := map[string]image{}
	for _, d := range readJSON[imageIndex](t, blob(entries[0])).Manifests {
		manifest := readJSON[imageManifest](t, blob(d))
		config := readJSON[imageConfigFile](t, blob(manifest.Config))
		if config.platform != d.Platform || len(manifest.Layers) != 1 {
			t.Fatalf("the image for %s is for %s, with the layers %v", d.Platform, config.platform, manifest.Layers)
		}
		images[d.Platform.String()] = image{config.Config, untar(t, blob(manifest.Layers[0]))}
	}
	return entries[0], images
}

// addLibraries copies in what the entrypoint links. make image links nothing, but a plain go build may link the C library.
func (i image) addLibraries(t *testing.T) {
	t.Helper()
	// ldd fails on a static binary, which needs nothing.
	listed, _ := exec.Command(tools.Need(t, "ldd"), filepath.Join(i.root, i.Entrypoint[0])).Output()
	for _, match := range regexp.MustCompile(`(/\S+) \(0x`).FindAllStringSubmatch(string(listed), -1) {
		path := filepath.Join(i.root, match[1])
		sandboxtest.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		sandboxtest.Must(t, os.WriteFile(path, []byte(read(t, match[1])), 0o755))
	}
}

// run runs the entrypoint as the image's user, with the image as its whole file system.
func (i image) run(t *testing.T, args ...string) harness.Result {
	t.Helper()
	var user syscall.Credential
	_, err := fmt.Sscanf(i.User, "%d:%d", &user.Uid, &user.Gid)
	sandboxtest.Must(t, err)
	sandboxtest.Must(t, os.Chmod(i.root, 0o755))

	cmd := exec.CommandContext(t.Context(), i.Entrypoint[0], append(i.Entrypoint[1:], args...)...)
	var stdout, stderr strings.Builder
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = "/", append([]string{}, i.Env...), &stdout, &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: i.root, Credential: &user}
	if os.Getuid() != 0 {
		// Only root can become another user. Anybody else takes that number in a user namespace.
		user.NoSetGroups = true
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: int(user.Uid), HostID: os.Getuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: int(user.Gid), HostID: os.Getgid(), Size: 1}}
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatalf("cannot run the image as %s, which takes root or user namespaces: %v", i.User, err)
	}
	return harness.Result{Args: args, Exit: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}
