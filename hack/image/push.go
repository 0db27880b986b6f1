package main

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// A registryTag is an image's place in a registry.
type registryTag struct{ tag name.Tag }

func newRegistryTag(target, defaultTag string) (registryTag, error) {
	// With a default registry, a forgotten host would publish the image.
	tag, err := name.NewTag(target, name.WithDefaultRegistry(""), name.WithDefaultTag(defaultTag))
	if err != nil || tag.RegistryStr() == "" || strings.Contains(target, "://") {
		return registryTag{}, fmt.Errorf("cannot push to %q: write REGISTRY/NAME[:TAG], such as registry.example/rvobserver:v1", target)
	}
	return registryTag{tag}, nil
}

func (r registryTag) String() string { return r.tag.Name() }

// write logs in as docker and podman do, from their files and credential programs.
func (r registryTag) write(ctx context.Context, index v1.ImageIndex) error {
	return remote.WriteIndex(r.tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
}

var notInTag = regexp.MustCompile(`[^\w.-]`)

// tagOf replaces what a version may hold and a tag may not, such as + and /.
func tagOf(version string) string { return notInTag.ReplaceAllString(version, "-") }
