package feed

import (
	"slices"
	"sync"
	"sync/atomic"
)

// budgetSlack is the part of a budget that is freed each time that it is passed, so that this is seldom.
const budgetSlack = 16

// HistoryBudget bounds the memory of the histories of any number of feeds.
// When it is used up, the longest histories lose their oldest revisions.
type HistoryBudget struct {
	limit int64
	used  atomic.Int64

	// mu is taken before any session's.
	mu      sync.Mutex
	holders map[historyHolder]struct{}
}

// historyHolder is a session, of whichever source.
type historyHolder interface {
	historySize() int
	trimHistory(size int)
}

// NewHistoryBudget returns a budget of that many bytes.
func NewHistoryBudget(bytes int64) *HistoryBudget {
	return &HistoryBudget{limit: bytes, holders: map[historyHolder]struct{}{}}
}

// join returns the function that gives back all that h holds. A nil budget has no limit.
func (b *HistoryBudget) join(h historyHolder) (leave func()) {
	if b == nil {
		return func() {}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.holders[h] = struct{}{}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.holders, h)
		b.used.Add(-int64(h.historySize()))
	}
}

// grew takes in a change of one history's size. The caller holds no session's mutex.
func (b *HistoryBudget) grew(bytes int) {
	if b == nil || b.used.Add(int64(bytes)) <= b.limit || !b.mu.TryLock() {
		return
	}
	defer b.mu.Unlock()
	sizes := make([]int, 0, len(b.holders))
	for h := range b.holders {
		sizes = append(sizes, h.historySize())
	}
	share := fairShare(sizes, int(b.limit-b.limit/budgetSlack))
	for h := range b.holders {
		h.trimHistory(share)
	}
}

// fairShare returns the largest cap under which the sizes add up to no more than total.
func fairShare(sizes []int, total int) int {
	slices.Sort(sizes)
	for i, size := range sizes {
		if share := total / (len(sizes) - i); size > share {
			return share
		}
		total -= size
	}
	return slices.Max(append(sizes, 0))
}

func (s *Session[S]) historySize() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.history.size
}

func (s *Session[S]) trimHistory(size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.history.size
	s.history.trim(size)
	s.feed.cfg.Budget.used.Add(int64(s.history.size - before))
}
