// Package bench measures the built binary beside other ways to get the same answer.
// Every figure is a ratio within one run; see docs/performance.md.
package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/test/harness"
)

// baselineEnv makes the test binary serve the baselines for those endpoints, so
// that they get a process of their own, as the service does.
const baselineEnv = "BENCH_BASELINES"

func TestMain(m *testing.M) {
	if endpoints := os.Getenv(baselineEnv); endpoints != "" {
		fmt.Fprintln(os.Stderr, serveBaselines(strings.Split(endpoints, ",")))
		os.Exit(1)
	}
	os.Exit(harness.Main(m))
}
