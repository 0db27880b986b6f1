package kubetest

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rvobserver/rvobserver/internal/sandbox/netns"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

const noNamespaces = "network namespaces are not permitted: allow unprivileged user namespaces, or run as root"

// Isolated runs body in a network namespace of its own, where 192.0.2.0/24 is local and nothing outside
// can be reached. It runs the test binary again for this one test, TestMain included, so it must be the
// test's only statement, and body must start every server that it uses.
func Isolated(t *testing.T, body func(*testing.T)) {
	t.Helper()
	tools.Long(t)
	if os.Getenv(isolatedTest) == t.Name() {
		if err := netns.Configure(); errors.Is(err, os.ErrPermission) {
			tools.Skip(t, noNamespaces)
		} else if err != nil {
			t.Fatal(err)
		}
		body(t)
		return
	}

	cmd := rerun(t)
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	runtime.LockOSThread() // Pdeathsig follows the thread that forked.
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); errors.Is(err, os.ErrPermission) || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EINVAL) {
		tools.Skip(t, noNamespaces)
	} else if err != nil {
		t.Fatal(err)
	}
	err := cmd.Wait()
	// A skipped subtest skips the whole, since nothing else would report it.
	skip := regexp.MustCompile(`(?s)^.*\.go:\d+: ([^\n]*)\n.*?--- SKIP: `).FindStringSubmatch(output.String())
	switch {
	case err == nil && skip != nil:
		tools.Skip(t, skip[1])
	case err != nil || !strings.Contains(output.String(), "--- PASS: "+t.Name()+" "):
		// The bar keeps `go test -json` from taking these lines for its own.
		t.Fatalf("did not pass in its network namespace (%v):\n| %s", err, strings.ReplaceAll(output.String(), "\n", "\n| "))
	}
}

func rerun(t *testing.T) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	// Pass on what -run says about subtests, so that one of them can run alone.
	depth := strings.Count(t.Name(), "/") + 1
	run := flag.Lookup("test.run").Value.String()
	if levels := strings.Split(run, "/"); len(levels) > depth && !strings.Contains(run, "|") {
		pattern += "/" + strings.Join(levels[depth:], "/")
	}
	cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.run="+pattern)
	if deadline, ok := t.Deadline(); ok {
		// The child times out first, so that its stacks are the ones shown.
		cmd.Args = append(cmd.Args, fmt.Sprint("-test.timeout=", time.Until(deadline)*9/10))
	}
	cmd.Env = append(os.Environ(), isolatedTest+"="+t.Name(), "NO_PROXY=*")
	cmd.SysProcAttr = netns.Attr()
	return cmd
}
