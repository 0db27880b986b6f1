package replicas

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// An address gets at most largeBatch dials at once.
	// Searches after its first, and after a failure, begin with smallBatch.
	largeBatch, smallBatch = 24, 4
	batchTimeout           = 3 * time.Second
	// Once a search has ended, one dial is made this often: while a replica is known to be missing, and while one may be.
	retryMissing, retryPossible = time.Second, 5 * time.Second
)

// searchState is how far the search for replicas behind one address has got.
type searchState struct {
	searchFacts
	// epoch counts the fresh starts, and dials the dials since the last. done is set while that is as many as are needed.
	epoch, dials int
	done         bool
	// lastBatch is when the last batch ended, and failed says that it had a failure.
	lastBatch time.Time
	failed    bool
}

// search dials the addresses that may have more replicas behind them. A TCP connection stays
// on one replica, so a balancer hides none from a caller who keeps dialling and can count.
func (s *Set) search(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for ctx.Err() == nil {
		s.mu.Lock()
		f := s.facts()
		for i, a := range s.addresses {
			if dials, epoch := s.nextBatch(a, f, f.dialsNeeded(f.addresses[i])), a.search.epoch; dials > 0 {
				a.dialling = true
				running.Go(func() {
					made, failed := s.dialBatch(ctx, a, dials)
					s.change(func() { s.endBatch(a, epoch, made, failed) })
				})
			}
		}
		s.mu.Unlock()
		select {
		case <-s.wake:
		case <-time.After(retryMissing / 4):
		case <-ctx.Done():
		}
	}
}

// dialBatch dials an address that often at once, and returns how many dials ran to their end, and whether any failed.
// Unless all replicas are found, it waits for every dial: the slow ones may be those that lead to another.
func (s *Set) dialBatch(ctx context.Context, a *address, dials int) (made int, failed bool) {
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	var running sync.WaitGroup
	for range dials {
		running.Go(func() {
			l, err := s.open(ctx, a)
			if l == nil && errors.Is(ctx.Err(), context.Canceled) {
				return
			}
			s.change(func() {
				made++
				if l == nil {
					failed = true
				} else if !s.admit(l, err) {
					if l.Process.Differs(a.last) {
						// A restart, or a second replica just as the connection to the first has ended. Only more dials can tell.
						a.search.restart()
						failed = true
					}
					l.Close()
				}
				f, i := s.facts(), slices.Index(s.addresses, a)
				if f.leases.known && (i < 0 || f.dialsNeeded(f.addresses[i]) == 0) {
					cancel()
				}
			})
		})
	}
	running.Wait()
	return made, failed
}

// The functions below run under the set's mutex.

// nextBatch returns how many dials to begin now, of those that are needed.
func (s *Set) nextBatch(a *address, f facts, needed int) int {
	left, since := needed-a.search.dials, time.Since(a.search.lastBatch)
	missing := f.leases.live() > f.reached() && !f.chosen() || slices.ContainsFunc(s.backends, func(b *backend) bool { return b.lost })
	switch {
	case a.dialling || needed == 0:
		return 0
	case left > 0 && a.search.failed && since < retryMissing/4:
		return 0
	case left > 0 && (a.search.epoch > 0 || a.search.failed):
		return min(left, max(smallBatch, a.search.dials), largeBatch)
	case left > 0:
		return min(left, largeBatch)
	case missing && since >= retryMissing, needed > sampleDials && since >= retryPossible:
		return 1
	}
	return 0
}

func (s *Set) endBatch(a *address, epoch, dials int, failed bool) {
	a.dialling, a.search.lastBatch, a.search.failed = false, time.Now(), failed
	a.search.hadFailure = a.search.hadFailure || failed && !a.search.done
	if epoch == a.search.epoch {
		a.search.dials += dials
	}
}

// searchAgain starts over, since something may be found now that could not be before.
func (s *Set) searchAgain() {
	for _, a := range s.addresses {
		a.search.restart()
	}
}

func (st *searchState) restart() {
	st.dials, st.done, st.hadFailure, st.epoch = 0, false, false, st.epoch+1
}

// searchAfterFind also holds questions back if a replica has turned up after the search had ended:
// more may come with it.
func (s *Set) searchAfterFind() {
	for _, a := range s.addresses {
		if a.balances() && a.search.done {
			a.search.restart()
			a.search.settled = false
		}
	}
}

// reconcileSearch ends the searches that have made their dials, and gives up on the replicas that none has found.
func (s *Set) reconcileSearch() {
	f, allDone := s.facts(), true
	for i, a := range s.addresses {
		a.search.done = a.search.dials >= f.dialsNeeded(f.addresses[i])
		if a.search.done {
			a.search.newLease = false
			a.search.settled = a.search.settled || f.searchable(f.addresses[i]) && f.leases.known
		} else if a.balances() {
			allDone = false
		}
	}
	for _, b := range s.backends {
		if allDone && b.supplied != nil {
			b.lost = true
			b.endWait()
		}
	}
}
