package replicas

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// The functions here run under the set's mutex.

// address is a way to one replica or, as a balancer, to several.
type address struct {
	wire.Address
	origin origin
	added  time.Time
	// direct is its replica, and nil while it is a balancer.
	direct *Replica
	// last is the process that last answered there, and is empty until one has.
	last wire.Process
	// distinct is set once a hinted address has shown a replica of its own.
	distinct bool
	// accepted and peer are as in addressFacts.
	accepted bool
	peer     string
	// perRequest is set from when two processes answer on one connection, until a connection passes a long check.
	perRequest bool
	search     searchState
	// dialling is set while a batch of the search runs.
	dialling bool
}

func (s *Set) add(at wire.Address, from origin) {
	a := &address{Address: at, origin: from, added: time.Now()}
	s.addresses = append(s.addresses, a)
	s.makeDirect(a)
}

func (s *Set) makeDirect(a *address) {
	r := &Replica{Host: newHost(a.Address, s.cfg.Direct)}
	r.supply = func(ctx context.Context) error {
		_, err := hedgeDials(ctx, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, s.connectDirect(ctx, a, r)
		})
		return err
	}
	a.direct, a.search = r, searchState{epoch: a.search.epoch}
	s.start(r)
}

func (s *Set) remove(unwanted func(*address) bool) {
	s.addresses = slices.DeleteFunc(s.addresses, func(a *address) bool {
		if !unwanted(a) {
			return false
		}
		if !a.balances() {
			a.direct.stop()
		}
		return true
	})
}

func (s *Set) find(name string) *address {
	for _, a := range s.addresses {
		if a.origin != fallback && a.URL.Host == name {
			return a
		}
	}
	return nil
}

func (a *address) balances() bool { return a.direct == nil }

func (a *address) answered() bool { return a.last.Advertised != "" }

// isCandidate reports whether the address is a hint that has not shown a replica of its own.
func (a *address) isCandidate() bool { return a.origin == hinted && !a.distinct }

// gone reports whether the replica at an address that has left the list has stopped too.
// One that is cut off from etcd leaves the list while it still serves stale reads.
func (a *address) gone() bool {
	r := a.direct
	silent := r.Fault != nil && time.Since(r.LastHeard) > goneAfter
	return !r.connected() && (silent || errors.Is(r.Fault, syscall.ECONNREFUSED))
}
