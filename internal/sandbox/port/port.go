// Package port reserves loopback ports for servers that start later, or stop and start again.
package port

// A Port is a loopback TCP port that a Go server can listen on. While none does,
// connections are refused. On Linux, the kernel gives it to nobody else until Release.
type Port struct {
	// Addr is the host:port.
	Addr string
	// Release gives the port back. Call it once.
	Release func()
}
