package bench

import (
	"context"
	"os/exec"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/test/harness"
)

func BenchmarkCheckLatest(b *testing.B) {
	etcdctl := tools.Need(b, "etcdctl")
	c := sandboxtest.Start(b, sandbox.Options{})
	sandboxtest.Put(b, c, "/bench/first", "v")
	running := func(program string, args ...string) func() result {
		return func() result {
			return load(b, 1, func(ctx context.Context) error {
				cmd := exec.CommandContext(ctx, program, append(args, "--endpoints", strings.Join(c.Endpoints(), ","))...)
				cmd.Env = []string{}
				return cmd.Run()
			})
		}
	}
	r := compete(running(harness.Binary(b), "check", "latest"), running(etcdctl, "endpoint", "health"))
	figures(b, map[string]float64{"p50-ms": r[0].p50 * 1e3, "time-over-etcdctl": r[0].p50 / r[1].p50})
}
