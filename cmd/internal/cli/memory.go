package cli

import "runtime/debug"

// memoryLimit is GOMEMLIMIT in bytes, and huge if that is not set.
func memoryLimit() int64 { return debug.SetMemoryLimit(-1) }

// limitMemory makes the collector work harder before a large input takes the command to 1 GiB.
func (a *app) limitMemory() {
	if a.ownsGlobals {
		debug.SetMemoryLimit(min(memoryLimit(), 640<<20))
	}
}
