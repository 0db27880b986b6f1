package demo

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// asAUser gives the process settings that lead to another cluster. When the
// test ends, nothing may have dialled that cluster, and no file may be left.
func asAUser(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	sandboxtest.Must(t, err)
	var dialled atomic.Bool
	var listening sync.WaitGroup
	listening.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			dialled.Store(true)
			conn.Close()
		}
	})
	address, kubeconfig, temporary := listener.Addr().String(), filepath.Join(t.TempDir(), "config"), t.TempDir()
	sandboxtest.Must(t, os.WriteFile(kubeconfig, []byte(`{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
		"clusters": [{"name": "c", "cluster": {"server": "https://`+address+`"}}]}`), 0o600))
	for name, value := range map[string]string{
		"KUBECONFIG": kubeconfig, "ETCDCTL_ENDPOINTS": address, "ETCDCTL_CACERT": "/absent", "RVOBSERVER_APISERVERS": "https://" + address,
		"RVOBSERVER_QUORUM": "1", "TMPDIR": temporary,
	} {
		t.Setenv(name, value)
	}
	t.Cleanup(func() {
		listener.Close()
		listening.Wait()
		if left, _ := os.ReadDir(temporary); dialled.Load() || len(left) > 0 {
			t.Errorf("dialled the user's cluster: %v; left %v", dialled.Load(), left)
		}
	})
}

func verdicts(output string) (all []string) {
	for _, match := range regexp.MustCompile(`(?m)^ *(observed|timeout|diverged|equal): `).FindAllStringSubmatch(output, -1) {
		all = append(all, match[1])
	}
	return all
}

func TestStoryWithoutKubernetes(t *testing.T) {
	asAUser(t)
	t.Chdir(t.TempDir())
	t.Setenv("PATH", "")
	t.Setenv("KUBEBUILDER_ASSETS", "")
	var output strings.Builder
	exit := execute(t.Context(), nil, &screen{out: &output}, &output)
	want := []string{"observed", "timeout", "observed", "observed", "diverged", "equal"}
	if text := output.String(); exit != 0 || !slices.Equal(verdicts(text), want) || !strings.Contains(text, "make tools") {
		t.Errorf("exit %d, want 0 with %q and a hint:\n%s", exit, want, text)
	}
	if !regexp.MustCompile(`etcd +/shop/price +altered +m0, m1: at 3; m2: something else`).MatchString(output.String()) {
		t.Errorf("diff does not name the damaged key and its member:\n%s", &output)
	}
}

// runUntil starts the demo and reads its output up to a line. interrupt is Ctrl-C, and gives the exit code.
func runUntil(t *testing.T, lastLine string, args ...string) (output string, interrupt func() int) {
	ctx, cancel := context.WithCancel(t.Context())
	reader, writer := io.Pipe()
	exit := make(chan int, 1)
	go func() {
		defer writer.Close()
		exit <- execute(ctx, args, &screen{out: writer}, writer)
	}()
	interrupt = sync.OnceValue(func() int {
		cancel()
		reader.Close()
		return <-exit
	})
	t.Cleanup(func() { interrupt() })
	for lines := bufio.NewScanner(reader); !strings.Contains(output, lastLine); output += lines.Text() + "\n" {
		if !lines.Scan() {
			t.Fatalf("the demo ended before %q:\n%s", lastLine, output)
		}
	}
	return output, interrupt
}

func TestInterruptCleansUp(t *testing.T) {
	asAUser(t)
	if _, interrupt := runUntil(t, "can no longer hear its peers"); interrupt() != exitInterrupted {
		t.Errorf("exit %d, want %d", interrupt(), exitInterrupted)
	}
}

func TestSuggestedCommandsWorkAsPrinted(t *testing.T) {
	for _, program := range []string{"kube-apiserver", "kubectl", "curl"} {
		tools.Need(t, program)
	}
	// The checkout, after `make build`.
	checkout := t.TempDir()
	sandboxtest.Must(t, os.Mkdir(filepath.Join(checkout, "bin"), 0o700))
	sandboxtest.Must(t, os.Symlink(harness.Binary(t), filepath.Join(checkout, "bin", "rvobserver")))
	sandboxtest.Must(t, os.CopyFS(filepath.Join(checkout, "docs", "examples"), os.DirFS("../../../docs/examples")))
	asAUser(t)
	output, interrupt := runUntil(t, "Ctrl-C stops", "--stay")
	story, suggestions, _ := strings.Cut(output, "make build\n")
	if want := []string{"observed", "timeout", "observed", "observed", "diverged", "equal", "timeout", "observed"}; !slices.Equal(verdicts(story), want) {
		t.Errorf("want %q:\n%s", want, story)
	}

	script := strings.Join(regexp.MustCompile(`(?m)^     .*$`).FindAllString(suggestions, -1), "\n")
	shell := exec.CommandContext(t.Context(), "sh", "-c", script)
	shell.Dir, shell.Env = checkout, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + checkout, "RVOBSERVER_TIMEOUT=10s"}
	var stderr strings.Builder
	shell.Stderr = &stderr
	answers, err := shell.Output()
	want := []string{"observed", "observed", "timeout", "timeout", "observed", "timeout", "observed"}
	// Only lock has anything to say there, and each of its lines begins with the time.
	locked := regexp.MustCompile(`^(\d\d:.*\n)+\d\d:.* the lock of m0 is released\n$`).MatchString(stderr.String())
	if err != nil || !locked || !slices.Equal(verdicts(string(answers)), want) || !strings.Contains(string(answers), `"ok":true`) {
		t.Errorf("want %q, and a yes over HTTP (%v):\n%s\n%s%s", want, err, script, answers, &stderr)
	}

	if exit := interrupt(); exit != 0 {
		t.Errorf("exit %d, want 0", exit)
	}
}

func TestAnUnexpectedAnswerFailsTheStep(t *testing.T) {
	want := outcome{observer.VerdictTimeout, "m2 is behind"}
	for name, got := range map[string]answer{
		"another verdict":   {exit: 3, verdict: observer.VerdictUnavailable, message: "m2 is behind"},
		"another member":    {exit: 1, verdict: observer.VerdictTimeout, message: "m1 is behind"},
		"another exit code": {exit: 0, verdict: observer.VerdictTimeout, message: "m2 is behind"},
	} {
		if want.judge(got) == nil {
			t.Errorf("%s passed", name)
		}
	}
}
