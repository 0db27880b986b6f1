// Package harness runs the built rvobserver binary as a user does, for tests. The binary inherits no
// environment, so no default can lead it to a cluster that the test did not start.
//
//	func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
//
//	report := harness.Check(t, "latest", "--endpoints", member.ClientURL)
//	service := harness.Serve(t, "--endpoints", member.ClientURL)
//	report = service.Observe(t, url.Values{"resourceVersion": {"latest"}})
package harness

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

// BinaryVariable names a binary to test in place of a new build. It is also how a test that runs
// itself again, as under kubetest.Isolated, finds the one that its parent built.
const BinaryVariable = "HARNESS_BINARY"

// Main builds the binary, unless HARNESS_BINARY names one, and runs the tests. It returns their exit code.
func Main(m *testing.M) int {
	if os.Getenv(BinaryVariable) == "" {
		dir, err := os.MkdirTemp("", "harness-")
		if err == nil {
			defer os.RemoveAll(dir)
			err = build(filepath.Join(dir, "rvobserver"))
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
	}
	return m.Run()
}

func build(path string) error {
	output, err := exec.Command("go", "build", "-o", path, "github.com/rvobserver/rvobserver/cmd/rvobserver").CombinedOutput()
	if err != nil {
		return fmt.Errorf("building rvobserver: %w\n%s", err, output)
	}
	return os.Setenv(BinaryVariable, path)
}

// Binary is the path of the binary under test.
func Binary(tb testing.TB) string {
	tb.Helper()
	path := os.Getenv(BinaryVariable)
	if path == "" {
		tb.Fatal("there is no binary: call harness.Main from TestMain")
	}
	listSources()
	return path
}

// listSources reads the module's folders, so that `go test` drops its cached result when a file in them changes.
var listSources = sync.OnceFunc(func() {
	_, here, _, _ := runtime.Caller(0)
	_ = filepath.WalkDir(filepath.Join(here, "../../.."), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return nil
	})
})
