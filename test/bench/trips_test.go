package bench

import (
	"os/exec"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

const (
	roundTrip = 200 * time.Millisecond
	// tripRuns is how often a command runs at each distance. The quickest run counts, since noise only adds time.
	tripRuns = 3
	// manyItems is the size of a file for check -f.
	manyItems = 300
)

// relays are the ways to the servers of one cluster.
type relays []*link.Link

// to adds a relay before a host:port, and returns the relay's own.
func (r *relays) to(b *testing.B, target string) string {
	l, err := link.New(target)
	sandboxtest.Must(b, err)
	b.Cleanup(l.Close)
	*r = append(*r, l)
	return l.Addr()
}

// A command runs once, from cold, and ends the benchmark unless it succeeds.
type command func(*testing.B)

// check has a long timeout, so that a slow row is measured too.
func check(stdin string, args ...string) command {
	return func(b *testing.B) {
		if r := (harness.Command{Args: append([]string{"check", "--timeout", "100s"}, args...), Stdin: stdin}).Run(b); r.Exit != 0 {
			b.Fatal(r)
		}
	}
}

// output runs another program, with nothing in its environment but env.
func output(b *testing.B, env []string, program string, args ...string) string {
	cmd := exec.CommandContext(b.Context(), program, args...)
	cmd.Env = append([]string{}, env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		b.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return string(out)
}

// row reports the round trips of a command: its time through distant relays, less its time through near ones.
func (r relays) row(b *testing.B, name string, run command) { r.rowOf(b, name, tripRuns, run) }

// rowOf is row with another number of runs, for a command that takes minutes.
func (r relays) rowOf(b *testing.B, name string, runs int, run command) {
	b.Run(name, func(b *testing.B) {
		harness.Binary(b) // built before the clock starts
		quickest := func(distance time.Duration) float64 {
			for _, l := range r {
				l.Distance(distance)
			}
			times := make([]float64, runs)
			for i := range times {
				start := time.Now()
				run(b)
				times[i] = time.Since(start).Seconds()
			}
			return quantile(times, 0)
		}
		far, near := quickest(roundTrip), quickest(0)
		figures(b, map[string]float64{"round-trips": (far - near) / roundTrip.Seconds(), "near-ms": near * 1e3})
	})
}
