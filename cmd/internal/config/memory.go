package config

import "github.com/rvobserver/rvobserver/internal/input"

// memoryPerWaiting is the part of a memory limit that one waiting question is given. It costs
// up to 90 KiB, and the rest is for the history, the bodies and the garbage.
const memoryPerWaiting = 160 << 10

// leastWaiting lets a request with as many items as there may be still wait.
const leastWaiting = input.MaxItems

// fitMemory lowers the default of max-waiting to what the memory limit has room for.
func (l *Loader) fitMemory(s *Settings) {
	if _, given := s.given["max-waiting"]; !given && l.MemoryLimit > 0 {
		s.Service.MaxWaiting = int(min(int64(s.Service.MaxWaiting), max(l.MemoryLimit/memoryPerWaiting, leastWaiting)))
	}
}
