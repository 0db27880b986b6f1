package feed

import (
	"slices"
	"sync"

	"github.com/rvobserver/rvobserver/versioner"
)

// Coverage is where a version lies for a history.
type Coverage int

// The places that a version can lie.
const (
	TooOld  Coverage = iota // before the watch began, or dropped since
	NotYet                  // the watch has not got there
	Covered                 // the watch has shown all of it, which may be nothing
)

// History is what one watch has shown, without a gap. The oldest revisions are dropped first.
type History struct {
	limit  int
	budget *HistoryBudget

	mu sync.Mutex
	// Every change above after and up to through is in revisions. Neither ever goes back.
	after, through versioner.Version
	revisions      []Revision
	size           int
	// dropped counts the revisions that the array may still have room for, before the first.
	dropped int
}

// NewHistory returns the history of a watch that starts after a version. It holds about limit bytes.
func NewHistory(after versioner.Version, limit int) *History {
	return &History{after: after, through: after, limit: limit}
}

// Add takes in the watch's next revision, and reports whether that has new changes.
// A bookmark has none, and old servers send some revisions from before the start.
func (h *History) Add(r Revision) bool {
	defer h.budget.enforce()
	h.mu.Lock()
	defer h.mu.Unlock()
	if r.Version <= h.through {
		return false
	}
	h.through = r.Version
	if r.count == 0 {
		return false
	}
	h.revisions = append(h.revisions, r)
	h.resize(r.size())
	h.trim(h.limit)
	return true
}

// Lookup returns what the watch showed at v.
func (h *History) Lookup(v versioner.Version) (Revision, Coverage) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case v <= h.after:
		return Revision{}, TooOld
	case v > h.through:
		return Revision{}, NotYet
	}
	if i, ok := h.search(v); ok {
		return h.revisions[i], Covered
	}
	return Revision{Version: v}, Covered
}

// Since returns the revisions after v that have not been dropped.
func (h *History) Since(v versioner.Version) []Revision {
	h.mu.Lock()
	defer h.mu.Unlock()
	i, _ := h.search(v + 1)
	return slices.Clone(h.revisions[i:])
}

func (h *History) search(v versioner.Version) (int, bool) {
	return slices.BinarySearchFunc(h.revisions, v, func(r Revision, v versioner.Version) int {
		return r.Version.Compare(v)
	})
}

// trim drops the oldest revisions until the rest fit, but never the last. The caller holds h.mu.
func (h *History) trim(size int) {
	for h.size > size && len(h.revisions) > 1 {
		h.after = h.revisions[0].Version
		h.resize(-h.revisions[0].size())
		h.revisions[0] = Revision{}
		h.revisions = h.revisions[1:]
		h.dropped++
	}
	if h.dropped > len(h.revisions) {
		h.revisions, h.dropped = slices.Clone(h.revisions), 0
	}
}

func (h *History) resize(by int) {
	h.size += by
	if h.budget != nil {
		h.budget.used.Add(int64(by))
	}
}
