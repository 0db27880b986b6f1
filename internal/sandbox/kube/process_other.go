//go:build !linux

package kube

import "syscall"

// dieWithParent has no portable form: elsewhere than on Linux, only Close ends the replicas.
func dieWithParent() *syscall.SysProcAttr { return nil }
