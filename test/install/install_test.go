//go:build install

// Package install tries binaries that were installed as users install them. hack/check-install.sh runs it.
package install

import (
	"errors"
	"flag"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

var version = flag.String("version", "", "text that `rvobserver version` must print")

func TestInstalledBinariesGateAWrite(t *testing.T) {
	if flag.NArg() == 0 || *version == "" {
		t.Fatal("give -version and the binaries after -args, or run hack/check-install.sh")
	}
	etcd := sandboxtest.Start(t, sandbox.Options{})
	for _, binary := range flag.Args() {
		t.Run(filepath.Base(filepath.Dir(binary)), func(t *testing.T) {
			run(t, binary, 0, *version, "version")

			held := sandboxtest.Follower(t, etcd)
			held.Hold()
			defer held.Release()
			revision := strconv.FormatInt(sandboxtest.Put(t, etcd, "/app/flag", "on"), 10)
			check := []string{"check", revision, "--endpoints", strings.Join(etcd.Endpoints(), ","), "-o", "json"}
			run(t, binary, 1, `"behind"`, append(check, "--timeout", "3s")...)
			held.Release()
			run(t, binary, 0, `"observed"`, append(check, "--timeout", "60s")...)
		})
	}
}

// run runs the binary in an empty folder, with no environment.
func run(t *testing.T, binary string, wantExit int, wantOutput string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Dir, cmd.Env = t.TempDir(), []string{}
	output, err := cmd.CombinedOutput()
	if exit := new(exec.ExitError); err != nil && !errors.As(err, &exit) {
		t.Fatal(err)
	}
	if got := cmd.ProcessState.ExitCode(); got != wantExit || !strings.Contains(string(output), wantOutput) {
		t.Fatalf("%v: exit %d, want %d and %s in:\n%s", args, got, wantExit, wantOutput, output)
	}
}
