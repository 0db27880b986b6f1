package feed

import (
	"container/heap"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/versioner"
)

// waiters holds one latch for each version that somebody waits for, so that a write wakes only those whom it concerns.
type waiters struct {
	byVersion map[versioner.Version]*latch
	latches   latchHeap
}

type latch struct {
	version versioner.Version
	wake    map[chan<- struct{}]struct{}
	// index is its place in the heap.
	index int
}

// lowest returns zero if nobody waits.
func (w *waiters) lowest() versioner.Version {
	if len(w.latches) == 0 {
		return 0
	}
	return w.latches[0].version
}

// join reports whether nobody waited for v before.
func (w *waiters) join(v versioner.Version, wake chan<- struct{}) bool {
	l, known := w.byVersion[v]
	if w.byVersion == nil {
		w.byVersion = map[versioner.Version]*latch{}
	}
	if !known {
		l = &latch{version: v, wake: map[chan<- struct{}]struct{}{}}
		w.byVersion[v] = l
		heap.Push(&w.latches, l)
	}
	l.wake[wake] = struct{}{}
	return !known
}

func (w *waiters) leave(v versioner.Version, wake chan<- struct{}) {
	if l := w.byVersion[v]; l != nil {
		if delete(l.wake, wake); len(l.wake) == 0 {
			w.remove(l)
		}
	}
}

func (w *waiters) remove(l *latch) {
	heap.Remove(&w.latches, l.index)
	delete(w.byVersion, l.version)
}

// release wakes everybody who waits for v or less, and reports whether there was anybody.
func (w *waiters) release(v versioner.Version) (woke bool) {
	for len(w.latches) > 0 && w.latches[0].version <= v {
		for wake := range w.latches[0].wake {
			async.Signal(wake)
		}
		w.remove(w.latches[0])
		woke = true
	}
	return woke
}

// latchHeap is a heap.Interface, with the lowest version first.
type latchHeap []*latch

func (h *latchHeap) Len() int           { return len(*h) }
func (h *latchHeap) Less(i, j int) bool { return (*h)[i].version < (*h)[j].version }

func (h *latchHeap) Swap(i, j int) {
	all := *h
	all[i], all[j] = all[j], all[i]
	all[i].index, all[j].index = i, j
}

func (h *latchHeap) Push(x any) {
	l := x.(*latch)
	l.index, *h = len(*h), append(*h, l)
}

func (h *latchHeap) Pop() any {
	all, last := *h, len(*h)-1
	l := all[last]
	all[last], *h = nil, all[:last]
	return l
}
