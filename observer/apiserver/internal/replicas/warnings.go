package replicas

import (
	"slices"

	"github.com/rvobserver/rvobserver/internal/core/cause"
)

type warnings []*cause.Cause

func (w *warnings) addIf(applies bool, why *cause.Cause) {
	if applies && !slices.ContainsFunc(*w, why.Equal) {
		*w = append(*w, why)
	}
}

// warnings say where a count of that many members may be wrong.
func (f facts) warnings(members int) []*cause.Cause {
	discovered := f.seed != nil && members > 0
	var w warnings
	w.addIf(discovered && !f.slice.current(), cause.ListNotRead)
	w.addIf(members > 1 && f.clusterUnknown, cause.ClusterUnknown)
	if hidden := f.hiddenByBalancers(); len(hidden) > 0 {
		return append(w, hidden...)
	}
	// The EndpointSlice has dropped a replica or it has stopped, and nothing here can tell which.
	found, leases := max(members, f.accountedFor()), len(f.leases.all)
	leftOver := leases > found && f.alive() <= found && !slices.ContainsFunc(f.addresses, f.searching)
	w.addIf(discovered && leftOver && f.minimum == 0, cause.LeasesLeftOver(leases, found))
	return w
}

// hiddenByBalancers says why an address may lead to replicas that are in no total.
func (f facts) hiddenByBalancers() (w warnings) {
	found, live := f.accountedFor(), f.leases.live()
	missing := found < len(f.leases.all)
	for _, a := range f.addresses {
		w.addIf(isFallback(a) && a.perRequest, cause.SeedBalancesRequests)
		if !f.mayBalance(a) || f.looksDirect(a) || !f.leases.known {
			continue
		}
		w.addIf(f.leases.stale(), cause.LeasesNotRead)
		w.addIf(missing && live <= found && (a.balancer || a.search.hadFailure), cause.LapsedNotFound)
		w.addIf(f.leases.refused, cause.MayNotCount)
		w.addIf(!f.leases.refused && !f.leases.exist(), cause.NoLeases)
		w.addIf(!a.showsStart() && (missing || !f.leases.exist()), cause.MayNotTellApart)
		takenForDirect := !isFallback(a) && a.search.settled && a.tellsApart() && !a.advertisesItself() && f.alive() == 0
		w.addIf(takenForDirect && live > found, cause.OnlySome(found, live))
	}
	return w
}
