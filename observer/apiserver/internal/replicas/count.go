package replicas

import (
	"fmt"
	"math"
	"slices"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

const (
	// missChance is the accepted chance that a search misses a replica which gets an equal share of the connections.
	missChance = 1e-5
	// sampleDials is how often a lone address is dialled although the Leases show no other replica.
	// Replicas with one hostname share a Lease.
	sampleDials = 8
)

// Count is who counts: the total is Replicas and Absent.
type Count struct {
	Replicas []Replica
	// Absent stand for the replicas that cannot be asked, and say why.
	Absent []Absent
	// Unknown, if set, says why there may be more replicas than these.
	Unknown *cause.Cause
	// Counted is set if a balancer has led to just as many replicas as there are Leases.
	Counted  bool
	Warnings []*cause.Cause
}

// Absent is a replica that is alive and not reached, or stands for those that are not known yet.
type Absent struct {
	tier.Identity
	Why tier.Evidence
}

// count decides who counts. The members are filled up to the number that must be alive by their Leases.
func (f facts) count() Count {
	c := Count{Replicas: f.members()}
	c.Warnings = f.warnings(len(c.Replicas))
	c.Counted = len(f.backends) > 0 && f.alive() > 0 &&
		f.leases.exist() && !f.leases.stale() && f.accountedFor() == len(f.leases.all)
	addAbsent := func(name string, why tier.Evidence) {
		via := f.addresses[max(slices.IndexFunc(f.addresses, isBalancer), 0)]
		id := tier.Identity{Name: name, Endpoint: via.url.String(), Instance: fmt.Sprint(name, len(c.Absent)), Voting: true}
		c.Absent = append(c.Absent, Absent{id, why})
	}
	switch {
	case len(c.Replicas) == 0:
		c.Unknown = cause.ReplicasUnknown
		c.Absent = []Absent{{tier.Identity{Name: f.seed.Host, Endpoint: f.seed.String(), Voting: true}, f.slice.lastRead}}
	case f.mayFindMore():
		why := tier.Evidence{State: tier.StatePending, Cause: cause.Uncounted}
		if !f.leases.known && f.leases.fault != nil {
			why = wire.Behind(cause.LeasesUnread(wire.Explain(f.leases.fault))).Evidence()
		}
		c.Unknown = cause.BeingCounted
		addAbsent("(others)", why)
	default:
		var reached processes
		for _, r := range c.Replicas {
			reached.add(r.Process)
		}
		for range f.alive() - len(reached) {
			addAbsent("(unreached)", tier.Evidence{State: tier.StateUnreachable, Cause: cause.AliveUnreached(f.alive())})
		}
	}
	return c
}

// members returns the replicas that have a vote. One with an address of its own is reached there.
func (f facts) members() (members []Replica) {
	throughSeed := f.throughSeed()
	for _, a := range f.addresses {
		votes := [...]bool{named: true, listed: !throughSeed, hinted: a.distinct, fallback: throughSeed}
		if votes[a.origin] && !a.balancer {
			members = append(members, a.replica)
		}
	}
	for _, b := range f.backends {
		if !slices.ContainsFunc(members, func(r Replica) bool { return r.Process == b.Process }) {
			members = append(members, b.Replica)
		}
	}
	return members
}

// throughSeed reports whether the kubeconfig's server stands in for the listed addresses:
// it has shown several replicas, or the only one that there is.
func (f facts) throughSeed() bool {
	onlyOne := len(f.slice.Addresses) == 1 && f.leases.live() == 1
	return slices.ContainsFunc(f.addresses, func(a addressFacts) bool {
		return isFallback(a) && (a.balancer || onlyOne && a.showsStart() && !a.perRequest)
	})
}

// alive returns how many replicas must be in the total by their Leases, or zero if the addresses decide that.
func (f facts) alive() int {
	onlyEntryMayBalance := slices.ContainsFunc(f.addresses, func(a addressFacts) bool {
		return a.origin == listed && f.lone(a) && f.mayBalance(a) && a.showsStart()
	})
	switch {
	case f.throughSeed() && !f.leases.exist():
		return len(f.slice.Addresses)
	case f.throughSeed() || slices.ContainsFunc(f.addresses, isBalancer):
		return f.leases.live()
	case onlyEntryMayBalance && f.slice.Changed.IsZero():
		return f.leases.live()
	case onlyEntryMayBalance:
		// A replica that has just stopped has a live Lease too. But it left the list, and stopped renewing soon after.
		return f.leases.renewedAfter(f.slice.Changed.Add(wire.RenewEvery))
	}
	return 0
}

// accountedFor counts the replicas that are reached, or that are members by an address of their own.
func (f facts) accountedFor() int {
	var seen processes
	tryingSeed := slices.ContainsFunc(f.addresses, isFallback)
	for _, a := range f.addresses {
		accounts := [...]bool{named: true, listed: a.distinct || !tryingSeed, hinted: a.distinct, fallback: true}
		if accounts[a.origin] && !a.balancer {
			seen.add(a.last)
		}
	}
	for _, b := range f.backends {
		if b.connected {
			seen.add(b.Process)
		}
	}
	return len(seen)
}

// mayFindMore reports whether a read or a dial that may show another replica has yet to end.
func (f facts) mayFindMore() bool {
	if f.seed != nil && !f.leases.known && f.leases.fault == nil {
		return true
	}
	return slices.ContainsFunc(f.addresses, func(a addressFacts) bool {
		untriedSeed := isFallback(a) && !f.throughSeed() && !a.replica.Tried
		return untriedSeed || a.awaited || f.searching(a)
	})
}

// dialsNeeded is how many dials of an address must show nothing more for its search to end.
func (f facts) dialsNeeded(a addressFacts) int {
	if !f.searchable(a) || !a.tellsApart() {
		return 0
	}
	found, leases := f.accountedFor(), len(f.leases.all)
	// Even a lapsed Lease may be of a replica that is cut off from etcd, and serves.
	missing := found < max(leases, f.minimum)
	sharedLease := f.leases.known && found > leases
	linkWanted := slices.ContainsFunc(f.backends, func(b backendFacts) bool { return b.needsLink })
	uncountable := f.leases.known && !f.leases.exist()
	switch {
	case missing,
		a.balancer && (sharedLease || linkWanted || uncountable || a.search.newLease),
		uncountable && f.lone(a) && a.showsStart():
		shares := max(len(f.backends), 1) + 1
		if a.search.hadFailure {
			shares++ // A dead replica takes its share too.
		}
		return int(math.Ceil(math.Log(missChance) / math.Log(1-1/float64(shares))))
	case f.lone(a) && !a.balancer:
		return sampleDials
	}
	return 0
}

func isBalancer(a addressFacts) bool { return a.balancer }

func isFallback(a addressFacts) bool { return a.origin == fallback }

// processes holds each once. An address that has never answered is taken for a replica of its own.
type processes []wire.Process

func (seen *processes) add(p wire.Process) {
	if p.Advertised == "" || !slices.Contains(*seen, p) {
		*seen = append(*seen, p)
	}
}
