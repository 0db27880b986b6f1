package child

import "syscall"

// dieWithParent also gives the child a process group of its own. If a paused child shared its parent's, and the
// shell that started the parent ended, the kernel would end the child with SIGHUP, or under nohup resume it.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
