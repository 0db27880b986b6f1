//go:build !linux

package port

import "net"

// Reserve picks a port that is free now. Only Linux can keep it without listening.
func Reserve() (Port, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return Port{}, err
	}
	return Port{Addr: listener.Addr().String(), Release: func() {}}, listener.Close()
}
