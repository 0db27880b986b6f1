package feed

import (
	"slices"

	"github.com/rvobserver/rvobserver/internal/async"
	"github.com/rvobserver/rvobserver/versioner"
)

// waiters holds one latch for each version that somebody waits for, lowest first,
// so that a write wakes only those whom it concerns.
type waiters []latch

type latch struct {
	version versioner.Version
	wake    map[chan<- struct{}]struct{}
}

func (w waiters) find(v versioner.Version) (int, bool) {
	return slices.BinarySearchFunc(w, v, func(l latch, v versioner.Version) int { return l.version.Compare(v) })
}

// join reports whether nobody waited for v before.
func (w *waiters) join(v versioner.Version, wake chan<- struct{}) bool {
	i, known := w.find(v)
	if !known {
		*w = slices.Insert(*w, i, latch{v, map[chan<- struct{}]struct{}{}})
	}
	(*w)[i].wake[wake] = struct{}{}
	return !known
}

func (w *waiters) leave(v versioner.Version, wake chan<- struct{}) {
	if i, known := w.find(v); known {
		delete((*w)[i].wake, wake)
		if len((*w)[i].wake) == 0 {
			*w = slices.Delete(*w, i, i+1)
		}
	}
}

// release wakes everybody who waits for v or less, and reports whether there was anybody.
func (w *waiters) release(v versioner.Version) bool {
	n := 0
	for ; n < len(*w) && (*w)[n].version <= v; n++ {
		for wake := range (*w)[n].wake {
			async.Signal(wake)
		}
	}
	*w = slices.Delete(*w, 0, n)
	return n > 0
}
