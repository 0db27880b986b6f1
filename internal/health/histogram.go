package health

import (
	"slices"
	"time"
)

// bounds are the upper bounds of a Histogram's buckets, in seconds.
var bounds = [...]float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60}

// Histogram counts durations. It is a plain value, so that a copy is a snapshot.
type Histogram struct {
	Count      uint64
	SumSeconds float64
	counts     [len(bounds)]uint64
}

func (h *Histogram) add(d time.Duration) {
	seconds := d.Seconds()
	h.Count++
	h.SumSeconds += seconds
	if i, _ := slices.BinarySearch(bounds[:], seconds); i < len(bounds) {
		h.counts[i]++
	}
}

// Buckets maps each upper bound, in seconds, to the count of durations up to it.
func (h Histogram) Buckets() map[float64]uint64 {
	buckets := make(map[float64]uint64, len(bounds))
	var sum uint64
	for i, bound := range bounds {
		sum += h.counts[i]
		buckets[bound] = sum
	}
	return buckets
}
