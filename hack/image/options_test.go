package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestBadDestinations(t *testing.T) {
	for _, c := range []struct {
		options options
		want    string
	}{
		{options{push: "rvobserver:v1"}, "write REGISTRY/NAME"},
		{options{push: "team/rvobserver:v1"}, "write REGISTRY/NAME"},
		{options{push: "https://registry.example/rvobserver"}, "write REGISTRY/NAME"},
		{options{push: "registry.example/Capitals:v1"}, "write REGISTRY/NAME"},
		{options{version: ".hidden"}, "cannot be a tag"},
	} {
		if _, err := c.options.destination(); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %v, want %q", c.options, err, c.want)
		}
	}
}

func TestBadPlatforms(t *testing.T) {
	for _, names := range []string{"", "amd64", "linux/", "linux/amd64,linux/arm64", "linux/amd64 windows/amd64"} {
		if _, err := parsePlatforms(strings.Fields(names)); !strings.Contains(fmt.Sprint(err), "write linux/ARCH") {
			t.Errorf("%q: got %v", names, err)
		}
	}
}

func TestOrderOfPlatformsKeepsTheDigest(t *testing.T) {
	first, second := sample(t, "linux/amd64", "linux/arm64"), sample(t, "linux/arm64", "linux/amd64", "linux/arm64")
	if a, b := digestOf(t, first), digestOf(t, second); a != b {
		t.Errorf("got %s, then %s", a, b)
	}
}
