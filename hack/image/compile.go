package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// A binary is rvobserver, compiled for one platform.
type binary struct {
	platform v1.Platform
	data     []byte
}

var linuxPlatform = regexp.MustCompile(`^linux/([a-z0-9]+)$`)

// parsePlatforms sorts them, so that their order does not change the image's digest.
func parsePlatforms(names []string) ([]v1.Platform, error) {
	const hint = "write linux/ARCH, such as linux/amd64, with spaces between several"
	if len(names) == 0 {
		return nil, errors.New("an image needs a Linux platform: " + hint)
	}
	var platforms []v1.Platform
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		match := linuxPlatform.FindStringSubmatch(name)
		if match == nil {
			return nil, fmt.Errorf("%s is not a platform for an image: %s", name, hint)
		}
		platforms = append(platforms, v1.Platform{OS: "linux", Architecture: match[1]})
	}
	return platforms, nil
}

// compile builds a static binary, since the image has no C library. Its settings are those of
// hack/dist.sh, so that the two share Go's build cache.
func compile(ctx context.Context, platform v1.Platform, ldflags string) (binary, error) {
	dir, err := os.MkdirTemp("", "rvobserver-image-")
	if err != nil {
		return binary{}, err
	}
	defer os.RemoveAll(dir)

	path := filepath.Join(dir, "rvobserver")
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags", "-s -w "+ldflags, "-o", path, "./cmd/rvobserver")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+platform.OS, "GOARCH="+platform.Architecture)
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return binary{}, err
	}
	data, err := os.ReadFile(path)
	return binary{platform: platform, data: data}, err
}
