package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/test/harness"
)

// BenchmarkDiffMemory runs diff at full speed on members of which one has an altered key, and on equal caches.
func BenchmarkDiffMemory(b *testing.B) {
	diff := func(b *testing.B, exit int, args ...string) {
		cost := measured(b, append([]string{"diff", "--rate=0"}, args...)...)
		if cost.Exit != exit {
			b.Fatalf("want exit %d: %v", exit, cost.Result)
		}
		figures(b, map[string]float64{"s": cost.seconds, "MiB": cost.peakMiB})
	}
	b.Run("100000 keys", func(b *testing.B) {
		const keys = 100_000
		key := func(i int) string { return fmt.Sprintf("/app/team-%d/item-%d", i%300, i) }
		c, value := sandboxtest.Start(b, sandbox.Options{}), strings.Repeat("v", 500)
		sandboxtest.Fill(b, c, keys, func(i int) (string, string) { return key(i), value })
		sandboxtest.Must(b, c.WaitHealthy(b.Context()))
		m := sandboxtest.Follower(b, c)
		sandboxtest.Damage(b, m, func() error { return m.AlterValue(key(keys/2), "altered") })
		diff(b, 5, "--endpoints", strings.Join(c.Endpoints(), ","))
	})
	b.Run("20000 objects", func(b *testing.B) {
		etcd := sandboxtest.Start(b, sandbox.Options{Size: 1})
		c := kubetest.Start(b, kube.Options{Etcd: etcd.Endpoints(), Replicas: 2})
		createConfigMaps(b, c.Replicas[0], 20_000, 500)
		diff(b, 0, append(flagsFor(c, kube.Admin), "--resource=configmaps")...)
	})
}

// BenchmarkDiffOfLargeValues measures what diff adds to a member's memory, where large values follow small ones.
// That depends on where in a page they begin, so each run has a few more small keys, and the worst counts.
func BenchmarkDiffOfLargeValues(b *testing.B) {
	programs := sandboxtest.Binaries()
	if len(programs) == 0 {
		programs = []string{tools.Need(b, "etcd")}
	}
	// A long log would keep the values in memory, and with them as much room for garbage.
	c := sandboxtest.Start(b, sandbox.Options{Size: 1, Binaries: programs, ShortLog: true})
	m, large := c.Member(0), strings.Repeat("v", 1e6)
	for i := range 300 {
		sandboxtest.Put(b, c, fmt.Sprint("/app/z", i), large)
	}
	var before, added float64
	for small := 5000; small < 5064; small += 8 {
		sandboxtest.Fill(b, c, small, func(i int) (string, string) { return fmt.Sprint("/app/", i), "v" })
		m.Stop() // A new process has no spare memory from earlier work.
		sandboxtest.Must(b, m.Start(b.Context()))
		sandboxtest.Must(b, c.WaitHealthy(b.Context()))
		idle := anonymousMiB(b, m.PID())
		diff := harness.Command{Args: []string{"diff", "--rate=0", "--prefix=/", "--endpoints", m.ClientURL}}.Start(b)
		for ; diff.Running(); time.Sleep(5 * time.Millisecond) {
			if grown := anonymousMiB(b, m.PID()) - idle; grown > added {
				before, added = idle, grown
			}
		}
		if result := diff.Wait(b); result.Exit != 0 {
			b.Fatal(result)
		}
	}
	figures(b, map[string]float64{"before-MiB": before, "added-MiB": added})
}
