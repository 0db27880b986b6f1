//go:build linux

package deploy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rvobserver/rvobserver/internal/input"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/port"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

const (
	maxBody = 4 << 20
	// maxWaiting is over twice the default. The rest are the settings of the manifests and the unit.
	maxWaiting = 5000
	memoryCap  = 1 << 30
	goMemLimit = "GOMEMLIMIT=800MiB"
)

// serveCapped runs the service with RLIMIT_DATA set, past which it dies. limits are further flags of prlimit.
func serveCapped(t *testing.T, limits []string, args ...string) *harness.Service {
	t.Helper()
	prlimit := tools.Need(t, "prlimit")
	listen, err := port.Reserve()
	sandboxtest.Must(t, err)
	t.Cleanup(listen.Release)
	return harness.Command{
		Args: append([]string{"serve", "--listen", listen.Addr, "--max-waiting", fmt.Sprint(maxWaiting)}, args...),
		Env:  []string{goMemLimit},
		// With a C compiler the binary's threads get stacks of the stack limit, which count as data.
		Under: append([]string{prlimit, fmt.Sprint("--data=", memoryCap), fmt.Sprint("--stack=", 1<<20)}, limits...),
	}.Start(t).Service(t, listen.Addr, "", nil)
}

func logPeakMemory(t *testing.T, s *harness.Service) {
	t.Helper()
	_, peak, _ := strings.Cut(read(t, fmt.Sprintf("/proc/%d/status", s.PID())), "VmHWM:")
	t.Logf("peak resident memory so far: %s KiB", strings.Fields(peak)[0])
}

// dial opens a bare connection, which lasts no longer than the test.
func dial(t *testing.T, s *harness.Service) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
	sandboxtest.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestLimitsUnderAMemoryCap(t *testing.T) {
	tools.Need(t, "prlimit")
	t.Parallel()
	etcd := sandboxtest.Start(t, sandbox.Options{})
	s := serveCapped(t, nil, "--endpoints", etcd.Member(0).ClientURL)
	then := func(t *testing.T) {
		t.Helper()
		wantReport(t, s.Observe(t, version(sandboxtest.Put(t, etcd, "/app/flag", "on"), patient)), observer.VerdictObserved, "")
		logPeakMemory(t, s)
	}

	const object = "kind: ConfigMap\napiVersion: v1\nmetadata: {name: a, resourceVersion: '5'}\n"
	laughs := object + "a0: &a0 [x,x,x,x,x,x,x,x,x]\n"
	for i := range 30 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	fill := func(head, unit string) string { return head + strings.Repeat(unit, (maxBody-len(head))/len(unit)) }
	for _, c := range []struct {
		name, body string
		status     int
		text       string
	}{
		{"a byte too many", fill("", " ") + "5", http.StatusRequestEntityTooLarge, "limit of 4 MiB"},
		{"an item too many", strings.Repeat("5\n", input.MaxItems+1), http.StatusRequestEntityTooLarge, "limit of 1000 items"},
		{"4 MiB of items", fill("[", "5,"), http.StatusRequestEntityTooLarge, "limit of 1000 items"},
		{"YAML aliases", laughs, http.StatusBadRequest, "aliases that expand past the limit"},
		{"4 MiB of JSON nesting", fill("", "["), http.StatusBadRequest, "nesting past the limit"},
		{"YAML nesting", object + "spec: " + strings.Repeat("[", 300_000), http.StatusBadRequest, "nesting past the limit"},
		{"4 MiB of YAML values", fill(object+"spec: [", "x,"), http.StatusRequestEntityTooLarge, "limit for YAML"},
		{"the largest YAML tree", object + "spec: {" + strings.Repeat("x: y,", 399_000) + "}\nz: " + strings.Repeat("[", 300) + strings.Repeat("]", 300), http.StatusBadRequest, "nesting past the limit"},
	} {
		t.Run(c.name, func(t *testing.T) {
			wantResponse(t, s.Do(t, http.MethodPost, "/v1/observe", c.body), c.status, c.text)
			var sending sync.WaitGroup
			for range 50 {
				sending.Go(func() {
					r, err := s.Try(t.Context(), http.MethodPost, "/v1/observe", c.body)
					busy := r.Status == http.StatusTooManyRequests && r.Header.Get("Retry-After") != "" && strings.Contains(r.Body, "bodies")
					if !busy && r.Status != c.status && !hungUp(err) {
						t.Errorf("got %.200v, %v", r, err)
					}
				})
			}
			sending.Wait()
			then(t)
		})
	}

	t.Run("more than the cap in unfinished bodies", func(t *testing.T) {
		request := fmt.Appendf(nil, "POST /v1/observe HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", maxBody, fill("", " ")[1:])
		var sending, reading sync.WaitGroup
		var named atomic.Bool
		ctx, hangUp := context.WithCancel(t.Context())
		defer reading.Wait()
		defer hangUp()
		for range 300 {
			conn := dial(t, s)
			context.AfterFunc(ctx, func() { conn.Close() })
			sending.Go(func() { _, _ = conn.Write(request) })
			reading.Go(func() {
				if answer, _ := io.ReadAll(conn); strings.Contains(string(answer), "the bodies in flight are at the limit of 32 MiB") {
					named.Store(true)
				}
			})
		}
		sending.Wait()
		then(t)
		hangUp()
		if reading.Wait(); !named.Load() {
			t.Error("no refusal named the limit")
		}
	})

	t.Run("a full waiting room", func(t *testing.T) {
		const requests = 8
		future := strings.Repeat("999999\n", maxWaiting/requests)
		hangUp := repeat(t, requests, func(ctx context.Context) {
			_, _ = s.Try(ctx, http.MethodPost, "/v1/observe?timeout="+patient, future)
		})
		s.WaitWaiting(t, requests)
		r := s.Get(t, "/v1/observe?resourceVersion=latest")
		if wantResponse(t, r, http.StatusTooManyRequests, "the limit is 5000 (--max-waiting)"); r.Header.Get("Retry-After") == "" {
			t.Error("there is no Retry-After")
		}
		wantResponse(t, s.Get(t, "/readyz"), http.StatusOK, "ok")
		other := s.As(t, "", nil)
		other.Client = &http.Client{Transport: &http.Transport{DialContext: (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}).DialContext}}
		defer other.Client.CloseIdleConnections()
		wantReport(t, other.Observe(t, version(sandboxtest.Put(t, etcd, "/app/flag", "on"), patient)), observer.VerdictObserved, "")
		wantResponse(t, other.Get(t, "/v1/observe?resourceVersion=latest&timeout="+patient), http.StatusOK, "observed")
		hangUp()
		s.WaitWaiting(t, 0)
		then(t)
	})
}

func TestNearTheLimitOfOpenFiles(t *testing.T) {
	tools.Need(t, "prlimit")
	t.Parallel()
	const files = 128
	etcd := sandboxtest.Start(t, sandbox.Options{Size: 1})
	s := serveCapped(t, []string{fmt.Sprint("--nofile=", files)}, "--endpoints", etcd.Member(0).ClientURL)

	// These connections send nothing, have had an answer, or wait for one.
	for _, target := range []string{"", "/livez", "/v1/observe?resourceVersion=999999&timeout=" + patient} {
		for range 2 * files {
			if conn := dial(t, s); target != "" {
				_, _ = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", target)
			}
		}
		wantResponse(t, s.As(t, "", nil).Get(t, "/livez"), http.StatusOK, "ok")
	}
	// A new connection to the member takes a file too.
	sandboxtest.Must(t, etcd.Member(0).Restart(t.Context()))
	written := sandboxtest.Put(t, etcd, "/app/flag", "on")
	s.WaitMetric(t, "rvobserver_member_revision", nil, func(at float64) bool { return at == float64(written) })
	if strings.Contains(s.Log(), "too many open files") {
		t.Error("it ran out of files")
	}
}

// hungUp reports whether a refusal came, and closed the connection, while the body was still being sent.
func hungUp(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, net.ErrClosed)
}
