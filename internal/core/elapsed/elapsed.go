// Package elapsed gives the elapsedSeconds of an answer.
package elapsed

import "time"

// Seconds since start, rounded up to a microsecond, which keeps the JSON short and free of exponents.
func Seconds(start time.Time) float64 { return float64(time.Since(start).Microseconds()+1) / 1e6 }
