package child

import "syscall"

// dieWithParent also gives the child a process group of its own. If a paused child shared its parent's, and the
// shell that started the parent ended, the kernel would end the child with SIGHUP, or under nohup resume it.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}

// Favour gives the process three times the share of a busy core. It takes root, and otherwise does nothing.
func (p *Process) Favour() { _ = syscall.Setpriority(syscall.PRIO_PGRP, p.cmd.Process.Pid, -5) }
