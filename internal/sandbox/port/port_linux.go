package port

import (
	"errors"
	"fmt"
	"syscall"
)

// Reserve picks a free port. It keeps a socket bound there that never listens: the kernel
// then skips the port when it picks one, yet lets a listener with SO_REUSEADDR share it.
func Reserve() (Port, error) {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return Port{}, fmt.Errorf("reserve a port: %w", err)
	}
	release := func() { _ = syscall.Close(fd) }
	reuseErr := syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	bindErr := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	name, nameErr := syscall.Getsockname(fd)
	bound, ok := name.(*syscall.SockaddrInet4)
	if err := errors.Join(reuseErr, bindErr, nameErr); err != nil || !ok {
		release()
		return Port{}, fmt.Errorf("reserve a port: %w", err)
	}
	return Port{Addr: fmt.Sprintf("127.0.0.1:%d", bound.Port), Release: release}, nil
}
