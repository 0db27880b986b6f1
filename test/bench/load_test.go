package bench

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

const (
	// Contenders take turns, and the median turn counts, so that a noisy moment favours none.
	turns    = 5
	turnTime = time.Second
	mib      = 1 << 20
)

// result is the rate of an operation per second, and its latencies in seconds.
type result struct{ rate, p50, p99 float64 }

// load repeats an operation from that many clients for one turn. A failure ends the benchmark.
func load(b *testing.B, clients int, operation func(context.Context) error) result {
	var mu sync.Mutex
	var all []float64
	group, ctx := errgroup.WithContext(b.Context())
	start := time.Now()
	for range clients {
		group.Go(func() error {
			var mine []float64
			for began := time.Now(); began.Sub(start) < turnTime; began = time.Now() {
				if err := operation(ctx); err != nil {
					return err
				}
				mine = append(mine, time.Since(began).Seconds())
			}
			mu.Lock()
			defer mu.Unlock()
			all = append(all, mine...)
			return nil
		})
	}
	sandboxtest.Must(b, group.Wait())
	return result{float64(len(all)) / time.Since(start).Seconds(), quantile(all, 0.5), quantile(all, 0.99)}
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}

// compete returns each contender's medians.
func compete(contenders ...func() result) []result {
	samples := make([][3][]float64, len(contenders))
	for range turns {
		for i, contender := range contenders {
			r := contender()
			for j, value := range []float64{r.rate, r.p50, r.p99} {
				samples[i][j] = append(samples[i][j], value)
			}
		}
	}
	results := make([]result, len(contenders))
	for i, s := range samples {
		results[i] = result{quantile(s[0], 0.5), quantile(s[1], 0.5), quantile(s[2], 0.5)}
	}
	return results
}

// figures reports named figures in place of the time per operation, which means nothing here.
func figures(b *testing.B, named map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, value := range named {
		b.ReportMetric(value, unit)
	}
}

func newClient(b *testing.B) *http.Client {
	transport := &http.Transport{MaxIdleConnsPerHost: 1 << 20, DisableCompression: true}
	b.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// get fails on anything but a 200.
func get(ctx context.Context, client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

func about(url string, revision int64) string {
	return url + "?resourceVersion=" + strconv.FormatInt(revision, 10)
}

func serve(b *testing.B, c *sandbox.Cluster, args ...string) *harness.Service {
	return harness.Serve(b, append(args, "--endpoints", strings.Join(c.Endpoints(), ","))...)
}

// beside measures with a service that runs only meanwhile, since its watches cost the other contenders too.
func beside(b *testing.B, c *sandbox.Cluster, measure func(*harness.Service) result) func() result {
	return func() result {
		service := serve(b, c)
		r := measure(service)
		service.Signal(b, syscall.SIGTERM)
		service.Wait(b)
		return r
	}
}

// writer returns a function that puts a value under the next of so many keys.
func writer(b *testing.B, c *sandbox.Cluster, keys, valueBytes int) func(context.Context) (int64, error) {
	client, value := sandboxtest.Leader(b, c).Client(), strings.Repeat("v", valueBytes)
	var n atomic.Int64
	return func(ctx context.Context) (int64, error) {
		response, err := client.Put(ctx, fmt.Sprint("/bench/", n.Add(1)%int64(keys)), value)
		if err != nil {
			return 0, err
		}
		return response.Header.Revision, nil
	}
}

func gauge(b *testing.B, service *harness.Service, name string) float64 {
	sum, series := service.Metrics(b).Sum(name, nil)
	if series == 0 {
		b.Fatalf("the service has no metric %s on this system", name)
	}
	return sum
}

func residentMiB(b *testing.B, service *harness.Service) float64 {
	return gauge(b, service, "process_resident_memory_bytes") / mib
}

// cpuSeconds needs Linux.
func cpuSeconds(b *testing.B, pid int) float64 {
	process, err := procfs.NewProc(pid)
	sandboxtest.Must(b, err)
	stat, err := process.Stat()
	sandboxtest.Must(b, err)
	return stat.CPUTime()
}
