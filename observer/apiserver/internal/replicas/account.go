package replicas

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

// The functions here account for every identity Lease. Like the rest of the count, they read only the facts.

// fate is what has become of a replica that has a Lease, and is no member.
type fate int

const (
	undecided   fate = iota // A read or a dial has yet to end.
	gone                    // Nobody can read from it.
	unreachable             // It is alive.
	untraced                // Nothing shows whether it has stopped, or is cut off from etcd and serves stale data.
)

// unreached returns a stand-in for each Lease that has no member, with those that are gone apart, and whether all are decided.
func (f facts) unreached() (absent []Absent, stopped []tier.Identity, decided bool) {
	leftOver := f.leftOver()
	successors := f.successors(leftOver)
	for i, l := range leftOver {
		who, why := standIn(l.Hostname, ""), cause.LeaseUntraced(l.Hostname)
		who.Aliases = f.ownAddresses(l)
		switch f.fateOf(l, successors[i]) {
		case undecided:
			return nil, nil, false
		case gone:
			who.Voting = false
			stopped = append(stopped, who)
			continue
		case unreachable:
			if why = cause.AliveUnreached; f.slice.useless() {
				why = f.slice.lastRead.Cause.Within("it is alive, and its address is not known: %s")
			}
			if isLive(l) && len(f.ownAddresses(l)) == 0 {
				who = standIn("(unreached)", fmt.Sprint(i)) // Any of the live Leases may be its own.
			}
		}
		absent = append(absent, Absent{who, tier.Evidence{State: tier.StateUnreachable, Cause: why}})
	}
	return absent, stopped, true
}

// leftOver returns the Leases that no member holds. Nothing says which is whose but an address,
// so a member without one takes the most recently renewed.
func (f facts) leftOver() []wire.IdentityLease {
	unmatched, claimants := f.unmatched()
	return unmatched[claimants:]
}

// unmatched returns the Leases that give no member's address, newest first, and how many members may hold one of them.
// It returns none unless some are left over.
func (f facts) unmatched() (leases []wire.IdentityLease, claimants int) {
	holders := f.holders()
	if f.chosen() || len(f.leases.all) <= len(holders) {
		return nil, 0
	}
	leases = slices.SortedFunc(slices.Values(f.leases.all), func(a, b wire.IdentityLease) int { return b.Renewed.Compare(a.Renewed) })
	for _, r := range holders {
		if i := f.leaseOf(r, leases); i >= 0 {
			leases = slices.Delete(leases, i, i+1)
		} else {
			claimants++
		}
	}
	return leases, claimants
}

// leads returns the addresses at which a replica may be that is no member yet. That a member has taken a Lease
// is only a guess, so the address in such a Lease is one of them.
func (f facts) leads() (addresses []string) {
	unmatched, claimants := f.unmatched()
	for _, l := range unmatched[:claimants] {
		addresses = append(addresses, f.ownAddresses(l)...)
	}
	for _, l := range unmatched[claimants:] {
		addresses = append(addresses, f.traceOf(l).addresses...)
	}
	return addresses
}

// leaseOf returns the index of the first Lease that gives the replica's address, or -1.
func (f facts) leaseOf(r Replica, leases []wire.IdentityLease) int {
	return slices.IndexFunc(leases, func(l wire.IdentityLease) bool { return slices.ContainsFunc(f.ownAddresses(l), r.isAt) })
}

func (r Replica) isAt(address string) bool {
	return address == r.Process.Advertised || r.Instance == "" && address == r.URL.Host
}

// nameHosts gives its hostname to each member whose address only one live Lease gives.
func (f facts) nameHosts(members []Replica) {
	live := slices.DeleteFunc(slices.Clone(f.leases.all), func(l wire.IdentityLease) bool { return !isLive(l) })
	for i, r := range members {
		for _, leases := range [][]wire.IdentityLease{f.leases.all, live} {
			if j := f.leaseOf(r, leases); j >= 0 && f.leaseOf(r, leases[j+1:]) < 0 {
				members[i].Hostname = leases[j].Hostname
			}
		}
	}
}

// fateOf goes by the strongest evidence. A replica that answers at an address of the Lease is a member already.
func (f facts) fateOf(l wire.IdentityLease, replaced bool) fate {
	t := f.traceOf(l)
	if t.wanted != 0 || !f.slice.tried() {
		return undecided
	}
	refusing := 0
	for _, address := range t.addresses {
		i := slices.IndexFunc(f.addresses, func(a addressFacts) bool { return !isFallback(a) && a.url.Host == address })
		switch {
		case i < 0 || f.addresses[i].awaited:
			return undecided
		case f.addresses[i].accepted && !f.addresses[i].connected:
			return unreachable
		case errors.Is(f.addresses[i].replica.Fault, syscall.ECONNREFUSED):
			refusing++
		}
	}
	// A firewall refuses too, so a refusal counts only where some replica is reached at its own address.
	direct := slices.ContainsFunc(f.addresses, func(a addressFacts) bool { return !a.balancer && a.advertisesItself() })
	shared := slices.ContainsFunc(f.addresses, func(a addressFacts) bool { return !isFallback(a) && !f.isOwn(a) && a.origin != hinted })
	switch overdue := l.Age > wire.RenewEvery+clockSlack; {
	case direct && t.complete && refusing > 0 && refusing == len(t.addresses):
		return gone
	case direct && !shared && t.complete && len(t.addresses) == 0 && overdue:
		return gone // It left the list while it could still write, or another replica has its address now.
	case isLive(l):
		return unreachable
	case t.complete, f.behindBalancer():
		return gone // Its address is silent, and enough dials of the kubeconfig's server have not found it.
	case replaced, f.nodesMatch() && f.nodeOf(l) == nil, f.minimum > 0:
		return gone
	}
	return untraced
}

// behindBalancer reports whether a balancer is the only way to the replicas.
func (f facts) behindBalancer() bool {
	return slices.ContainsFunc(f.addresses, func(a addressFacts) bool { return a.balancer && (!isFallback(a) || f.throughSeed()) })
}

// successors says of each lapsed Lease whether another has been made since its last renewal, one for one.
// That one must be live or a member's, which lapses while the member is cut off from etcd.
func (f facts) successors(leftOver []wire.IdentityLease) (replaced []bool) {
	newer := slices.DeleteFunc(slices.Clone(f.leases.all), func(l wire.IdentityLease) bool { return !isLive(l) && slices.Contains(leftOver, l) })
	for _, l := range leftOver {
		// Replicas that began together are not each other's successors.
		i := slices.IndexFunc(newer, func(next wire.IdentityLease) bool {
			return !isLive(l) && next.Created.After(l.Renewed) && next.Created.Sub(l.Created) > liveFor
		})
		if replaced = append(replaced, i >= 0); i >= 0 {
			newer = slices.Delete(newer, i, i+1)
		}
	}
	return replaced
}

// trace is where the replica of a Lease may be, other than where a member is.
type trace struct {
	addresses []string
	// complete says that it had no other address.
	complete bool
	// wanted, if not zero, is a version at which the EndpointSlice has yet to be read.
	wanted versioner.Version
}

func (f facts) traceOf(l wire.IdentityLease) trace {
	t := trace{addresses: f.ownAddresses(l), complete: true}
	if len(t.addresses) == 0 {
		t = f.listedSince(l)
	}
	members := f.members()
	t.addresses = slices.DeleteFunc(t.addresses, func(address string) bool {
		return slices.ContainsFunc(members, func(r Replica) bool { return r.isAt(address) || r.URL.Host == address })
	})
	return t
}

// listedSince walks back through the EndpointSlice to a Lease's last renewal. The version at that renewal alone would
// not do, since a replica renews before it is first listed. Clocks may differ, and so may the stores, so both must agree.
func (f facts) listedSince(l wire.IdentityLease) (t trace) {
	for list := f.slice.List; list.Version != 0; {
		t.addresses = append(t.addresses, list.Addresses...)
		if list.Version == 1 || list.Version < l.Version && list.Changed.Before(l.Renewed.Add(clockSlack)) {
			t.complete = true
			break
		}
		before, asked := f.slice.past[list.Version-1]
		if !asked {
			t.wanted = list.Version - 1
		}
		list = before
	}
	t.addresses = slices.Compact(slices.Sorted(slices.Values(t.addresses)))
	return t
}

// wantedPast returns the version at which the EndpointSlice may tell where a Lease's replica is, or zero.
func (f facts) wantedPast() (v versioner.Version) {
	for _, l := range f.leftOver() {
		v = max(v, f.traceOf(l).wanted)
	}
	return v
}

// ownAddresses are those that the Lease gives, or else those of its Node.
func (f facts) ownAddresses(l wire.IdentityLease) []string {
	// One on loopback would be our own machine's.
	if at, err := netip.ParseAddrPort(l.Address); err == nil && at.Addr().IsGlobalUnicast() {
		return []string{l.Address}
	}
	if node := f.nodeOf(l); node != nil && f.nodesMatch() {
		return f.addressesOn(*node)
	}
	return nil
}

func (f facts) nodeOf(l wire.IdentityLease) *wire.Node {
	if i := slices.IndexFunc(f.leases.nodes, func(n wire.Node) bool { return slices.Contains(n.Hostnames, l.Hostname) }); i >= 0 {
		return &f.leases.nodes[i]
	}
	return nil
}

// addressesOn gives a Node's addresses the port of the EndpointSlice, which has one for all replicas.
func (f facts) addressesOn(node wire.Node) (addresses []string) {
	if len(f.slice.Addresses) == 0 {
		return nil
	}
	_, port, _ := net.SplitHostPort(f.slice.Addresses[0])
	for _, ip := range node.IPs {
		addresses = append(addresses, net.JoinHostPort(ip, port))
	}
	return addresses
}

func (f facts) runsOn(r Replica, node wire.Node) bool {
	return slices.ContainsFunc(f.addressesOn(node), r.isAt)
}

// nodesMatch reports whether every member is at the address of a Node that has a Lease. Otherwise
// a replica may listen elsewhere, or have another hostname, and the Nodes say nothing of it.
func (f facts) nodesMatch() bool {
	return len(f.leases.nodes) > 0 && all(f.holders(), func(r Replica) bool {
		return slices.ContainsFunc(f.leases.all, func(l wire.IdentityLease) bool {
			node := f.nodeOf(l)
			return node != nil && f.runsOn(r, *node)
		})
	})
}

// stopped returns a stand-in for each Node of the control plane beyond the replicas that count.
func (f facts) stopped(members []Replica, unreached []Absent) (stopped []Absent) {
	if f.chosen() {
		return nil
	}
	if err := f.leases.nodesFault; err != nil {
		return []Absent{others(wire.Behind(cause.NodesUnread(wire.Explain(err))).Evidence())}
	}
	idle := slices.DeleteFunc(slices.Clone(f.leases.nodes), func(n wire.Node) bool {
		return slices.ContainsFunc(members, func(r Replica) bool { return f.runsOn(r, n) }) ||
			slices.ContainsFunc(unreached, func(a Absent) bool { return slices.Contains(n.Hostnames, a.Name) })
	})
	lacking := len(f.leases.nodes) - len(members) - len(unreached)
	for i := range lacking {
		who := standIn("(stopped)", fmt.Sprint(i))
		if len(idle) == lacking {
			who = standIn(idle[i].Name, "")
			who.Aliases = slices.Concat(idle[i].Hostnames, f.addressesOn(idle[i]))
		}
		stopped = append(stopped, Absent{who, tier.Evidence{State: tier.StateUnreachable, Cause: cause.NodeWithoutReplica}})
	}
	return stopped
}
