package bench

import (
	"context"
	"encoding/base64"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

var soakFor = flag.Duration("soak", time.Minute, "how long BenchmarkSoak writes and asks")

// size is a workload: each write is gated with its key, then the items are asked about in one file.
type size struct{ keys, valueBytes, writesPerSecond, items int }

// BenchmarkTenTimes grows one dimension at a time, and reports the service's cost over that of the usual size.
func BenchmarkTenTimes(b *testing.B) {
	usual := size{keys: 10_000, valueBytes: 1000, writesPerSecond: 100, items: 100}
	var base [3]float64
	for _, tc := range []struct {
		name string
		grow func(*size)
	}{
		{"usual", func(*size) {}},
		{"keys", func(s *size) { s.keys *= 10 }},
		{"value size", func(s *size) { s.valueBytes *= 10 }},
		{"write rate", func(s *size) { s.writesPerSecond *= 10 }},
		{"items", func(s *size) { s.items *= 10 }},
	} {
		b.Run(tc.name, func(b *testing.B) {
			s := usual
			tc.grow(&s)
			cost := costOf(b, s)
			if s == usual {
				base = cost
				figures(b, map[string]float64{"cpu-s": cost[0], "MiB": cost[1], "file-ms": cost[2] * 1e3})
			} else {
				figures(b, map[string]float64{"x-cpu": cost[0] / base[0], "x-memory": cost[1] / base[1], "x-file-time": cost[2] / base[2]})
			}
		})
	}
}

// costOf returns the service's CPU seconds for five seconds of writes, its memory, and the seconds for a file.
func costOf(b *testing.B, s size) [3]float64 {
	c := sandboxtest.Start(b, sandbox.Options{})
	sandboxtest.Fill(b, c, s.keys, func(i int) (string, string) { return fmt.Sprint("/filler/", i), "v" })
	service, client, write := serve(b, c), newClient(b), writer(b, c, s.keys, s.valueBytes)
	var kvs []string
	cpu, start := gauge(b, service, "process_cpu_seconds_total"), time.Now()
	for i := 1; i <= 5*s.writesPerSecond; i++ {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / time.Duration(s.writesPerSecond))))
		revision, err := write(b.Context())
		sandboxtest.Must(b, err)
		key := fmt.Sprint("/bench/", i%s.keys)
		sandboxtest.Must(b, get(b.Context(), client, about(service.URL+gate, revision)+"&key="+key))
		kvs = append(kvs, fmt.Sprintf(`{"key":%q,"mod_revision":%d}`, base64.StdEncoding.EncodeToString([]byte(key)), revision))
	}
	cpu = gauge(b, service, "process_cpu_seconds_total") - cpu

	file := fmt.Sprintf(`{"header":{"cluster_id":%d,"revision":%d},"kvs":[%s]}`, c.ID, 1<<30, strings.Join(slices.Repeat(kvs, 2)[:s.items], ","))
	posted := load(b, 1, func(context.Context) error {
		response, err := client.Post(service.URL+gate, "application/json", strings.NewReader(file))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("the file got %s", response.Status)
		}
		return nil
	})
	return [3]float64{cpu, residentMiB(b, service), posted.p50}
}

// BenchmarkSoak writes and gates without a pause, and compares the last third of the run with
// the second. The first is left for the history to fill.
func BenchmarkSoak(b *testing.B) {
	c := sandboxtest.Start(b, sandbox.Options{})
	service, client, write := serve(b, c), newClient(b), writer(b, c, 1000, 100)
	var memory, goroutines []float64
	var revision int64
	for start := time.Now(); time.Since(start) < *soakFor; {
		load(b, 32, func(ctx context.Context) error {
			revision, err := write(ctx)
			if err != nil {
				return err
			}
			return get(ctx, client, about(service.URL+gate, revision)+"&timeout=30s")
		})
		memory, goroutines = append(memory, residentMiB(b, service)), append(goroutines, gauge(b, service, "go_goroutines"))
		if revision = sandboxtest.Put(b, c, "/bench/mark", "v"); len(memory)%10 == 0 {
			sandboxtest.Must(b, c.Compact(b.Context(), revision))
		}
	}
	third := func(samples []float64, i int) float64 {
		return quantile(samples[i*len(samples)/3:(i+1)*len(samples)/3], 0.5)
	}
	figures(b, map[string]float64{
		"writes": float64(revision), "middle-MiB": third(memory, 1), "last-MiB": third(memory, 2),
		"middle-goroutines": third(goroutines, 1), "last-goroutines": third(goroutines, 2),
	})
}
