package child_test

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/child"
)

const pipeVariable = "CHILD_TEST_PIPE"

// The child logs to a named pipe, which ends only when the child does.
func TestChildDiesWithItsParent(t *testing.T) {
	if pipe := os.Getenv(pipeVariable); pipe != "" {
		if _, err := child.Start(pipe, "sleep", "60"); err != nil {
			t.Fatal(err)
		}
		return
	}
	pipe := filepath.Join(t.TempDir(), "log")
	makeErr := syscall.Mkfifo(pipe, 0o600)
	log, err := os.OpenFile(pipe, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err := errors.Join(makeErr, err); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = log.Close() }()

	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), pipeVariable+"="+pipe)
	if output, err := parent.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	deadlineErr := log.SetReadDeadline(time.Now().Add(30 * time.Second))
	if _, err := io.ReadAll(log); err != nil || deadlineErr != nil {
		t.Errorf("the child outlived its parent: %v", errors.Join(deadlineErr, err))
	}
}
