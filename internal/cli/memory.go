package cli

import "runtime/debug"

// tuneCollector returns a ballast, which the caller keeps alive.
//
// The live heap is usually a few MiB, so a busy gate would collect garbage many times a second. The ballast's pages
// are never touched, and only make that rarer. A large heap is mostly history and waiters, and gets a third more, not double.
func (a *app) tuneCollector() (ballast []byte) {
	size := int64(24 << 20)
	if a.ownsGlobals && a.Getenv("GOGC") == "" {
		debug.SetGCPercent(33)
		size *= 4
	}
	return make([]byte, min(size, memoryLimit()/16))
}

// memoryLimit is GOMEMLIMIT in bytes, and huge if that is not set.
func memoryLimit() int64 { return debug.SetMemoryLimit(-1) }

// limitMemory makes the collector work harder before a large input takes the command to 1 GiB.
func (a *app) limitMemory() {
	if a.ownsGlobals {
		debug.SetMemoryLimit(min(memoryLimit(), 640<<20))
	}
}
