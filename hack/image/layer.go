package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	binaryPath = "usr/local/bin/rvobserver"
	// rootsPath is the first place where Go looks on Linux.
	rootsPath = "etc/ssl/certs/ca-certificates.crt"
)

// newLayer returns the image's whole file system. Root owns all of it.
func newLayer(program []byte) (v1.Layer, error) {
	var packed bytes.Buffer
	if err := pack(&packed, []file{{rootsPath, 0o644, roots()}, {binaryPath, 0o755, program}}); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}

// roots returns Mozilla's CA roots, as go.mod pins them.
func roots() []byte {
	var text []byte
	for root := range bundle.Roots() {
		// A PEM file cannot say that a root is trusted only up to a date.
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}

type file struct {
	path string
	mode int64
	data []byte
}

// pack writes a tar of the files, each after its folders. Without those, a runtime chooses their modes.
func pack(to io.Writer, files []file) error {
	w := tar.NewWriter(to)
	for _, f := range files {
		for i, c := range f.path {
			if c != '/' {
				continue
			}
			if err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: f.path[:i+1], Mode: 0o755, ModTime: epoch}); err != nil {
				return err
			}
		}
		if err := w.WriteHeader(&tar.Header{Name: f.path, Mode: f.mode, Size: int64(len(f.data)), ModTime: epoch}); err != nil {
			return err
		}
		if _, err := w.Write(f.data); err != nil {
			return err
		}
	}
	return w.Close()
}
