package replicas

import (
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
	// Stopped stand for the Nodes of the control plane whose replica is gone. Nobody can read from those.
	Stopped []Absent
	// ByNodes says that there are such Nodes. Without any, Gone names the Leases whose replica has stopped.
	ByNodes bool
	Gone    []tier.Identity
	// Unknown, if set, says why there may be more replicas than these, for now.
	Unknown *cause.Cause

	// Uncounted, if set, says why the replicas cannot be counted or told apart. Only a sample of new
	// connections by each of the Routes can answer then. Alive is how many replicas have a live Lease, if that is known.
	Uncounted *cause.Cause
	Routes    []wire.Address
	Alive     int
}

// Absent is a replica that is not reached, or stands for those that are not known yet.
type Absent struct {
	tier.Identity
	Why tier.Evidence
}

// count decides who counts.
func (f facts) count() Count {
	if f.blind() {
		return Count{Uncounted: cause.Grant(cause.LeaseRight), Routes: f.routes()}
	}
	c := Count{Replicas: f.members(), Alive: f.leases.live()}
	if len(c.Replicas) == 0 {
		seed := Absent{tier.Identity{Name: f.seed.Host, Endpoint: f.seed.String(), Voting: true}, f.slice.lastRead}
		if i := slices.IndexFunc(f.addresses, isFallback); i >= 0 && f.addresses[i].replica.Fault == nil {
			seed.Why = tier.Evidence{} // It may yet lead to the replicas itself.
		}
		c.Unknown, c.Absent = cause.ReplicasUnknown, []Absent{seed}
		return c
	}
	f.nameHosts(c.Replicas)
	unreached, gone, decided := f.unreached()
	unread := f.leases.outdated || !f.leases.known && f.leases.fault != nil
	switch uncounted := f.uncounted(); {
	case uncounted == nil && unread && !f.chosen():
		c.Unknown = cause.BeingCounted
		c.Absent = []Absent{others(wire.Behind(cause.LeasesUnread(wire.Explain(f.leases.fault))).Evidence())}
	case f.mayFindMore() || uncounted == nil && !decided:
		c.Unknown = cause.BeingCounted
		c.Absent = []Absent{others(tier.Evidence{State: tier.StatePending, Cause: cause.Uncounted})}
	case uncounted != nil:
		c.Uncounted, c.Routes = uncounted, f.routes()
	default:
		c.Absent, c.Stopped = unreached, f.stopped(c.Replicas, unreached)
		if c.ByNodes = len(f.leases.nodes) > 0 && !f.chosen(); !c.ByNodes {
			c.Gone = gone
		}
	}
	return c
}

// blind reports whether we may read neither the list nor the Leases, so that no dial could make a count.
func (f facts) blind() bool {
	listed := slices.ContainsFunc(f.addresses, func(a addressFacts) bool { return a.origin == listed })
	return f.seed != nil && f.minimum == 0 && f.leases.refused && f.slice.useless() && !listed
}

func others(why tier.Evidence) Absent { return Absent{standIn("(others)", ""), why} }

// standIn names a replica that has no connection. instance tells it from another of that name.
func standIn(name, instance string) tier.Identity {
	return tier.Identity{Name: name, Endpoint: name, Instance: instance, Voting: true}
}

// members returns the replicas that have a vote. One with an address of its own is reached there.
func (f facts) members() (members []Replica) {
	throughSeed := f.throughSeed()
	isNew := func(p wire.Process) bool {
		return !slices.ContainsFunc(members, func(r Replica) bool { return !r.Process.Differs(p) })
	}
	for _, a := range f.addresses {
		votes := [...]bool{named: true, listed: !throughSeed, hinted: a.distinct, fallback: false}
		if votes[a.origin] && !a.balancer {
			a.replica.OwnAddress = f.isOwn(a)
			members = append(members, a.replica)
		}
	}
	for _, a := range f.addresses {
		if isFallback(a) && !a.balancer && (throughSeed || a.connected && isNew(a.last)) {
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

// throughSeed reports whether the kubeconfig's server stands in for the listed addresses, since only it answers.
// A hosted cluster often lists addresses that are private to its provider.
func (f facts) throughSeed() bool {
	return slices.ContainsFunc(f.addresses, func(a addressFacts) bool { return isFallback(a) && (a.answered() || a.opaque()) }) &&
		!slices.ContainsFunc(f.addresses, func(a addressFacts) bool { return a.origin == listed && a.answered() })
}

// holders returns one member for each process that must have a Lease, and is reached or has an address of its own.
func (f facts) holders() (holders []Replica) {
	for _, r := range f.members() {
		// An address that has never answered is taken for a replica of its own.
		seen := r.Process.Advertised != "" && slices.ContainsFunc(holders, func(h Replica) bool { return h.Process == r.Process })
		if !seen && !r.leaseless {
			holders = append(holders, r)
		}
	}
	return holders
}

// reached counts the holders, but for those behind a balancer that have lost their connection.
func (f facts) reached() int {
	return countFunc(f.holders(), func(r Replica) bool {
		return !slices.ContainsFunc(f.backends, func(b backendFacts) bool { return b.Host == r.Host && !b.connected })
	})
}

// chosen reports whether the user has picked the replicas: by their own addresses, or by saying how many there are.
func (f facts) chosen() bool {
	own := func(a addressFacts) bool { return a.origin != named || f.isOwn(a) }
	direct := func(a addressFacts) bool { return !a.balancer && !a.opaque() }
	return f.seed == nil && (all(f.addresses, own) || f.hasMinimum() && all(f.addresses, direct))
}

// hasMinimum reports whether as many replicas are told apart as the user says there are.
func (f facts) hasMinimum() bool { return f.minimum > 0 && len(f.holders()) >= f.minimum }

// uncounted says why the Leases cannot be held against the replicas, if they cannot.
func (f facts) uncounted() *cause.Cause {
	hidden := len(f.holders()) < len(f.leases.all)
	for _, a := range f.addresses {
		switch {
		case isFallback(a) && !f.throughSeed(), a.origin == hinted:
		case a.perRequest:
			return cause.RequestBalancer
		case a.opaque():
			return cause.NoHTTP2
		case hidden && !f.hasMinimum() && f.mayBalance(a) && !f.isOwn(a) && !a.tellsApart():
			return cause.Grant(cause.StartRight)
		}
	}
	switch {
	case f.chosen() || f.hasMinimum() || f.leases.exist() || !f.leases.known:
		return nil
	case f.leases.refused:
		return cause.Grant(cause.LeaseRight)
	}
	return cause.NoLeases
}

// routes are the ways by which the user reads: the kubeconfig's server, or the named addresses that are no replica's own.
func (f facts) routes() (routes []wire.Address) {
	if f.seed != nil {
		return []wire.Address{{URL: f.seed}}
	}
	for _, a := range f.addresses {
		if a.origin == named && !f.isOwn(a) {
			routes = append(routes, wire.Address{URL: a.url})
		}
	}
	return routes
}

// mayFindMore reports whether a read or a dial that may show another replica has yet to end.
func (f facts) mayFindMore() bool {
	switch lone := len(f.addresses) == 1; {
	case f.needsLeases() && !f.leases.known, lone && f.leases.live() > 1 && !f.slice.tried():
		return true
	}
	givingUp := f.throughSeed() && f.uncounted() != nil
	return slices.ContainsFunc(f.addresses, func(a addressFacts) bool {
		untried := !a.balancer && !a.replica.Tried && (isFallback(a) || givingUp && a.origin == listed)
		return untried || a.awaited || f.searching(a)
	})
}

// dialsNeeded is how many dials of an address must show nothing more for its search to end.
func (f facts) dialsNeeded(a addressFacts) int {
	if !f.searchable(a) || !a.tellsApart() {
		return 0
	}
	found, leases := f.reached(), len(f.leases.all)
	// Even a lapsed Lease may be of a replica that is cut off from etcd, and serves.
	missing := found < max(leases, f.minimum)
	sharedLease := f.leases.known && found > leases
	linkWanted := slices.ContainsFunc(f.backends, func(b backendFacts) bool { return b.needsLink })
	switch {
	case missing, a.balancer && (sharedLease || linkWanted || a.search.newLease):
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
