package replicas

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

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
		readCtx, cancel := context.WithTimeout(ctx, readTimeout)
		leases, err := AskAny(readCtx, s, (*wire.Conn).IdentityLeases)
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
		pause := pauseAfter(err)
		if known && len(leases) == 0 {
			pause = retryRights
		}
		if !async.Pause(ctx, pause) {
			return
		}
	}
}

// The functions below run under the set's mutex.

func (s *Set) applyLeases(leases []wire.IdentityLease, refused bool) {
	isNew := func(l wire.IdentityLease) bool {
		return !slices.ContainsFunc(s.leases.all, func(old wire.IdentityLease) bool { return old.Holder == l.Holder })
	}
	if s.leases.known && slices.ContainsFunc(leases, isNew) {
		s.searchAgain()
		for _, a := range s.addresses {
			a.search.newLease = true
		}
	}
	s.leases = leaseFacts{all: leases, known: true, refused: refused}
}

func (s *Set) hint(names ...string) {
	for _, name := range names {
		if isIP(name) && s.find(name) == nil {
			s.add(serviceAddress(name), hinted)
			s.reconcileAfter(s.hintPatience())
		}
	}
}

// hintPatience allows for a replica that is further away than the kubeconfig's server, or busier.
func (s *Set) hintPatience() time.Duration { return mostPatience + s.slice.patience }

// reconcileHints tries the addresses that the Leases give, while some replica is not accounted for.
func (s *Set) reconcileHints() {
	if s.Seed == nil || !s.slice.current() {
		return
	}
	var names []string
	for _, lease := range s.leases.all {
		names = append(names, lease.Address)
	}
	for _, a := range s.addresses {
		if a.isCandidate() && a.direct.connected() {
			a.distinct = !slices.ContainsFunc(s.facts().members(), func(r Replica) bool { return !r.Process.Differs(a.last) })
		}
	}
	missing := s.facts().accountedFor() < len(s.leases.all)
	s.remove(func(a *address) bool {
		if a.origin == hinted && a.gone() {
			a.distinct = false
		}
		return a.isCandidate() && (!missing || !slices.Contains(names, a.URL.Host))
	})
	if f := s.facts(); missing && !slices.ContainsFunc(f.addresses, f.searching) {
		s.hint(names...)
	}
}
