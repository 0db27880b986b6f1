package replicas

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// liveFor is how long after its renewal a Lease shows that its replica is alive.
const liveFor = 3 * wire.RenewEvery

// leaseState is what is known of the identity Leases. After a failed read they stay as they were.
type leaseState struct {
	all []wire.IdentityLease
	// known is set once they have been read or refused. Until then, fault is why not.
	known, refused bool
	fault          error
}

// stale reports whether they could not be read again.
func (l leaseState) stale() bool { return l.known && l.fault != nil }

// counts reports whether the Leases say how many replicas there are.
func (l leaseState) counts() bool { return len(l.all) > 0 }

func (l leaseState) live() int { return l.renewedAfter(time.Time{}) }

// renewedAfter counts the live Leases that were renewed after a time of the server's.
func (l leaseState) renewedAfter(t time.Time) (n int) {
	for _, lease := range l.all {
		if lease.Age <= liveFor && lease.Renewed.After(t) {
			n++
		}
	}
	return n
}

// followLeases polls for as long as the Leases may show a replica that the addresses do not.
func (s *Set) followLeases(ctx context.Context) {
	for {
		if view := s.View(); !view.needsLeases {
			select {
			case <-view.Replaced:
				continue
			case <-ctx.Done():
				return
			}
		}
		listCtx, cancel := context.WithTimeout(ctx, listTimeout)
		leases, err := AskAny(listCtx, s, (*wire.Conn).IdentityLeases)
		cancel()
		if ctx.Err() != nil {
			return
		}
		code := wire.StatusOf(err).Code
		known := err == nil || code == http.StatusForbidden || code == http.StatusNotFound
		s.change(func() {
			if s.leases.fault = err; known {
				s.applyLeases(leases, code == http.StatusForbidden)
			}
		})
		pause := heartbeatEvery
		if known && len(leases) == 0 {
			pause = retryRights
		} else if !known && !wire.IsDenied(err) {
			pause /= 4
		}
		if !async.Pause(ctx, pause) {
			return
		}
	}
}

// The functions below run under the set's mutex.

func (s *Set) applyLeases(leases []wire.IdentityLease, refused bool) {
	if s.leases.known && slices.ContainsFunc(leases, func(l wire.IdentityLease) bool {
		return !slices.ContainsFunc(s.leases.all, func(old wire.IdentityLease) bool { return old.Holder == l.Holder })
	}) {
		s.searchAgain()
		for _, a := range s.addresses {
			a.search.newLease = true
		}
	}
	s.leases = leaseState{all: leases, known: true, refused: refused}
}

// alive returns how many replicas must be in the total by their Leases, or zero if the addresses decide that.
func (s *Set) alive() int {
	switch {
	case s.throughSeed() && !s.leases.counts():
		return len(s.list.Addresses)
	case s.throughSeed() || slices.ContainsFunc(s.addresses, (*address).balances):
		return s.leases.live()
	case slices.ContainsFunc(s.addresses, func(a *address) bool {
		return a.origin == listed && s.lone(a) && s.mayBalance(a) && a.last.Started != 0
	}):
		// A replica that has just stopped has a live Lease too. But it left the list, and stopped renewing soon after.
		if s.list.Changed.IsZero() {
			return s.leases.live()
		}
		return s.leases.renewedAfter(s.list.Changed.Add(wire.RenewEvery))
	}
	return 0
}

func (s *Set) hint(names ...string) {
	for _, name := range names {
		if isIP(name) && s.find(name) == nil {
			s.add(serviceAddress(name), hinted)
			s.lookAgainAfter(s.hintPatience())
		}
	}
}

// hintPatience allows for a replica that is further away than the kubeconfig's server, or busier.
func (s *Set) hintPatience() time.Duration { return mostPatience + s.list.patience }

// fitHints tries the addresses that the Leases give, while some replica is not accounted for.
func (s *Set) fitHints() {
	if s.Seed == nil || s.list.outcome.State != tier.StateObserved {
		return
	}
	var names []string
	for _, lease := range s.leases.all {
		names = append(names, lease.Address)
	}
	for _, a := range s.addresses {
		if a.origin == hinted && !a.counts && a.direct.connected() {
			a.counts = !slices.ContainsFunc(s.members(), func(r *Replica) bool { return !r.Process.Differs(a.last) })
		}
	}
	short := s.accountedFor() < len(s.leases.all)
	s.remove(func(a *address) bool {
		if a.origin == hinted && a.counts && a.gone() {
			a.counts = false
		}
		return a.origin == hinted && !a.counts && (!short || !slices.Contains(names, a.URL.Host))
	})
	if short && !slices.ContainsFunc(s.addresses, s.searches) {
		s.hint(names...)
	}
}

// awaitsHint reports whether an address from a Lease may be about to show a replica.
func (s *Set) awaitsHint(a *address) bool {
	return a.origin == hinted && !a.counts && !a.direct.Tried && time.Since(a.added) < s.hintPatience()
}
