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

	// mu is taken before any history's.
	mu        sync.Mutex
	histories map[*History]struct{}
}

// NewHistoryBudget returns a budget of that many bytes.
func NewHistoryBudget(bytes int64) *HistoryBudget {
	return &HistoryBudget{limit: bytes, histories: map[*History]struct{}{}}
}

// join counts an empty history from now on, until leave gives back all that it holds. A nil budget has no limit.
func (b *HistoryBudget) join(h *History) (leave func()) {
	if b == nil {
		return func() {}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	h.budget, b.histories[h] = b, struct{}{}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.histories, h)
		b.used.Add(-int64(h.size))
	}
}

// enforce trims the longest histories if the budget is used up. The caller holds no history's mutex.
func (b *HistoryBudget) enforce() {
	if b == nil || b.used.Load() <= b.limit || !b.mu.TryLock() {
		return
	}
	defer b.mu.Unlock()
	var sizes []int
	for h := range b.histories {
		h.mu.Lock()
		sizes = append(sizes, h.size)
		h.mu.Unlock()
	}
	share := fairShare(sizes, int(b.limit-b.limit/budgetSlack))
	for h := range b.histories {
		h.mu.Lock()
		h.trim(share)
		h.mu.Unlock()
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
