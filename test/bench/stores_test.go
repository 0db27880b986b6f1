package bench

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

// store is three members that hold many keys, named as Kubernetes names them.
type store struct {
	*sandbox.Cluster
	etcdctlPath string
	// peakMiB is the most memory that a command has taken.
	peakMiB float64
}

func podKey(i int) string {
	return fmt.Sprintf("/registry/pods/team-%d/web-%08x", i%300, uint32(i)*2654435761)
}

func startStore(b *testing.B, keys, valueSize int) *store {
	s := &store{etcdctlPath: tools.Need(b, "etcdctl"), Cluster: sandboxtest.Start(b, sandbox.Options{})}
	value := strings.Repeat("v", valueSize)
	sandboxtest.Must(b, s.Load(b.Context(), keys, func(i int) (string, string) { return podKey(i), value }))
	sandboxtest.Put(b, s.Cluster, "/last", "v")
	return s
}

// ours runs the command with its defaults, and returns the seconds that it took.
func (s *store) ours(b *testing.B, exit int, args ...string) float64 {
	cost := measured(b, append(args, "--endpoints", strings.Join(s.Endpoints(), ","))...)
	if cost.Exit != exit {
		b.Fatalf("want exit %d: %v", exit, cost.Result)
	}
	s.peakMiB = max(s.peakMiB, cost.peakMiB)
	return cost.seconds
}

// etcdctl asks each of the members in turn, and compares what it prints. It returns the seconds that this took.
func (s *store) etcdctl(b *testing.B, members []*sandbox.Member, args ...string) (seconds float64) {
	dir, start := b.TempDir(), time.Now()
	defer os.RemoveAll(dir)
	var first []byte
	for _, m := range members {
		out, err := os.Create(filepath.Join(dir, m.Name))
		sandboxtest.Must(b, err)
		flags := []string{"--endpoints", m.ClientURL, "--command-timeout=5m"}
		cmd := exec.CommandContext(b.Context(), s.etcdctlPath, slices.Concat(args, flags)...)
		cmd.Env, cmd.Stdout = []string{}, out
		sandboxtest.Must(b, cmd.Run())
		sandboxtest.Must(b, out.Close())
		printed, err := os.ReadFile(out.Name())
		sandboxtest.Must(b, err)
		if first == nil {
			first = printed
		} else if !bytes.Equal(first, printed) {
			b.Log(m.Name, "differs")
		}
	}
	return time.Since(start).Seconds()
}

func (s *store) hashKV(b *testing.B) float64 {
	return s.etcdctl(b, s.Members()[:1], "endpoint", "hashkv", "--cluster")
}

// longestWait returns the seconds that the slowest of one client's writes took during some work.
func (s *store) longestWait(b *testing.B, work func()) float64 {
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	client, result := sandboxtest.Leader(b, s.Cluster).Client(), make(chan time.Duration, 1)
	go func() {
		var longest time.Duration
		for link.Sleep(ctx, 5*time.Millisecond) == nil {
			start := time.Now()
			_, _ = client.Put(b.Context(), "/writer", "v") // A failure shows as a long wait.
			longest = max(longest, time.Since(start))
		}
		result <- longest
	}()
	work()
	stop()
	return (<-result).Seconds()
}

// against reports the medians of two measurements that take turns, and their ratio.
func against(b *testing.B, runs int, ours, theirs func() float64) {
	var own, other []float64
	for range runs {
		own, other = append(own, ours()), append(other, theirs())
	}
	slices.Sort(own)
	slices.Sort(other)
	figures(b, map[string]float64{"s": own[runs/2], "etcdctl-s": other[runs/2], "ratio": own[runs/2] / other[runs/2]})
}

// BenchmarkASmallStore has 50,000 keys, in a store that is hashed.
func BenchmarkASmallStore(b *testing.B) {
	const keys = 50_000
	s := startStore(b, keys, 1000)
	b.Run("latest over hashkv", func(b *testing.B) {
		against(b, 9, func() float64 { return s.ours(b, 0, "check", "latest") }, func() float64 { return s.hashKV(b) })
	})
	m := sandboxtest.Follower(b, s.Cluster)
	sandboxtest.Damage(b, m, func() error { return m.AlterValue(podKey(keys/2), "altered") })
	for name, args := range map[string][]string{"diff": {"diff"}, "diff at no rate": {"diff", "--rate=0"}} {
		b.Run(name+" over dumps", func(b *testing.B) {
			dumps := func() float64 { return s.etcdctl(b, s.Members(), "get", "", "--prefix") }
			against(b, 3, func() float64 { return s.ours(b, 5, args...) }, dumps)
		})
	}
}

// BenchmarkALargeStore has 500,000 keys in 1 GiB, which is not hashed.
func BenchmarkALargeStore(b *testing.B) {
	s := startStore(b, 500_000, 1930)
	b.Run("latest over keys-only", func(b *testing.B) {
		lists := func() float64 { return s.etcdctl(b, s.Members(), "get", "", "--prefix", "--keys-only") }
		against(b, 1, func() float64 { return s.ours(b, 0, "check", "latest") }, lists)
		b.ReportMetric(s.peakMiB, "MiB")
	})
	for name, args := range map[string][]string{"latest": {"check", "latest"}, "diff": {"diff", "--rate=0"}} {
		b.Run("a write beside "+name+" over hashkv", func(b *testing.B) {
			ours := func() float64 { return s.longestWait(b, func() { b.ReportMetric(s.ours(b, 0, args...), "command-s") }) }
			against(b, 1, ours, func() float64 { return s.longestWait(b, func() { s.hashKV(b) }) })
		})
	}
}
