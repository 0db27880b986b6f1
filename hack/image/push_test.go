package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

var account = authn.Basic{Username: "builder", Password: "secret"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startRegistry returns the host of a registry that lets in only the account.
func startRegistry(t *testing.T) string {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != account.Username || password != account.Password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// logIn replaces the user's own credentials with a password for the host.
func logIn(t *testing.T, host, password string) {
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("DOCKER_CONFIG", dir)
	t.Setenv("DOCKER_AUTH_CONFIG", "")
	config := fmt.Appendf(nil, `{"auths": {%q: {"username": %q, "password": %q}}}`, host, account.Username, password)
	must(t, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
}

func sample(t *testing.T, names ...string) v1.ImageIndex {
	t.Helper()
	platforms, err := parsePlatforms(names)
	must(t, err)
	var binaries []binary
	for _, platform := range platforms {
		binaries = append(binaries, binary{platform, []byte(platform.String())})
	}
	index, err := assemble("v1", binaries)
	must(t, err)
	return index
}

func digestOf(t *testing.T, index v1.ImageIndex) v1.Hash {
	t.Helper()
	digest, err := index.Digest()
	must(t, err)
	return digest
}

func TestPush(t *testing.T) {
	host := startRegistry(t)
	logIn(t, host, account.Password)
	index := sample(t, "linux/amd64", "linux/arm64")
	for target, want := range map[string]string{"/team/rvobserver:stable": "/team/rvobserver:stable", "/rvobserver": "/rvobserver:v1.2-rc-1"} {
		to, err := options{push: host + target, version: "v1.2+rc/1"}.destination()
		must(t, err)
		must(t, to.write(t.Context(), index))

		tag, err := name.NewTag(host + want)
		must(t, err)
		pulled, err := remote.Index(tag, remote.WithAuth(&account))
		must(t, err)
		must(t, validate.Index(pulled))
		if got := digestOf(t, pulled); got != digestOf(t, index) {
			t.Errorf("%s is %s, want %s", tag, got, digestOf(t, index))
		}
	}
}

func TestPushWithAWrongPassword(t *testing.T) {
	host := startRegistry(t)
	logIn(t, host, "wrong")
	to, err := options{push: host + "/rvobserver:v1"}.destination()
	must(t, err)
	if err := to.write(t.Context(), sample(t, "linux/amd64")); !strings.Contains(fmt.Sprint(err), "401") {
		t.Errorf("got %v, want a refusal", err)
	}
}
