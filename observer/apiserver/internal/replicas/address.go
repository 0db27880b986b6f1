package replicas

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// The functions here run under the set's mutex.

// origin is how we know of an address.
type origin int

const (
	named  origin = iota
	listed        // It is, or was, in the EndpointSlice.
	// hinted is from a Lease or a cached list. It counts only once it leads to a replica that no other address does.
	hinted
	// fallback is the kubeconfig's server, while no listed address answers.
	fallback
)

// address is a way to one replica or, as a balancer, to several.
type address struct {
	wire.Address
	origin origin
	added  time.Time
	// direct is its replica, and nil while it is a balancer.
	direct *Replica
	// last is the process that last answered there, and is empty until one has.
	last wire.Process
	// counts is set once a hinted address has shown a replica of its own.
	counts bool
	// perRequest is set from when two processes answer on one connection, until a connection passes a long check.
	perRequest bool
	search     searchState
	// dialling is set while a wave of the search runs.
	dialling bool
}

func (s *Set) add(at wire.Address, from origin) {
	a := &address{Address: at, origin: from, added: time.Now()}
	s.addresses = append(s.addresses, a)
	s.makeDirect(a)
}

func (s *Set) makeDirect(a *address) {
	r := &Replica{Host: newHost(a.Address, s.cfg.Direct)}
	r.supply = func(ctx context.Context, links int) error {
		var dials errgroup.Group
		for range links {
			dials.Go(func() error {
				return persist(ctx, func(ctx context.Context) error { return s.connectDirect(ctx, a, r) })
			})
		}
		return dials.Wait()
	}
	a.direct, a.search = r, searchState{epoch: a.search.epoch}
	s.start(r)
}

func (s *Set) remove(unwanted func(*address) bool) {
	for _, a := range slices.Clone(s.addresses) {
		if !unwanted(a) {
			continue
		}
		s.addresses = slices.DeleteFunc(s.addresses, func(other *address) bool { return other == a })
		if a.direct != nil {
			a.direct.stop()
		}
	}
}

func (s *Set) find(name string) *address {
	if i := slices.IndexFunc(s.addresses, func(a *address) bool { return a.origin != fallback && a.URL.Host == name }); i >= 0 {
		return s.addresses[i]
	}
	return nil
}

func (a *address) balances() bool { return a.direct == nil }

func (a *address) answered() bool { return a.last.Advertised != "" }

// gone reports whether the replica at an address that has left the list has stopped too.
// One that is cut off from etcd leaves the list while it still serves stale reads.
func (a *address) gone() bool {
	r := a.direct
	return !r.connected() && (errors.Is(r.Fault, syscall.ECONNREFUSED) || r.Fault != nil && time.Since(r.LastHeard) > goneAfter)
}

// lone reports whether no other address shares the job of leading to the replicas.
func (s *Set) lone(a *address) bool {
	return a.origin == fallback || a.origin != hinted &&
		!slices.ContainsFunc(s.addresses, func(other *address) bool { return other != a && other.origin == a.origin })
}

// looksDirect reports whether the address is one of several, and its replica advertises an IP address that no other does.
func (s *Set) looksDirect(a *address) bool {
	return a.origin == hinted || !a.balances() && !s.lone(a) && isIP(a.last.Advertised) &&
		!slices.ContainsFunc(s.addresses, func(other *address) bool {
			return other != a && other.origin == a.origin && other.last.Advertised == a.last.Advertised
		})
}

// mayBalance reports whether more replicas may be behind an address than it has shown.
func (s *Set) mayBalance(a *address) bool {
	return a.answered() && !a.perRequest && a.origin != hinted && (!s.looksDirect(a) || !a.advertisesItself())
}

func (a *address) advertisesItself() bool {
	return isIP(a.last.Advertised) && a.last.Advertised == a.URL.Host
}

// tellsApart reports whether another replica behind the address would look different.
func (a *address) tellsApart() bool {
	return a.balances() || a.last.Started != 0 || isIP(a.last.Advertised) && !a.advertisesItself()
}

func isIP(hostPort string) bool {
	_, err := netip.ParseAddrPort(hostPort)
	return err == nil
}
