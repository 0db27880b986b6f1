package replicas

import (
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// liveFor is how long after its renewal a Lease shows that its replica is alive. It allows for a cache that
	// is one period behind, and ends within the command's default timeout, which a stopped replica's Lease would use up.
	liveFor = 5 * wire.RenewEvery / 2
	// clockSlack allows for times in whole seconds, and by two hosts' clocks.
	clockSlack = 2 * time.Second
)

// facts are all that was read about the replicas, as of one moment. Their methods use no clock, lock or connection.
type facts struct {
	// seed is the kubeconfig's server, or nil if the replicas were named. minimum is Config.Minimum.
	seed    *url.URL
	minimum int

	slice     sliceFacts
	leases    leaseFacts
	addresses []addressFacts
	backends  []backendFacts
}

// sliceFacts are the EndpointSlice as it was last read.
type sliceFacts struct {
	wire.List
	// lastRead is how the last try went; StateObserved is success.
	lastRead tier.Evidence
	// past holds it as it was just before some of its changes, as ReplicasAt gives it.
	past map[versioner.Version]wire.List
}

func (s sliceFacts) tried() bool { return s.lastRead.State != "" }

// useless reports whether it is missing, empty or forbidden.
func (s sliceFacts) useless() bool {
	reason := cause.Reason(s.lastRead.Cause.ReasonOr(""))
	return reason == cause.NotListed || reason == cause.Forbidden
}

// leaseFacts are the identity Leases, and the control plane's Nodes. After a failed read they stay as they were.
type leaseFacts struct {
	all   []wire.IdentityLease
	nodes []wire.Node
	// nodesFault is why the Nodes have never been read.
	nodesFault error
	// known is set once they have been read or refused. fault is why the last try did neither.
	known, refused bool
	fault          error
	// outdated says that the reads have been failing for a whole period of renewal.
	outdated bool
}

// exist reports whether there are Leases to count the replicas by.
func (l leaseFacts) exist() bool { return len(l.all) > 0 }

func (l leaseFacts) live() int { return countFunc(l.all, isLive) }

func isLive(l wire.IdentityLease) bool { return l.Age <= liveFor }

// origin is how we know of an address.
type origin int

const (
	named  origin = iota
	listed        // It is, or was, in the EndpointSlice.
	// hinted is where the replica of a Lease may be.
	// It counts only once it leads to a replica that no other address does.
	hinted
	// fallback is the kubeconfig's server, while the listed addresses do not account for every Lease.
	fallback
)

// addressFacts are what one address has shown.
type addressFacts struct {
	url    *url.URL
	origin origin
	// last is the process that last answered there, and is empty until one has.
	last wire.Process
	// balancer is set once it has shown two processes at a time. It then has no replica of its own.
	balancer  bool
	replica   Replica
	connected bool
	// perRequest says that two processes have answered on one connection.
	perRequest bool
	// distinct says that a hinted address has shown a replica of its own, and awaited that it may be about to.
	distinct, awaited bool
	// accepted says that the last dial found a server of this cluster there, whether or not that has answered.
	accepted bool
	// peer is the IP address and port that it last led to.
	peer   string
	search searchFacts
}

// searchFacts are how the search for more replicas behind an address has gone.
type searchFacts struct {
	// settled is set once a search has ended. Until then, no question gets a yes.
	settled bool
	// hadFailure says that a dial of the last search failed.
	hadFailure bool
	// newLease is set from when one appears until the search ends.
	// Its replica may be hidden by one that is on its way out.
	newLease bool
}

// backendFacts are what is known of one process behind the balancers.
type backendFacts struct {
	Replica
	connected, needsLink bool
}

func (a addressFacts) answered() bool { return a.last.Advertised != "" }

func (a addressFacts) showsStart() bool { return a.last.Started != 0 }

func (a addressFacts) advertisesItself() bool {
	return isIP(a.last.Advertised) && (a.last.Advertised == a.url.Host || a.last.Advertised == a.peer)
}

// opaque reports whether no answer there can be tied to one replica: it balances requests, or is a front proxy.
func (a addressFacts) opaque() bool { return a.perRequest || isOpaque(a.replica.Fault) }

// tellsApart reports whether another replica behind the address would look different.
func (a addressFacts) tellsApart() bool {
	return a.balancer || a.showsStart() || isIP(a.last.Advertised) && !a.advertisesItself()
}

// lone reports whether no other address shares the job of leading to the replicas.
func (f facts) lone(a addressFacts) bool {
	sameOrigin := func(other addressFacts) bool { return other.origin == a.origin }
	return a.origin != hinted && countFunc(f.addresses, sameOrigin) == 1
}

// looksDirect reports whether the address is one of several,
// and its replica advertises an IP address that no other does.
func (f facts) looksDirect(a addressFacts) bool {
	alike := func(other addressFacts) bool {
		return other.origin == a.origin && other.last.Advertised == a.last.Advertised
	}
	uniqueIP := isIP(a.last.Advertised) && countFunc(f.addresses, alike) == 1
	return a.origin == hinted || uniqueIP && !a.balancer && !f.lone(a)
}

// mayBalance reports whether more replicas may be behind an address than it has shown.
func (f facts) mayBalance(a addressFacts) bool {
	return a.answered() && !a.perRequest && a.origin != hinted && (!f.looksDirect(a) || !a.advertisesItself())
}

// needsLeases reports whether the Leases may show a replica that the addresses, or a sample through them, do not.
func (f facts) needsLeases() bool {
	hides := func(a addressFacts) bool { return f.mayBalance(a) || a.opaque() }
	return f.seed != nil || slices.ContainsFunc(f.addresses, hides)
}

// isOwn reports whether there is evidence that an address is one replica's own. One that has never
// answered is taken for that, since it is in the total all the same.
func (f facts) isOwn(a addressFacts) bool {
	// Replicas that all advertise a balancer's address are its only entry.
	shared := f.leases.live() > 1 && slices.Equal(f.slice.Addresses, []string{a.last.Advertised})
	return !a.balancer && !a.opaque() && (!a.answered() || a.advertisesItself() && !shared)
}

// searchable reports whether dialling the address can show more. A replica that is down has its own heartbeat.
func (f facts) searchable(a addressFacts) bool { return f.mayBalance(a) && (a.balancer || a.connected) }

// searching reports whether questions must wait for the search behind an address.
// The search goes on after the end of a connection, as by a GOAWAY, unless the next dial fails.
func (f facts) searching(a addressFacts) bool {
	reconnecting := f.mayBalance(a) && a.answered() && (a.replica.Fault == nil || a.replica.Reconnecting())
	return (f.searchable(a) || reconnecting) && !a.search.settled
}

func isIP(hostPort string) bool {
	_, err := netip.ParseAddrPort(hostPort)
	return err == nil
}

func countFunc[T any](all []T, matches func(T) bool) (n int) {
	for _, one := range all {
		if matches(one) {
			n++
		}
	}
	return n
}

func all[T any](list []T, holds func(T) bool) bool { return countFunc(list, holds) == len(list) }
