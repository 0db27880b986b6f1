package httpapi_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/httpapi"
)

// pipes is a listener in memory, so that a test runs on synctest's clock, which also fails it if a goroutine is left.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (p *pipes) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1} }

func (p *pipes) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p.conns <- far:
		return near, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

// send opens a connection and writes text to it.
func (p *pipes) send(t *testing.T, text string) net.Conn {
	t.Helper()
	conn, err := p.dial(t.Context(), "", "")
	if err == nil {
		_, err = io.WriteString(conn, text)
	}
	if err != nil {
		t.Fatal(err)
	}
	return conn
}

func onFakeClock(t *testing.T, cfg httpapi.Config, test func(*testing.T, *service, *pipes)) {
	synctest.Test(t, func(t *testing.T) {
		p := &pipes{conns: make(chan net.Conn), closed: make(chan struct{})}
		s := startOn(t, cfg, p)
		s.client.Transport = &http.Transport{DialContext: p.dial}
		test(t, s, p)
	})
}

func takes(t *testing.T, want time.Duration, do func()) {
	t.Helper()
	began := time.Now()
	do()
	if got := time.Since(began); got < want || got > want+time.Second {
		t.Errorf("took %v, want %v", got, want)
	}
}

func TestTimeouts(t *testing.T) {
	onFakeClock(t, httpapi.Config{MaxTimeout: 10 * time.Minute}, func(t *testing.T, s *service, _ *pipes) {
		takes(t, 5*time.Second, func() { s.get(gate + held).want(504) })
		takes(t, 10*time.Minute, func() { s.get(gate + held + "&timeout=10m").want(504) })
		takes(t, 10*time.Minute, func() { s.post("/v1/observe?timeout=10m", held).want(504) })
		s.change(func(state *httpapi.State) { state.Timeout = 9 * time.Second })
		takes(t, 9*time.Second, func() { s.get(gate + held).want(504) })
		s.change(func(state *httpapi.State) { state.Timeout = time.Hour })
		takes(t, 10*time.Minute, func() { s.get(gate + held).want(504) })
	})
}

func TestSlowClientsAreDropped(t *testing.T) {
	onFakeClock(t, httpapi.Config{MaxWaiting: 1}, func(t *testing.T, s *service, p *pipes) {
		takes(t, 10*time.Second, func() { _, _ = io.ReadAll(p.send(t, "GET /livez HTTP/1.1\r\n")) })
		takes(t, 30*time.Second, func() {
			got, _ := io.ReadAll(p.send(t, "POST /v1/observe HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n42"))
			if !strings.HasPrefix(string(got), "HTTP/1.1 408") || !strings.Contains(string(got), "30s") {
				t.Errorf("got %s", got)
			}
		})

		// This one never reads its long answer.
		defer p.send(t, fmt.Sprintf("POST /v1/observe?key=%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4\r\n\r\n[42]", strings.Repeat("k", 9000))).Close()
		synctest.Wait()
		s.post("/v1/observe", "42").want(429)
		time.Sleep(2*time.Minute + time.Second)
		s.post("/v1/observe", "42").want(200)
	})
}

func TestDrainLetsQuestionsFinish(t *testing.T) {
	onFakeClock(t, httpapi.Config{}, func(t *testing.T, s *service, _ *pipes) {
		waiting := later(func() answer { return s.get(gate + held + "&timeout=60s") })
		synctest.Wait()
		s.shutDown()
		time.Sleep(30 * time.Second)
		s.get("/readyz").want(503, "shutting down")
		s.get("/livez").want(200)
		s.get(gate + "42").want(200)
		s.tier.release()
		(<-waiting).want(200)
		takes(t, 0, s.stop)
	})
}

func TestDrainAnswersThoseStillWaiting(t *testing.T) {
	onFakeClock(t, httpapi.Config{ShutdownTimeout: 7 * time.Second}, func(t *testing.T, s *service, _ *pipes) {
		early := later(func() answer { return s.get(gate + held + "&timeout=60s") })
		synctest.Wait()
		s.shutDown()
		synctest.Wait()
		late := later(func() answer { return s.post("/v1/observe?timeout=60s", list(held, 2)) })
		takes(t, 7*time.Second, s.stop)
		(<-early).want(503, "shut down", "m2 is behind")
		(<-late).want(503, "shut down")
		if failures := s.monitor.failures(); len(failures) > 0 {
			t.Errorf("the cluster is blamed: %v", failures)
		}
	})
}

func TestARequestThatIsOnItsWayGetsAnAnswer(t *testing.T) {
	onFakeClock(t, httpapi.Config{}, func(t *testing.T, s *service, p *pipes) {
		conn := p.send(t, "")
		defer conn.Close()
		s.shutDown()
		time.Sleep(500 * time.Millisecond)
		_, _ = io.WriteString(conn, "GET "+gate+"42 HTTP/1.1\r\nHost: localhost\r\n\r\n")
		if got, _ := io.ReadAll(conn); !strings.HasPrefix(string(got), "HTTP/1.1 200") || !strings.Contains(string(got), "Connection: close") {
			t.Errorf("got %q", got)
		}
		takes(t, 0, s.stop)
	})
}

func TestAStalledClientCannotHoldUpTheDrain(t *testing.T) {
	onFakeClock(t, httpapi.Config{ShutdownTimeout: time.Second}, func(t *testing.T, s *service, p *pipes) {
		defer p.send(t, "POST /v1/observe HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n42").Close()
		synctest.Wait()
		takes(t, 3*time.Second, s.stop)
	})
}

func TestFailuresDoNotFloodTheLog(t *testing.T) {
	onFakeClock(t, httpapi.Config{}, func(t *testing.T, s *service, _ *pipes) {
		for range 80 {
			s.get(gate + mismatched).want(409)
			s.get(gate + "42").want(200)
		}
		time.Sleep(time.Second)
		s.get(gate + mismatched).want(409)
		lines := s.logs.All()
		if skipped := lines[len(lines)-1].ContextMap()["linesSkipped"]; len(lines) != 51 || skipped != int64(30) {
			t.Errorf("%d lines and %v skipped, want 51 and 30", len(lines), skipped)
		}
	})
}
