package main

import (
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// epoch is every time in the image, so that the same source gives the same digest.
var epoch = time.Unix(0, 0).UTC()

// assemble returns an index with one image for each binary.
func assemble(version string, binaries []binary) (v1.ImageIndex, error) {
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, b := range binaries {
		image, err := newImage(version, b)
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &b.platform}})
	}
	return index, nil
}

func newImage(version string, b binary) (v1.Image, error) {
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(image, &v1.ConfigFile{
		OS:           b.platform.OS,
		Architecture: b.platform.Architecture,
		Created:      v1.Time{Time: epoch},
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			// A number, since the kubelet cannot tell from a name that the user is not root.
			User:         "65532:65532",
			Entrypoint:   []string{"/" + binaryPath},
			Env:          []string{"PATH=/usr/local/bin"},
			ExposedPorts: map[string]struct{}{"8379/tcp": {}},
			Labels:       map[string]string{oci.AnnotationTitle: "rvobserver", oci.AnnotationVersion: version},
		},
	})
	if err != nil {
		return nil, err
	}
	layer, err := newLayer(b.data)
	if err != nil {
		return nil, err
	}
	return mutate.Append(image, mutate.Addendum{Layer: layer, History: v1.History{Created: v1.Time{Time: epoch}, CreatedBy: "make image"}})
}
