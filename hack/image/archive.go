package main

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/distribution/reference"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// containerdName is the annotation from which containerd names an image that it imports.
const containerdName = "io.containerd.image.name"

// An archive is a tar of an OCI layout, which holds the image as rvobserver:TAG.
type archive struct {
	path        string
	annotations map[string]string
}

func newArchive(folder, tag string) (archive, error) {
	// The kubelet looks for a short name under its full form.
	full, err := reference.ParseNormalizedNamed("rvobserver:" + tag)
	if err != nil {
		return archive{}, fmt.Errorf("the version %q cannot be a tag: %w", tag, err)
	}
	return archive{
		path:        filepath.Join(folder, "rvobserver_"+tag+"_image.tar"),
		annotations: map[string]string{oci.AnnotationRefName: tag, containerdName: full.String()},
	}, nil
}

func (a archive) String() string { return a.path }

func (a archive) write(_ context.Context, index v1.ImageIndex) error {
	folder := filepath.Dir(a.path)
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	// The tar is made beside its place and renamed, so that a failure leaves no half of one.
	stage, err := os.MkdirTemp(folder, ".image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stage)

	dir, err := layout.Write(filepath.Join(stage, "layout"), empty.Index)
	if err != nil {
		return err
	}
	if err := dir.AppendIndex(index, layout.WithAnnotations(a.annotations)); err != nil {
		return err
	}
	out, err := os.Create(filepath.Join(stage, "image.tar"))
	if err != nil {
		return err
	}
	w := tar.NewWriter(out)
	if err := errors.Join(w.AddFS(os.DirFS(string(dir))), w.Close(), out.Close()); err != nil {
		return err
	}
	return os.Rename(out.Name(), a.path)
}
