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
	"sync/atomic"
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
	service, baselines, client := serve(b, c), startBaselines(b, c), newClient(b)
	revision := sandboxtest.Put(b, c, "/bench/applied", "v")
	asking := func(clients int, url string) func() result {
		url = about(url, revision)
		return func() result {
			return load(b, clients, func(ctx context.Context) error { return get(ctx, client, url) })
		}
	}
	b.Run("64 clients", func(b *testing.B) {
		r := compete(asking(64, service.URL+gate), asking(64, baselines+"/watch"), asking(64, baselines+"/poll"), asking(64, baselines+"/empty"))
		figures(b, map[string]float64{
			"answers/s": r[0].rate, "x-watch": r[0].rate / r[1].rate, "x-polling": r[0].rate / r[2].rate, "of-empty": r[0].rate / r[3].rate,
		})
	})
	b.Run("1 client", func(b *testing.B) {
		r := compete(asking(1, service.URL+gate), asking(1, baselines+"/watch"), asking(1, baselines+"/poll"))
		figures(b, map[string]float64{"p50-ms": r[0].p50 * 1e3, "x-watch": r[1].p50 / r[0].p50, "x-polling": r[2].p50 / r[0].p50})
	})
	b.Run("requests to a member", func(b *testing.B) {
		during := func(work func()) func() result {
			return func() result {
				before, start := requestsTo(b, c), time.Now()
				work()
				return result{rate: (requestsTo(b, c) - before) / time.Since(start).Seconds()}
			}
		}
		r := compete(during(func() { time.Sleep(2 * turnTime) }), during(func() { asking(64, service.URL+gate)(); asking(64, service.URL+gate)() }))
		figures(b, map[string]float64{"idle-req/s": r[0].rate, "asked-req/s": r[1].rate})
	})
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
	baselines, client, write := startBaselines(b, c), newClient(b), writer(b, c, 1000, 100)
	gating := func(url string) result {
		return load(b, 32, func(ctx context.Context) error {
			revision, err := write(ctx)
			if err != nil {
				return err
			}
			return get(ctx, client, about(url, revision))
		})
	}
	r := compete(
		beside(b, c, func(s *harness.Service) result { return gating(s.URL + gate) }),
		func() result { return gating(baselines + "/poll") },
		func() result { return gating(baselines + "/empty") },
	)
	figures(b, map[string]float64{"writes/s": r[0].rate, "x-polling": r[0].rate / r[1].rate, "empty-x-polling": r[2].rate / r[1].rate})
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
	waiting := residentMiB(b, service)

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
	figures(b, map[string]float64{"waiting-MiB": waiting, "after-MiB": residentMiB(b, service), "all-answered-s": took.Seconds()})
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
	for name, together := range map[string]bool{"equal timeouts": false, "one deadline": true} {
		b.Run(name, func(b *testing.B) {
			service := serve(b, c)
			late, start := make([]float64, questions), time.Now()
			var refused atomic.Int64
			var reading errgroup.Group
			for i := range late {
				time.Sleep(time.Until(start.Add(arriving * time.Duration(i) / questions)))
				deadline := time.Now().Add(timeout)
				if together {
					deadline = start.Add(timeout)
				}
				conn := sendBare(b, service, fmt.Sprintf("%s&timeout=%dms", about(gate, int64(1e6+i*7919%questions)), time.Until(deadline).Milliseconds()))
				reading.Go(func() error {
					status := make([]byte, len("HTTP/1.1 504"))
					_, err := io.ReadFull(conn, status)
					if late[i] = time.Since(deadline).Seconds(); strings.HasSuffix(string(status), "429") {
						refused.Add(1)
					} else if err == nil && !strings.HasSuffix(string(status), "504") {
						return fmt.Errorf("got %s", status)
					}
					return err
				})
			}
			waiting := residentMiB(b, service)
			sandboxtest.Must(b, reading.Wait())
			figures(b, map[string]float64{
				"waiting-MiB": waiting, "after-MiB": residentMiB(b, service), "refused": float64(refused.Load()),
				"median-late-s": quantile(late, 0.5), "most-late-s": slices.Max(late),
			})
		})
	}
}
