package replicas

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// AwaitView returns the first view that is wanted, or nil once ctx has ended.
func (s *Set) AwaitView(ctx context.Context, wanted func(*View) bool) *View {
	for ctx.Err() == nil {
		view := s.View()
		if wanted(view) {
			return view
		}
		select {
		case <-view.Replaced:
		case <-ctx.Done():
		}
	}
	return nil
}

func needsLeases(v *View) bool { return v.needsLeases }

// followLeases polls for as long as the Leases may show a replica that the addresses do not.
func (s *Set) followLeases(ctx context.Context) {
	var last leaseFacts
	var lastRead, nodesRead time.Time
	for s.AwaitView(ctx, needsLeases) != nil {
		readCtx, cancel := context.WithTimeout(ctx, readTimeout)
		var reading sync.WaitGroup
		if time.Since(nodesRead) > wire.RenewEvery {
			reading.Go(func() {
				if nodes, err := AskAny(readCtx, s, (*wire.Conn).ControlPlane); err == nil {
					last.nodes, last.nodesFault, nodesRead = nodes, nil, time.Now()
				} else if nodesRead.IsZero() {
					last.nodesFault = err
				}
			})
		}
		leases, err := AskAny(readCtx, s, (*wire.Conn).IdentityLeases)
		reading.Wait()
		if err == nil && len(heldOnlyIn(last.all, leases)) > 0 {
			s.checkLeases(readCtx)
		}
		cancel()
		if ctx.Err() != nil {
			return
		}
		pause, code := pauseAfter(err), wire.StatusOf(err).Code
		if err == nil || code == http.StatusForbidden || code == http.StatusNotFound {
			last.all, last.known, last.refused = leases, true, code == http.StatusForbidden
			last.fault, last.outdated, lastRead = nil, false, time.Now()
			if code != 0 {
				pause = retryRights
			}
		} else {
			last.fault, last.outdated = err, last.known && time.Since(lastRead) > wire.RenewEvery
		}
		s.change(func() { s.applyLeases(last) })
		async.Pause(ctx, pause)
	}
}

// heldOnlyIn returns the Leases whose holder has none among the others.
func heldOnlyIn(leases, others []wire.IdentityLease) []wire.IdentityLease {
	return slices.DeleteFunc(slices.Clone(leases), func(l wire.IdentityLease) bool {
		return slices.ContainsFunc(others, func(other wire.IdentityLease) bool { return other.Holder == l.Holder })
	})
}

// checkLeases finds the process that has deleted its Lease, before it could be taken for the holder of another.
func (s *Set) checkLeases(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	var asking sync.WaitGroup
	defer asking.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.links {
		asking.Go(func() { l.CheckLease(ctx) })
	}
}

// followPast reads earlier versions of the EndpointSlice, for the addresses of Leases that no member holds.
func (s *Set) followPast(ctx context.Context) {
	for {
		view := s.AwaitView(ctx, func(v *View) bool { return v.wantedPast != 0 })
		if view == nil {
			return
		}
		readCtx, cancel := context.WithTimeout(ctx, readTimeout)
		list, err := AskAny(readCtx, s, func(c *wire.Conn, ctx context.Context) (wire.List, error) {
			return c.ReplicasAt(ctx, view.wantedPast)
		})
		cancel()
		if err != nil {
			async.Pause(ctx, pauseAfter(err))
			continue
		}
		if list.Version > view.wantedPast {
			list = wire.List{} // Not every store keeps its past.
		}
		s.change(func() { s.slice.past[view.wantedPast] = list })
	}
}

// The functions below run under the set's mutex.

func (s *Set) applyLeases(leases leaseFacts) {
	if s.leases.known && len(heldOnlyIn(leases.all, s.leases.all)) > 0 {
		s.searchAgain()
		for _, a := range s.addresses {
			a.search.newLease = true
		}
	}
	s.leases = leases
	if len(s.facts().leftOver()) == 0 {
		clear(s.slice.past)
	}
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

// reconcileHints tries the addresses at which the replicas of left-over Leases may be.
func (s *Set) reconcileHints() {
	if !s.slice.tried() {
		return // The hints so far are ways to read it.
	}
	for _, a := range s.addresses {
		if a.isCandidate() && a.direct.connected() {
			a.distinct = !slices.ContainsFunc(s.facts().members(), func(r Replica) bool { return !r.Process.Differs(a.last) })
		} else if a.origin == hinted && a.gone() {
			a.distinct = false
		}
	}
	names := s.facts().leads()
	s.remove(func(a *address) bool { return a.isCandidate() && !slices.Contains(names, a.URL.Host) })
	s.hint(names...)
}
