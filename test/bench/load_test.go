package bench

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

const (
	// Contenders take turns, and the median turn counts, so that a noisy moment favours none.
	turns    = 5
	turnTime = time.Second
)

// throughput repeats an operation from that many clients for one turn, and returns its rate per second.
// A failure ends the benchmark.
func throughput(b *testing.B, clients int, operation func(context.Context) error) float64 {
	var done atomic.Int64
	group, ctx := errgroup.WithContext(b.Context())
	start := time.Now()
	for range clients {
		group.Go(func() error {
			for ; time.Since(start) < turnTime; done.Add(1) {
				if err := operation(ctx); err != nil {
					return err
				}
			}
			return nil
		})
	}
	sandboxtest.Must(b, group.Wait())
	return float64(done.Load()) / time.Since(start).Seconds()
}

// compete returns the median of each contender's turns.
func compete(contenders ...func() float64) (medians []float64) {
	samples := make([][]float64, len(contenders))
	for range turns {
		for i, contender := range contenders {
			samples[i] = append(samples[i], contender())
		}
	}
	for _, s := range samples {
		slices.Sort(s)
		medians = append(medians, s[turns/2])
	}
	return medians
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
