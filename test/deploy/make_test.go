//go:build linux

package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

// runMake runs a target for the version v1, with testdata/compiler/go in place of go. It returns the folder DIST.
func runMake(t *testing.T, target string, variables ...string) string {
	t.Helper()
	dist := t.TempDir()
	cmd := exec.CommandContext(t.Context(), tools.Need(t, "make"), append([]string{target, "VERSION=v1", "DIST=" + dist}, variables...)...)
	cmd.Dir = shipped(t, "")
	// Without MAKEFLAGS, the variables of the make that runs the tests do not reach this one.
	cmd.Env = append(os.Environ(), "MAKEFLAGS=", "REAL_GO="+tools.Need(t, "go"), "PATH="+shipped(t, "test/deploy/testdata/compiler")+":"+os.Getenv("PATH"))
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, output)
	}
	return dist
}

// staticBuild is what testdata/compiler/go writes for a static build of v1.
func staticBuild(platform string) string {
	return fmt.Sprintf("CGO_ENABLED=0 %s build -trimpath -ldflags -s -w -X github.com/rvobserver/rvobserver/cmd/internal/cli.version=v1\n", platform)
}

// untar extracts the members, or all, with their modes, and returns the folder.
func untar(t *testing.T, archive string, members ...string) string {
	t.Helper()
	dir := t.TempDir()
	_, err := runTool(t, []string{"PATH=" + os.Getenv("PATH")}, "tar", append([]string{"-xpmf", archive, "-C", dir}, members...)...)
	sandboxtest.Must(t, err)
	return dir
}
