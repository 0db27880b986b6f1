package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
)

const actAsMain = "CLI_TEST_ACT_AS_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(actAsMain) != "" {
		os.Exit(Main())
	}
	// client-go reads this by itself, and would find the cluster that the tests run in.
	os.Unsetenv("KUBERNETES_SERVICE_HOST")
	os.Exit(m.Run())
}

// buffer may be read while a command writes to it.
type buffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// invocation is one run of the command, with an environment of its own.
type invocation struct {
	stdout, stderr buffer
	code           int
}

// run takes a line as a shell would: NAME=value words, then arguments; ” is an empty one.
func (i *invocation) run(ctx context.Context, stdin, line string) *invocation {
	env, args := map[string]string{}, strings.Fields(line)
	for len(args) > 0 && strings.Contains(args[0], "=") && args[0][0] != '-' {
		name, value, _ := strings.Cut(args[0], "=")
		env[name], args = value, args[1:]
	}
	for j := range args {
		args[j] = strings.ReplaceAll(args[j], "''", "")
	}
	i.code = Run(ctx, args, Process{Stdin: strings.NewReader(stdin), Stdout: &i.stdout, Stderr: &i.stderr, Getenv: func(name string) string { return env[name] }})
	return i
}

func run(t *testing.T, line string) *invocation { return new(invocation).run(t.Context(), "", line) }

// expect checks the exit code, and that the output holds each of the texts.
func (i *invocation) expect(t *testing.T, code int, texts ...string) *invocation {
	t.Helper()
	output := i.stdout.String() + i.stderr.String()
	if i.code != code {
		t.Errorf("exit %d, want %d:\n%s", i.code, code, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("no %q in:\n%s", text, output)
		}
	}
	return i
}

func (i *invocation) report(t *testing.T) (r observer.Report) {
	t.Helper()
	if err := json.Unmarshal([]byte(i.stdout.String()), &r); err != nil {
		t.Fatalf("%v: %s%s", err, &i.stdout, &i.stderr)
	}
	return r
}

// program prepares the real process, with its signals and its own standard streams.
func program(t *testing.T, line string) *exec.Cmd {
	self, err := os.Executable()
	sandboxtest.Must(t, err)
	cmd := exec.CommandContext(t.Context(), self, strings.Fields(line)...)
	cmd.Env = []string{actAsMain + "=1", "PATH=" + os.Getenv("PATH")}
	return cmd
}

func writeFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	sandboxtest.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
