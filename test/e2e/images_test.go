//go:build e2e && linux

package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

// imagesOf returns an archive, as from `docker save`, with the images that a release of kubeadm would pull.
func imagesOf(t *testing.T, release string) string {
	t.Helper()
	archive := filepath.Join(state, "images-"+release+".tar")
	if _, err := os.Stat(archive); err == nil {
		return archive
	}
	kubeadm := exec.Command(releaseFolder(release)+"/kubeadm", "config", "images", "list", "--kubernetes-version", release)
	kubeadm.Env = environment
	list, err := kubeadm.Output()
	sandboxtest.Must(t, err)

	type image struct {
		Config           string
		RepoTags, Layers []string
	}
	var manifest []image
	files := fstest.MapFS{}
	for _, reference := range strings.Fields(string(list)) {
		name, tag, _ := strings.Cut(path.Base(reference), ":")
		program, references := filepath.Join(releaseFolder(release), name), []string{reference}
		switch name {
		case "coredns", "kube-proxy":
			continue
		case "etcd": // The minor release that kubeadm wants, at the patch that hack/etcd pins.
			program = filepath.Join(checkout, ".tools", "etcd-"+tag[:len("3.x")], "etcd")
		case "pause":
			program, references = programs+"/bin/standin", append(references, sandboxImage)
		}
		layer := layerOf(t, name, program)
		files[name+".tar"] = &fstest.MapFile{Data: layer}
		files[name+".json"] = &fstest.MapFile{Data: fmt.Appendf(nil, imageConfig, runtime.GOARCH, name, sha256.Sum256(layer))}
		manifest = append(manifest, image{Config: name + ".json", RepoTags: references, Layers: []string{name + ".tar"}})
	}
	index, err := json.Marshal(manifest)
	sandboxtest.Must(t, err)
	files["manifest.json"] = &fstest.MapFile{Data: index}
	sandboxtest.Must(t, os.WriteFile(archive, tarOf(t, files), 0o600))
	return archive
}

// sandboxImage is named in containerd's settings.
const sandboxImage = "registry.k8s.io/pause:e2e"

const imageConfig = `{"os": "linux", "architecture": %q, "config": {"Entrypoint": [%q], "Env": ["PATH=/bin"]},
	"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`

var libraryPath = regexp.MustCompile(`/\S+`)

// layerOf holds a program and its libraries. conda-forge's need a loader that ldd names only for other programs.
func layerOf(t *testing.T, name, program string) []byte {
	t.Helper()
	files := fstest.MapFS{}
	add := func(to, from string) {
		data, err := os.ReadFile(from)
		sandboxtest.Must(t, err)
		files[to] = &fstest.MapFile{Data: data, Mode: 0o755}
	}
	add("bin/"+name, program)
	for _, linked := range []string{program, "/bin/sh"} {
		libraries, _ := exec.Command("ldd", linked).Output() // It fails on a static program.
		for _, library := range libraryPath.FindAllString(string(libraries), -1) {
			add(library[1:], library)
		}
	}
	return tarOf(t, files)
}

func tarOf(t *testing.T, files fstest.MapFS) []byte {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	sandboxtest.Must(t, errors.Join(w.AddFS(files), w.Close()))
	return archive.Bytes()
}
