package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/test/harness"
)

// countRequests returns the URL of a proxy to the member that counts what clients send, on new
// calls and on standing streams alike. etcd's own counters are shared by embedded members.
func countRequests(t *testing.T, m *sandbox.Member, count *atomic.Int64) string {
	grpc := new(http.Protocols)
	grpc.SetUnencryptedHTTP2(true)
	transport := &http.Transport{Protocols: grpc}
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: m.Addr})
			r.Out.Body = countedBody{r.Out.Body, count}
		},
	})
	server.Config.Protocols = grpc
	server.Start()
	t.Cleanup(func() {
		server.Close()
		transport.CloseIdleConnections()
	})
	return server.URL
}

type countedBody struct {
	io.ReadCloser
	count *atomic.Int64
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.count.Add(int64(min(n, 1)))
	return n, err
}

// askMany puts n questions, so many at a time, and wants a yes to each.
func askMany(ctx context.Context, s *harness.Service, version string, n, atOnce int) error {
	var asking errgroup.Group
	asking.SetLimit(atOnce)
	for range n {
		asking.Go(func() error {
			response, err := question{version: version, timeout: longTimeout.String()}.send(ctx, s)
			if err == nil && response.Status != http.StatusOK {
				err = errors.New(response.String())
			}
			return err
		})
	}
	return asking.Wait()
}

func TestRequestsToEtcdDoNotGrowWithQuestions(t *testing.T) {
	tools.Long(t)
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	var sent atomic.Int64
	var proxies []string
	for _, m := range c.Members() {
		proxies = append(proxies, countRequests(t, m, &sent))
	}
	service := harness.Serve(t, "--endpoints", strings.Join(proxies, ","))
	cost := func(ask func() error) int64 {
		before := sent.Load()
		sandboxtest.Must(t, ask())
		return sent.Load() - before
	}
	// latest needs a read of each member's own, which shows that the proxies count.
	if n := cost(func() error { return askMany(t.Context(), service, latest, 20, 1) }); n < 20*3 {
		t.Fatalf("20 questions about latest in a row took only %d requests", n)
	}

	// Asking each member even once per question would take 3,000. What is left is heartbeats.
	const questions, allowed = 1000, 750
	revision := sandboxtest.Put(t, c, "/app/flag", "on")
	applied := cost(func() error { return askMany(t.Context(), service, at(revision), questions, 16) })
	awaited := cost(func() error {
		var asking errgroup.Group
		asking.Go(func() error { return askMany(t.Context(), service, at(revision+1), questions, questions) })
		service.WaitWaiting(t, questions)
		sandboxtest.Put(t, c, "/app/flag", "off")
		return asking.Wait()
	})
	t.Logf("%d questions took %d requests about an applied write, and %d about an awaited one", questions, applied, awaited)
	if max(applied, awaited) > allowed {
		t.Errorf("want at most %d", allowed)
	}
}

func TestCallerWhoHangsUpFreesItsWaiter(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Size: 1})
	const places = 20
	service := harness.Serve(t, endpoints(c), "--max-waiting", fmt.Sprint(places), "--max-timeout", "1h")
	future := "/v1/observe?resourceVersion=1000&timeout="

	ctx, hangUp := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer hangUp()
	for range places {
		callers.Go(func() {
			if response, err := service.Try(ctx, http.MethodGet, future+"1h", ""); !errors.Is(err, context.Canceled) {
				t.Errorf("a caller who hung up got %v %v", response, err)
			}
		})
	}
	service.WaitWaiting(t, places)
	if response := service.Get(t, future+"1s"); response.Status != http.StatusTooManyRequests {
		t.Fatalf("with every place taken: %v", response)
	}

	hangUp()
	service.WaitWaiting(t, 0)
	if response := service.Get(t, future+"1s"); response.Status != http.StatusGatewayTimeout {
		t.Fatalf("with the places free again: %v", response)
	}
}

func TestSIGTERMDrains(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Size: 1})
	terminate := func(t *testing.T, shutdownTimeout string) (gate, *asked) {
		g := newGate(t, endpoints(c), "--shutdown-timeout", shutdownTimeout).viaService()
		waiting := g.begin(t, question{version: at(sandboxtest.Put(t, c, "/app/flag", "off") + 1)})
		g.service.WaitWaiting(t, 2)
		g.service.Signal(t, syscall.SIGTERM)
		return g, waiting
	}

	t.Run("waiting questions get their answers", func(t *testing.T) {
		g, waiting := terminate(t, "2m")
		sandboxtest.Eventually(t, func() error {
			if response := g.service.Get(t, "/readyz"); response.Status != http.StatusServiceUnavailable {
				return fmt.Errorf("/readyz: %v", response)
			}
			return nil
		})
		opensOn(t, func() { sandboxtest.Put(t, c, "/app/flag", "on") }, waiting)
		wantExit(t, g.service.Wait(t), 0)
	})
	t.Run("or a no, after --shutdown-timeout", func(t *testing.T) {
		g, waiting := terminate(t, "200ms")
		sandboxtest.Must(t, waiting.reports(t).judge(unavailable("shut down")))
		wantExit(t, g.service.Wait(t), 0)
	})
}
