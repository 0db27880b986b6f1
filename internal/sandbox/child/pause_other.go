//go:build !unix

package child

// Pause does nothing on a system without SIGSTOP.
func (*Process) Pause() {}

// Resume does nothing on a system without SIGCONT.
func (*Process) Resume() {}
