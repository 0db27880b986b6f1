//go:build !unix

package conns

import "math"

// FileLimit knows of no limit on this system.
func FileLimit() int { return math.MaxInt32 }
