package child

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const roleVariable = "CHILD_TEST_ROLE"

// The test runs itself twice more: as a shell, and as a background job of that shell which pauses a child.
func TestPausedChildOutlivesTheShell(t *testing.T) {
	switch os.Getenv(roleVariable) {
	case "shell":
		job := inRole(t, "job", &syscall.SysProcAttr{Setpgid: true})
		job.Stdin, job.Stdout = os.Stdin, os.Stdout
		must(t, job.Run())
		return
	case "job":
		pauseChildUntilInputEnds(t)
		return
	}

	// Wait would close a pipe of the command's own, and so end the job.
	input, keepOpen, err := os.Pipe()
	must(t, err)
	defer func() { _, _ = input.Close(), keepOpen.Close() }()
	shell := inRole(t, "shell", &syscall.SysProcAttr{Setsid: true})
	shell.Stdin = input
	output, err := shell.StdoutPipe()
	must(t, err)
	must(t, shell.Start())
	var pid int
	_, err = fmt.Fscanln(output, &pid)
	must(t, errors.Join(err, shell.Process.Kill()))
	_ = shell.Wait() // By now the kernel has sent whatever the shell's end makes it send.

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if !bytes.Contains(status, []byte("State:\tT")) {
		t.Errorf("the child is no longer paused: %v\n%.80s", err, status)
	}
}

func inRole(t *testing.T, role string, attributes *syscall.SysProcAttr) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), roleVariable+"="+role), attributes
	return cmd
}

// pauseChildUntilInputEnds prints the child's id once it has stopped.
func pauseChildUntilInputEnds(t *testing.T) {
	p, err := Start(os.DevNull, "sleep", "600")
	must(t, err)
	defer p.Kill()
	p.Pause()
	must(t, unix.Waitid(unix.P_PID, p.cmd.Process.Pid, new(unix.Siginfo), unix.WSTOPPED|unix.WNOWAIT, nil))
	fmt.Println(p.cmd.Process.Pid)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
