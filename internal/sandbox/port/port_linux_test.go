package port_test

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/port"
)

func TestPortStaysTakenBetweenListeners(t *testing.T) {
	reserved, err := port.Reserve()
	if err != nil {
		t.Fatal(err)
	}
	defer reserved.Release()
	for range 2 {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", reserved.Addr)
		if err != nil {
			t.Fatal(err)
		}
		_ = listener.Close()
	}

	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Close(fd) }()
	addr := netip.MustParseAddrPort(reserved.Addr)
	err = syscall.Bind(fd, &syscall.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())})
	if !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("binding the port gave %v, want it in use", err)
	}
}
