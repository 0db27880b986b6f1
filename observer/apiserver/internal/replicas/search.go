package replicas

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

const (
	// missChance is the accepted chance that a search misses a replica which gets an equal share of the connections.
	missChance = 1e-5
	// glance is how often a lone address is dialled although the Leases show no other replica. Those with one hostname share a Lease.
	glance = 8
	// An address gets at most widestWave dials at once. Searches after its first, and after a failure, begin with narrowWave.
	widestWave, narrowWave = 24, 4
	waveTimeout            = 3 * time.Second
	// Once a search has ended, one dial is made this often: while a replica is known to be missing, and while one may be.
	retryMissing, retryPossible = time.Second, 5 * time.Second
)

// searchState is how far the search for replicas behind one address has got.
type searchState struct {
	// misses counts the dials of this epoch.
	misses int
	// settled is set once a search has ended. Until then, no question gets a yes.
	settled bool
	// newLease is set from when one appears until the search rests. Its replica may be hidden by one that is on its way out.
	newLease bool
	// resting is set while it has no dials left to make. epoch counts its fresh starts.
	resting bool
	epoch   int
	// failed says that the last wave had a failure, and hadFailure that any of this epoch did. lastWave is when the last ended.
	failed, hadFailure bool
	lastWave           time.Time
}

// search dials the addresses that may have more replicas behind them. A TCP connection stays
// on one replica, so a balancer hides none from a caller who keeps dialling and can count.
func (s *Set) search(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for ctx.Err() == nil {
		s.mu.Lock()
		for _, a := range s.addresses {
			if dials, epoch := s.nextWave(a), a.search.epoch; dials > 0 {
				a.dialling = true
				running.Go(func() {
					made, failed := s.wave(ctx, a, dials)
					s.change(func() { s.endWave(a, epoch, made, failed) })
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

// wave dials an address that often at once, and returns how many dials ran to their end, and whether any failed.
// Unless all replicas are found, it waits for every dial: the slow ones may be those that lead to another.
func (s *Set) wave(ctx context.Context, a *address, dials int) (made int, failed bool) {
	ctx, cancel := context.WithTimeout(ctx, waveTimeout)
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
					failed = failed || l.Process.Differs(a.last) // The replica has been restarted meanwhile.
					l.Close()
				}
				if s.leases.known && s.goal(a) == 0 {
					cancel()
				}
			})
		})
	}
	running.Wait()
	return made, failed
}

// The functions below run under the set's mutex.

// goal is how many dials must show nothing more for a search to end.
func (s *Set) goal(a *address) int {
	if !s.mayBalance(a) || !a.tellsApart() || !s.reaches(a) || !slices.Contains(s.addresses, a) {
		return 0
	}
	found := s.accountedFor()
	switch {
	case found < max(len(s.leases.all), s.cfg.Minimum), // Even a lapsed Lease may be of a replica that is cut off from etcd, and serves.
		a.balances() && found > len(s.leases.all) && s.leases.known, // Replicas with one hostname share a Lease.
		a.balances() && (a.search.newLease || slices.ContainsFunc(s.behind, (*backend).needsLink)),
		s.leases.known && !s.leases.counts() && (a.balances() || s.lone(a) && a.last.Started != 0):
		shares := max(len(s.behind), 1) + 1
		if a.search.hadFailure {
			shares++ // A dead replica takes its share too.
		}
		return int(math.Ceil(math.Log(missChance) / math.Log(1-1/float64(shares))))
	case s.lone(a) && !a.balances():
		return glance
	}
	return 0
}

// reaches reports whether dialling the address can show anything. A replica that is down has its own heartbeat.
func (s *Set) reaches(a *address) bool { return a.balances() || a.direct.connected() }

// accountedFor counts the replicas that are reached, or that are members by an address of their own.
func (s *Set) accountedFor() int {
	var seen []wire.Process
	tryingSeed := s.fallback() != nil
	for _, a := range s.addresses {
		if !a.balances() && (a.counts || a.origin == named || a.origin == fallback || a.origin == listed && !tryingSeed) {
			seen = withProcess(seen, a.last)
		}
	}
	for _, b := range s.behind {
		if b.connected() {
			seen = withProcess(seen, b.Process)
		}
	}
	return len(seen)
}

// withProcess adds one that is not there yet. An address that has never answered is taken for a replica of its own.
func withProcess(seen []wire.Process, p wire.Process) []wire.Process {
	if p.Advertised != "" && slices.Contains(seen, p) {
		return seen
	}
	return append(seen, p)
}

func (s *Set) nextWave(a *address) int {
	goal, since := s.goal(a), time.Since(a.search.lastWave)
	left := goal - a.search.misses
	switch {
	case a.dialling || goal == 0:
		return 0
	case left > 0 && a.search.failed && since < retryMissing/4:
		return 0
	case left > 0 && (a.search.epoch > 0 || a.search.failed):
		return min(left, max(narrowWave, a.search.misses), widestWave)
	case left > 0:
		return min(left, widestWave)
	case since >= retryMissing && (s.alive() > s.accountedFor() || slices.ContainsFunc(s.behind, func(b *backend) bool { return b.lost })):
		return 1
	case since >= retryPossible && goal > glance:
		return 1
	}
	return 0
}

func (s *Set) endWave(a *address, epoch, dials int, failed bool) {
	a.dialling, a.search.lastWave, a.search.failed = false, time.Now(), failed
	a.search.hadFailure = a.search.hadFailure || failed && !a.search.resting
	switch {
	case epoch != a.search.epoch:
	case failed && !a.search.settled && !a.balances() && s.leases.live() > max(s.accountedFor(), s.alive()):
		// The dials that failed may have been passed to a sick replica, which would be in no total.
		a.search.misses = 0
	default:
		a.search.misses += dials
	}
}

// searchAgain starts over, since something may be found now that could not be before.
func (s *Set) searchAgain() {
	for _, a := range s.addresses {
		a.search.restart()
	}
}

func (st *searchState) restart() {
	st.misses, st.resting, st.hadFailure, st.epoch = 0, false, false, st.epoch+1
}

// searchAfterFind also holds questions back if a replica has turned up after the search had ended: more may come with it.
func (s *Set) searchAfterFind() {
	for _, a := range s.addresses {
		if a.balances() && a.search.resting {
			a.search.restart()
			a.search.settled = false
		}
	}
}

// fitSearch ends the searches that have reached their goal, and gives up on the replicas that none has found.
func (s *Set) fitSearch() {
	allRest := true
	for _, a := range s.addresses {
		a.search.resting = a.search.misses >= s.goal(a)
		a.search.newLease = a.search.newLease && !a.search.resting
		a.search.settled = a.search.settled || a.search.resting && s.mayBalance(a) && s.reaches(a) && s.leases.known
		allRest = allRest && (a.search.resting || !a.balances())
	}
	for _, b := range s.behind {
		if allRest && b.wanted > 0 {
			b.lost = true
			b.endWait()
		}
	}
}

// searches reports whether questions must wait for the search behind an address.
func (s *Set) searches(a *address) bool { return s.mayBalance(a) && s.reaches(a) && !a.search.settled }
