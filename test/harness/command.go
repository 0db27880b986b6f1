package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/child"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
)

// patience is how long a process or a request may take before it counts as hung.
const patience = 2 * sandboxtest.Patience

// A Command is one run of the binary, in an empty folder.
type Command struct {
	Args []string
	// Env is the whole environment.
	Env   []string
	Stdin string
	// Under is a program, with its arguments, that executes the binary, such as prlimit.
	Under []string
}

// Run runs the binary to its end.
func Run(tb testing.TB, args ...string) Result {
	tb.Helper()
	return Command{Args: args}.Run(tb)
}

// Check runs `rvobserver check -o json` with the arguments, and returns Result.Report.
func Check(tb testing.TB, args ...string) observer.Report {
	tb.Helper()
	return Run(tb, append([]string{"check", "-o", "json"}, args...)...).Report(tb)
}

// Diff runs `rvobserver diff -o json` with the arguments. The test ends unless the exit code and ok go with the verdict.
func Diff(tb testing.TB, args ...string) (report observer.DiffReport) {
	tb.Helper()
	r := Run(tb, append([]string{"diff", "-o", "json"}, args...)...)
	if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil {
		tb.Fatalf("the output is no report (%v): %v", err, r)
	}
	r.mustAgree(tb, report.Verdict, report.OK)
	return report
}

// Run runs the command to its end.
func (c Command) Run(tb testing.TB) Result {
	tb.Helper()
	return c.Start(tb).Wait(tb)
}

// Start returns without waiting. The process is killed when the test ends.
func (c Command) Start(tb testing.TB) *Process {
	tb.Helper()
	line := slices.Concat(c.Under, []string{Binary(tb)}, c.Args)
	p := &Process{cmd: exec.Command(line[0], line[1:]...)}
	p.cmd.Dir, p.cmd.Env = tb.TempDir(), append([]string{}, c.Env...)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = strings.NewReader(c.Stdin), &p.stdout, &p.stderr
	var err error
	p.child, err = child.StartCommand(p.cmd)
	sandboxtest.Must(tb, err)
	tb.Cleanup(p.child.Kill)
	return p
}

// A Process is a Command that has started.
type Process struct {
	cmd            *exec.Cmd
	child          *child.Process
	stdout, stderr output
}

// PID is the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log is the standard error so far.
func (p *Process) Log() string { return p.stderr.String() }

// Signal sends a signal, and does not wait.
func (p *Process) Signal(tb testing.TB, signal os.Signal) {
	tb.Helper()
	sandboxtest.Must(tb, p.cmd.Process.Signal(signal))
}

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.child.Exited():
		return false
	default:
		return true
	}
}

// Wait waits for the process to end by itself.
func (p *Process) Wait(tb testing.TB) Result {
	tb.Helper()
	select {
	case <-p.child.Exited():
	case <-time.After(patience):
		tb.Fatalf("%v still runs after %v:\n%s", p.cmd.Args[1:], patience, p.Log())
	}
	return Result{Args: p.cmd.Args[1:], Exit: p.cmd.ProcessState.ExitCode(), Stdout: p.stdout.String(), Stderr: p.Log()}
}

// A Result is what a command left.
type Result struct {
	Args           []string
	Exit           int
	Stdout, Stderr string
}

func (r Result) String() string {
	return fmt.Sprintf("rvobserver %q: exit %d\n%s%s", r.Args, r.Exit, r.Stdout, r.Stderr)
}

// Report reads the output of `check -o json`. The test ends unless the exit code and ok go with the verdict.
func (r Result) Report(tb testing.TB) observer.Report {
	tb.Helper()
	var report observer.Report
	if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil {
		tb.Fatalf("the output is no report (%v): %v", err, r)
	}
	r.mustAgree(tb, report.Verdict, report.OK)
	return report
}

func (r Result) mustAgree(tb testing.TB, verdict observer.Verdict, ok bool) {
	tb.Helper()
	exit, known := map[observer.Verdict]int{
		observer.VerdictObserved: 0, observer.VerdictEqual: 0, observer.VerdictTimeout: 1, observer.VerdictInvalid: 2,
		observer.VerdictUnavailable: 3, observer.VerdictMismatch: 4, observer.VerdictExpired: 4, observer.VerdictDiverged: 5,
	}[verdict]
	if !known || r.Exit != exit || ok != (exit == 0) {
		tb.Fatalf("the exit code, ok and the verdict disagree: %v", r)
	}
}

// output may be read while the process writes it.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
