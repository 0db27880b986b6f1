package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/test/harness"
)

// BenchmarkSteadyWrites runs the members as programs, so that their CPU can be told from the writer's.
func BenchmarkSteadyWrites(b *testing.B) {
	const perSecond, over = 1000, 10 * time.Second
	c := sandboxtest.Start(b, sandbox.Options{Binaries: []string{tools.Need(b, "etcd")}})
	service, write := serve(b, c), writer(b, c, 1000, 1000)
	cpu := func() (ours, theirs float64) {
		for _, m := range c.Members() {
			theirs += cpuSeconds(b, m.PID())
		}
		return cpuSeconds(b, service.PID()), theirs
	}
	steadily := func() {
		pace := rate.NewLimiter(perSecond, perSecond/100)
		var writing errgroup.Group
		writing.SetLimit(32)
		for range int(perSecond * over.Seconds()) {
			sandboxtest.Must(b, pace.Wait(b.Context()))
			writing.Go(func() error { _, err := write(b.Context()); return err })
		}
		sandboxtest.Must(b, writing.Wait())
	}
	steadily() // Every heap grows to its working size.
	oursBefore, theirsBefore := cpu()
	start := time.Now()
	steadily()
	took := time.Since(start).Seconds()
	ours, theirs := cpu()
	ours, theirs = ours-oursBefore, theirs-theirsBefore
	figures(b, map[string]float64{
		"writes/s": perSecond * over.Seconds() / took, "cores": ours / took, "of-members": ours / theirs,
		"peak-MiB": peakMiB(b, service),
	})
}

// BenchmarkManyClusters gives one cluster fifty names, and writes until every history is full.
func BenchmarkManyClusters(b *testing.B) {
	const clusters, writes = 50, 30_000
	c := sandboxtest.Start(b, sandbox.Options{})
	var config strings.Builder
	config.WriteString("clusters:\n")
	for i := range clusters {
		fmt.Fprintf(&config, "  c%d: {endpoints: [%q]}\n", i, c.Member(0).ClientURL)
	}
	path := filepath.Join(b.TempDir(), "config.yaml")
	sandboxtest.Must(b, os.WriteFile(path, []byte(config.String()), 0o600))
	service, client, write := harness.Serve(b, "--config", path), newClient(b), writer(b, c, 1000, 100)
	idle := peakMiB(b, service)

	for range writes / 1000 {
		var writing sync.WaitGroup
		for range 100 {
			writing.Go(func() {
				for range 10 {
					if _, err := write(b.Context()); err != nil {
						b.Error(err)
					}
				}
			})
		}
		writing.Wait()
		last := sandboxtest.Put(b, c, "/bench/mark", "v")
		for i := range clusters {
			sandboxtest.Must(b, get(b.Context(), client, fmt.Sprintf("%s&timeout=1m&cluster=c%d", about(service.URL+gate, last), i)))
		}
	}
	figures(b, map[string]float64{"idle-MiB": idle, "peak-MiB": peakMiB(b, service)})
}
