//go:build !linux

package netns

import (
	"errors"
	"syscall"
)

// Attr changes nothing here.
func Attr() *syscall.SysProcAttr { return nil }

// Configure fails here.
func Configure() error { return errors.New("only Linux has network namespaces") }
