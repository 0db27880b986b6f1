package link_test

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/rvobserver/rvobserver/internal/sandbox/link"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// echo starts a server that sends its greeting, then whatever it gets.
func echo(t *testing.T, greeting string) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			running.Go(func() {
				_, _ = io.WriteString(conn, greeting)
				_, _ = io.Copy(conn, conn)
				_ = conn.Close()
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return listener.Addr().String()
}

func start(t *testing.T, target string) *link.Link {
	t.Helper()
	l, err := link.New(target)
	must(t, err)
	t.Cleanup(l.Close)
	return l
}

func dial(t *testing.T, l *link.Link) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", l.Addr())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func send(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	must(t, err)
}

func receive(conn net.Conn, size int, within time.Duration) (string, error) {
	_ = conn.SetReadDeadline(time.Now().Add(within))
	got := make([]byte, size)
	n, err := io.ReadFull(conn, got)
	return string(got[:n]), err
}

func expect(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	if got, err := receive(conn, len(want), time.Minute); got != want {
		t.Fatalf("got %q (%v), want %q", got, err, want)
	}
}

func TestHoldSilencesAndLosesNothing(t *testing.T) {
	l := start(t, echo(t, "hi"))
	before := dial(t, l)
	expect(t, before, "hi")

	l.Hold()
	during := dial(t, l)
	send(t, before, "held")
	for _, conn := range []net.Conn{before, during} {
		if got, err := receive(conn, 1, 200*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("got %q (%v), want silence", got, err)
		}
	}
	l.Release()
	expect(t, before, "held")
	expect(t, during, "hi")

	l.Hold() // Close must end held connections too
	send(t, before, "never")
}

func TestDelayAppliesInBothDirections(t *testing.T) {
	const delay = 100 * time.Millisecond
	l := start(t, echo(t, ""))
	l.Delay(delay)
	conn, began := dial(t, l), time.Now()
	send(t, conn, "x")
	expect(t, conn, "x")
	if took := time.Since(began); took < 2*delay {
		t.Errorf("the round trip took only %s", took)
	}
}

func TestCutThenRetarget(t *testing.T) {
	second := echo(t, "second")
	l := start(t, echo(t, "first"))
	conn := dial(t, l)
	expect(t, conn, "first")
	l.Retarget(second)
	l.Cut()
	if _, err := receive(conn, 1, time.Minute); !errors.Is(err, io.EOF) {
		t.Fatalf("got %v, want the end of the connection", err)
	}
	expect(t, dial(t, l), "second")
}

func TestReplyOutlivesAHalfClose(t *testing.T) {
	conn := dial(t, start(t, echo(t, "")))
	send(t, conn, "last")
	must(t, conn.(*net.TCPConn).CloseWrite())
	if got, err := receive(conn, 5, time.Minute); got != "last" || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %q (%v), want the reply and then the end", got, err)
	}
}

func TestTargetMustNotBeAURL(t *testing.T) {
	if l, err := link.New("http://127.0.0.1:1"); err == nil {
		l.Close()
		t.Error("got no error")
	}
}
