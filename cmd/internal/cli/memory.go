package cli

import "runtime/debug"

// newBallast returns memory that is never touched, for the service to keep alive. Its live heap is a few MiB, so a busy
// gate would collect garbage many times a second. Making that rarer gives over a tenth more answers about applied writes.
func newBallast() []byte { return make([]byte, min(24<<20, memoryLimit()/16)) }

// memoryLimit is GOMEMLIMIT in bytes, and huge if that is not set.
func memoryLimit() int64 { return debug.SetMemoryLimit(-1) }

// limitMemory makes the collector work harder before a large input takes the command to 1 GiB.
func (a *app) limitMemory() {
	if a.ownsGlobals {
		debug.SetMemoryLimit(min(memoryLimit(), 640<<20))
	}
}
