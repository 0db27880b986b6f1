// Package netns gives a process a network of its own, from which nothing outside can be reached.
// Replicas need one to list themselves, since the EndpointSlice refuses loopback addresses.
package netns

import "strconv"

// Host returns the nth address, from 1 to 253, of a subnet that is reserved for documentation.
// After Configure, all of them are this machine.
func Host(n int) string { return "192.0.2." + strconv.Itoa(n) }
