// Package bench measures the built binary. docs/performance.md has the figures and their limits.
package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/test/harness"
)

// baselineEnv makes the test binary serve the baseline for those endpoints, so
// that it gets a process of its own, as the service does.
const baselineEnv = "BENCH_BASELINES"

func TestMain(m *testing.M) {
	if endpoints := os.Getenv(baselineEnv); endpoints != "" {
		fmt.Fprintln(os.Stderr, servePolling(strings.Split(endpoints, ",")))
		os.Exit(1)
	}
	os.Exit(harness.Main(m))
}
