package replicas

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
)

var errUnreached = &feed.Break{Reason: tier.BreakDisconnected, State: tier.StateUnreachable, Cause: cause.NotThroughBalancer}

// backend is one process behind the balancers.
// It cannot be dialled: the search hands it the connections that land on it.
type backend struct {
	Replica
	// supplied is set while its host waits for a connection. It is closed when one has come, or the search has given up.
	supplied chan struct{}
	// lost is set from when the search gives up until a connection lands on it again.
	lost bool
}

// awaitLink is the supply of a backend's host.
func (s *Set) awaitLink(ctx context.Context, b *backend) error {
	supplied := make(chan struct{})
	s.change(func() {
		if b.supplied = supplied; b.lost {
			b.endWait()
		} else {
			s.searchAgain()
		}
	})
	select {
	case <-supplied:
	case <-ctx.Done():
	}
	err := ctx.Err()
	s.change(func() {
		if b.endWait(); b.lost {
			err = errUnreached
		}
	})
	return err
}

// The functions below run under the set's mutex.

func (b *backend) endWait() {
	if b.supplied != nil {
		close(b.supplied)
	}
	b.supplied = nil
}

// needsLink reports whether the search should look for it.
func (b *backend) needsLink() bool { return b.lost || b.supplied != nil || !b.connected() }

// showsBalancer reports whether a new connection shows its address to be a balancer, or another way to one.
// A restart also changes the process at an address, but only after the connections to the old one have ended.
func (s *Set) showsBalancer(l *Link) bool {
	return l.via.origin != hinted && !l.via.perRequest && slices.ContainsFunc(s.links, func(other *Link) bool {
		return other.via == l.via && other.Life().Err() == nil && other.Process.Differs(l.Process)
	})
}

// makeBalancer replaces an address's replica with those behind it, and passes its connections on.
func (s *Set) makeBalancer(a *address) {
	r := a.direct
	a.direct = nil
	for _, l := range r.handOver() {
		s.offer(l)
	}
	r.stop()
}

// offer gives a connection through a balancer to the replica that it has landed on, or closes it if that needs none.
func (s *Set) offer(l *Link) {
	// Without its start, a process could be any of those that advertise the same address.
	s.dropBackends(func(b *backend) bool {
		return b.Process.Started == 0 && l.Process.Started != 0 && !b.Process.Differs(l.Process)
	})
	i := slices.IndexFunc(s.backends, func(b *backend) bool { return !b.Process.Differs(l.Process) })
	switch {
	case i < 0:
		b := &backend{Replica: Replica{ID: l.Process.Name(), Process: l.Process, Tried: true}}
		b.Host = newHost(l.via.Address, s.cfg.Direct)
		b.Instance = b.ID
		b.supply = func(ctx context.Context) error { return s.awaitLink(ctx, b) }
		b.adopt(l)
		s.backends = append(s.backends, b)
		slices.SortFunc(s.backends, func(a, b *backend) int { return strings.Compare(a.ID, b.ID) })
		s.start(&b.Replica)
		s.searchAfterFind()
	case s.backends[i].Process == l.Process && s.backends[i].needsLink():
		b := s.backends[i]
		b.adopt(l)
		b.heard(nil)
		if b.lost {
			s.searchAfterFind()
		}
		b.lost = false
		b.endWait()
	case l.Process.Started == 0 && s.backends[i].lost:
		// We have lost the right to tell the replicas apart, so the address starts over as that of one.
		l.Close()
		s.dropBackends(func(*backend) bool { return true })
	default:
		l.Close()
	}
}

func (s *Set) dropBackends(unwanted func(*backend) bool) {
	for _, b := range slices.Clone(s.backends) {
		if unwanted(b) {
			s.backends = slices.DeleteFunc(s.backends, func(other *backend) bool { return other == b })
			b.stop()
		}
	}
}

// reconcileBalancers pools the addresses of one balancer, and forgets the replicas that are gone from behind it.
func (s *Set) reconcileBalancers() {
	s.dropBackends(func(b *backend) bool {
		switch {
		case !b.lost || b.connected():
			return false
		case s.leases.exist():
			// Nothing says which Lease is whose, so it stays while one is left over.
			return len(s.facts().members()) > max(s.leases.live(), 1)
		}
		return time.Since(b.LastHeard) > goneAfter
	})
	f := s.facts()
	for i, a := range s.addresses {
		shownByBalancer := slices.ContainsFunc(s.backends, func(b *backend) bool { return b.Process == a.last })
		// The replicas behind a balancer may all give its address. One that only a single replica gives is its own.
		giving := countFunc(s.backends, func(b *backend) bool { return b.Process.Advertised == a.last.Advertised })
		own := giving == 1 && f.addresses[i].advertisesItself()
		switch {
		case a.balances() && (a.perRequest || len(s.backends) == 0):
			s.makeDirect(a)
		case !a.balances() && f.mayBalance(f.addresses[i]) && shownByBalancer && !own:
			s.makeBalancer(a)
		}
	}
	s.dropBackends(func(*backend) bool { return !slices.ContainsFunc(s.addresses, (*address).balances) })
}
