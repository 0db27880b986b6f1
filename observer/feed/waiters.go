package feed

import (
	"slices"

	"github.com/rvobserver/rvobserver/versioner"
)

// waiters holds one latch for each version that somebody waits for, lowest first,
// so that a write wakes only those whom it concerns.
type waiters []*latch

type latch struct {
	version versioner.Version
	open    chan struct{}
	count   int
}

func (w waiters) find(v versioner.Version) (int, bool) {
	return slices.BinarySearchFunc(w, v, func(l *latch, v versioner.Version) int { return l.version.Compare(v) })
}

func (w *waiters) join(v versioner.Version) *latch {
	i, ok := w.find(v)
	if !ok {
		*w = slices.Insert(*w, i, &latch{version: v, open: make(chan struct{})})
	}
	(*w)[i].count++
	return (*w)[i]
}

func (w *waiters) leave(l *latch) {
	if l.count--; l.count > 0 {
		return
	}
	if i, ok := w.find(l.version); ok {
		*w = slices.Delete(*w, i, i+1)
	}
}

// release wakes everybody who waits for v or less, and reports whether there was anybody.
func (w *waiters) release(v versioner.Version) bool {
	n := 0
	for ; n < len(*w) && (*w)[n].version <= v; n++ {
		close((*w)[n].open)
	}
	*w = slices.Delete(*w, 0, n)
	return n > 0
}
