//go:build unix

package child

import "syscall"

// Pause sends SIGSTOP: the process keeps its sockets and answers nothing.
func (p *Process) Pause() { _ = p.cmd.Process.Signal(syscall.SIGSTOP) }

// Resume ends Pause.
func (p *Process) Resume() { _ = p.cmd.Process.Signal(syscall.SIGCONT) }
