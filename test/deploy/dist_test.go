//go:build linux

package deploy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

func TestArchivesHoldThePlugin(t *testing.T) {
	t.Parallel()
	dist := runMake(t, "dist")
	for _, platform := range []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"} {
		name := "rvobserver_v1_" + strings.ReplaceAll(platform, "/", "_")
		archive := filepath.Join(dist, name+".tar.gz")

		// The plugin is moved to a folder on PATH, away from the other name.
		plugin := filepath.Join(t.TempDir(), "kubectl-rvobserver")
		sandboxtest.Must(t, os.Rename(filepath.Join(untar(t, archive), name, "kubectl-rvobserver"), plugin))
		alone := filepath.Join(untar(t, archive, name+"/rvobserver"), name, "rvobserver")
		for _, path := range []string{plugin, alone} {
			info, err := os.Stat(path)
			sandboxtest.Must(t, err)
			if got := read(t, path); got != staticBuild(platform) || info.Mode()&0o100 == 0 {
				t.Errorf("%s of %s has the mode %v, and holds %q", info.Name(), platform, info.Mode(), got)
			}
		}
	}
}
