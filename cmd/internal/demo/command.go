package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/cmd/internal/cli"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/port"
	"github.com/rvobserver/rvobserver/observer"
)

// rvobserver runs the real command line, with no environment: the user's KUBECONFIG,
// ETCDCTL_* and RVOBSERVER_* are about clusters that the demo must not touch.
func rvobserver(ctx context.Context, args []string, output io.Writer) (exit int) {
	return cli.Run(ctx, args, cli.Process{
		Stdin: strings.NewReader(""), Stdout: output, Stderr: output, Getenv: func(string) string { return "" },
	})
}

// answer is the output of check or diff, taken apart.
type answer struct {
	exit           int
	table, message string
	verdict        observer.Verdict
}

func ask(ctx context.Context, args []string) answer {
	var output strings.Builder
	a := answer{exit: rvobserver(ctx, args, &output)}
	text := strings.TrimSuffix(output.String(), "\n")
	last := strings.LastIndex(text, "\n") + 1
	verdict, message, _ := strings.Cut(text[last:], ": ")
	a.table, a.verdict, a.message = text[:last], observer.Verdict(verdict), message
	return a
}

// outcome is the answer that a step announces.
type outcome struct {
	verdict observer.Verdict
	// mentions is a part of the message.
	mentions string
}

func (want outcome) judge(a answer) error {
	passes := want.verdict == observer.VerdictObserved || want.verdict == observer.VerdictEqual
	if a.verdict != want.verdict || (a.exit == 0) != passes || !strings.Contains(a.message, want.mentions) {
		return fmt.Errorf("expected %s with %q, but got exit code %d and %s: %s", want.verdict, want.mentions, a.exit, a.verdict, a.message)
	}
	return nil
}

// check shows a command and its answer.
func (d *demo) check(ctx context.Context, args []string, want outcome) error {
	d.command(args)
	return d.show(ctx, ask(ctx, args), want)
}

// checkNo is check for an answer that takes the whole timeout, which is therefore short at first.
func (d *demo) checkNo(ctx context.Context, args []string, member string) error {
	want := outcome{observer.VerdictTimeout, member + " is behind"}
	hasty := append(slices.Clone(args), "--timeout", shortWait)
	d.command(hasty)
	a := ask(ctx, hasty)
	if a.exit == 0 || ctx.Err() != nil || want.judge(a) == nil {
		return d.show(ctx, a, want)
	}
	d.say("\nOn a busy machine not every server is heard in %s. Once more, with more time:", shortWait)
	return d.check(ctx, append(slices.Clone(args), "--timeout", "10s"), want)
}

// checkWhile asks, and makes sure that the question waits until release has been called.
func (d *demo) checkWhile(ctx context.Context, args []string, release func(), want outcome) error {
	d.command(args)
	answers := make(chan answer)
	go func() { answers <- ask(ctx, args) }()
	select {
	case early := <-answers:
		return fmt.Errorf("expected the question to wait, but got %s: %s", early.verdict, early.message)
	case <-time.After(time.Second):
	}
	release()
	return d.show(ctx, <-answers, want)
}

func (d *demo) show(ctx context.Context, a answer, want outcome) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	d.answer(a)
	return want.judge(a)
}

// service is `rvobserver serve` on a free port.
type service struct {
	url  string
	args []string
	port port.Port
	// stop is nil until the start.
	stop func()
}

func newService(flags ...string) (*service, error) {
	free, err := port.Reserve()
	if err != nil {
		return nil, err
	}
	return &service{url: "http://" + free.Addr, port: free, args: slices.Concat([]string{"serve"}, flags, []string{"--listen", free.Addr})}, nil
}

// start returns once the service is ready.
func (s *service) start(ctx context.Context) error {
	serving, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	s.stop = func() { cancel(); <-ended }
	// The flags keep the log quiet, and the shutdown after Ctrl-C short.
	args := append(slices.Clone(s.args), "--log-level", "error", "--log-format", "console", "--shutdown-timeout", "100ms")
	var log strings.Builder
	go func() {
		defer close(ended)
		defer cancel()
		rvobserver(serving, args, &log)
	}()
	for !s.ready(serving) {
		if link.Sleep(serving, 20*time.Millisecond) != nil {
			s.stop()
			return fmt.Errorf("the service did not start: %s", log.String())
		}
	}
	return nil
}

func (s *service) ready(ctx context.Context) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url+"/readyz", nil)
	if err != nil {
		return false
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func (s *service) close() {
	if s.stop != nil {
		s.stop()
	}
	s.port.Release()
}
