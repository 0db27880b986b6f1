package bench

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rvobserver/rvobserver/httpapi"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

const gate = "/v1/observe"

func BenchmarkAppliedWrite(b *testing.B) {
	c := sandboxtest.Start(b, sandbox.Options{})
	service, polling, client := serve(b, c), startPolling(b, c), newClient(b)
	revision := sandboxtest.Put(b, c, "/bench/applied", "v")
	asking := func(url string) func() float64 {
		url = about(url, revision)
		return func() float64 {
			return throughput(b, 64, func(ctx context.Context) error { return get(ctx, client, url) })
		}
	}
	r := compete(asking(service.URL+gate), asking(polling))

	before, start := requestsTo(b, c), time.Now()
	compete(asking(service.URL + gate))
	load := (requestsTo(b, c) - before) / time.Since(start).Seconds()
	figures(b, map[string]float64{"answers/s": r[0], "x-polling": r[0] / r[1], "member-requests/s": load})
}

// requestsTo returns the mean count of gRPC calls that a member has had.
func requestsTo(b *testing.B, c *sandbox.Cluster) (calls float64) {
	response, err := newClient(b).Get(c.Member(0).ClientURL + "/metrics")
	sandboxtest.Must(b, err)
	defer response.Body.Close()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if line := lines.Text(); strings.HasPrefix(line, "grpc_server_started_total{") {
			n, err := strconv.ParseFloat(line[strings.LastIndex(line, " ")+1:], 64)
			sandboxtest.Must(b, err)
			calls += n
		}
	}
	if calls == 0 {
		b.Fatal("the member counts no gRPC calls")
	}
	if sandboxtest.Binaries() == nil {
		calls /= float64(len(c.Members())) // embedded members share their counters
	}
	return calls
}

func BenchmarkWriteThenGate(b *testing.B) {
	c := sandboxtest.Start(b, sandbox.Options{})
	polling, client, write := startPolling(b, c), newClient(b), writer(b, c, 1000, 100)
	gating := func(url string) float64 {
		return throughput(b, 32, func(ctx context.Context) error {
			revision, err := write(ctx)
			if err != nil {
				return err
			}
			return get(ctx, client, about(url, revision))
		})
	}
	// The service runs only in its own turns, since its watches would slow the baseline too.
	r := compete(func() float64 {
		service := serve(b, c)
		defer service.Wait(b)
		defer service.Signal(b, syscall.SIGTERM)
		return gating(service.URL + gate)
	}, func() float64 { return gating(polling) })
	figures(b, map[string]float64{"writes/s": r[0], "x-polling": r[0] / r[1]})
}

func BenchmarkManyWaiting(b *testing.B) {
	const questions = 10_000
	c := sandboxtest.Start(b, sandbox.Options{})
	service := serve(b, c, "--max-waiting", strconv.Itoa(questions))
	next := sandboxtest.Put(b, c, "/bench/first", "v") + 1

	conns := make([]net.Conn, questions)
	for i := range conns {
		conns[i] = sendBare(b, service, about(gate, next)+"&timeout=60s")
	}
	service.WaitWaiting(b, questions)
	waiting := peakMiB(b, service)

	start := time.Now()
	sandboxtest.Put(b, c, "/bench/awaited", "v")
	for _, conn := range conns {
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		sandboxtest.Must(b, err)
		if response.Body.Close(); response.StatusCode != http.StatusOK {
			b.Fatal(response.Status)
		}
	}
	took := time.Since(start)
	figures(b, map[string]float64{"waiting-MiB": waiting, "peak-MiB": peakMiB(b, service), "all-answered-s": took.Seconds()})
}

// sendBare uses no client, whose goroutines would compete with the service for the cores.
func sendBare(b *testing.B, service *harness.Service, target string) net.Conn {
	// From one address, the search for a free port soon takes longer than all the rest.
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, byte(1+rand.IntN(100)))}}
	conn, err := dialer.Dial("tcp", strings.TrimPrefix(service.URL, "http://"))
	sandboxtest.Must(b, err)
	b.Cleanup(func() { conn.Close() })
	_, err = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n", target)
	sandboxtest.Must(b, err)
	return conn
}

// BenchmarkDeadlines has as many different questions wait as may, for versions that never come.
func BenchmarkDeadlines(b *testing.B) {
	const questions, arriving, timeout = httpapi.DefaultMaxWaiting, 5 * time.Second, 7 * time.Second
	c := sandboxtest.Start(b, sandbox.Options{})
	measure := func(b *testing.B, deadlineOf func(first time.Time) time.Time) {
		service := serve(b, c)
		late, start := make([]float64, questions), time.Now()
		var reading errgroup.Group
		for i := range late {
			time.Sleep(time.Until(start.Add(arriving * time.Duration(i) / questions)))
			deadline, target := deadlineOf(start), about(gate, int64(1e6+i*7919%questions))
			conn := sendBare(b, service, fmt.Sprintf("%s&timeout=%dms", target, time.Until(deadline).Milliseconds()))
			reading.Go(func() error {
				const want = "HTTP/1.1 504"
				status := make([]byte, len(want))
				_, err := io.ReadFull(conn, status)
				late[i] = time.Since(deadline).Seconds()
				if err == nil && string(status) != want {
					return fmt.Errorf("got %s", status)
				}
				return err
			})
		}
		sandboxtest.Must(b, reading.Wait())
		figures(b, map[string]float64{"most-late-s": slices.Max(late), "peak-MiB": peakMiB(b, service)})
	}
	b.Run("equal timeouts", func(b *testing.B) {
		measure(b, func(time.Time) time.Time { return time.Now().Add(timeout) })
	})
	b.Run("one deadline", func(b *testing.B) {
		measure(b, func(first time.Time) time.Time { return first.Add(timeout) })
	})
}
