//go:build !linux

package child

import "syscall"

func dieWithParent() *syscall.SysProcAttr { return nil }

// Favour does nothing but on Linux.
func (*Process) Favour() {}
