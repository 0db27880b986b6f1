// Command image builds rvobserver's multi-platform OCI image with no container engine and no base image.
// `make image` runs it from the top of the checkout.
//
// It is a module of its own, so that the product does not depend on a registry client.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

type options struct {
	version, ldflags string
	// The image goes to the registry if push is set, and otherwise to a file in folder.
	folder, push string
	platforms    []string
}

// A destination is a file or a registry.
type destination interface {
	fmt.Stringer
	write(context.Context, v1.ImageIndex) error
}

func main() {
	var o options
	flag.StringVar(&o.version, "version", "dev", "the image's version, and its default tag")
	flag.StringVar(&o.ldflags, "ldflags", "", "more flags for the linker")
	flag.StringVar(&o.folder, "folder", "dist", "where to write the image, as a tar of an OCI layout")
	flag.StringVar(&o.push, "push", "", "push to `REGISTRY/NAME[:TAG]` instead")
	flag.Parse()
	o.platforms = flag.Args()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	// Compiling takes minutes, so mistakes are reported first.
	platforms, platformErr := parsePlatforms(o.platforms)
	to, destinationErr := o.destination()
	if err := errors.Join(platformErr, destinationErr); err != nil {
		return err
	}

	var binaries []binary
	for _, platform := range platforms {
		fmt.Fprintln(os.Stderr, "Compiling for", platform)
		b, err := compile(ctx, platform, o.ldflags)
		if err != nil {
			return fmt.Errorf("compiling for %s: %w", platform, err)
		}
		binaries = append(binaries, b)
	}
	index, err := assemble(o.version, binaries)
	if err != nil {
		return err
	}
	if err := to.write(ctx, index); err != nil {
		return fmt.Errorf("writing %s: %w", to, err)
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	fmt.Println(to, digest)
	return nil
}

func (o options) destination() (destination, error) {
	if o.push != "" {
		return newRegistryTag(o.push, tagOf(o.version))
	}
	return newArchive(o.folder, tagOf(o.version))
}
