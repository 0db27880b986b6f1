package feed

import (
	"slices"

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

// history is an unbroken stretch of revisions, the oldest dropped first.
type history struct {
	// Every change above after and up to through is in revisions. Neither ever goes back.
	after, through versioner.Version
	revisions      []Revision
	size, limit    int
	// dropped counts the revisions that the array may still have room for, before the first.
	dropped int
}

// add reports false for a revision that is not new: old servers send some from before the start.
func (h *history) add(r Revision) bool {
	if r.Version <= h.through {
		return false
	}
	h.through = r.Version
	if r.count == 0 {
		return false
	}
	h.revisions = append(h.revisions, r)
	h.size += r.size()
	h.trim(h.limit)
	return true
}

// trim drops the oldest revisions until the rest fit, but never the last.
func (h *history) trim(size int) {
	for h.size > size && len(h.revisions) > 1 {
		h.after = h.revisions[0].Version
		h.size -= h.revisions[0].size()
		h.revisions[0] = Revision{}
		h.revisions = h.revisions[1:]
		h.dropped++
	}
	if h.dropped > len(h.revisions) {
		h.revisions, h.dropped = slices.Clone(h.revisions), 0
	}
}

func (h *history) lookup(v versioner.Version) (Revision, Coverage) {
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

func (h *history) search(v versioner.Version) (int, bool) {
	return slices.BinarySearchFunc(h.revisions, v, func(r Revision, v versioner.Version) int { return r.Version.Compare(v) })
}
