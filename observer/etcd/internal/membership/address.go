package membership

import (
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
)

// reachability is how likely a link is to reach a certain member, the best first.
type reachability int

const (
	reaches  reachability = iota
	dialling              // it has not been heard yet
	failing               // it does not answer, which may pass
	refused               // it refuses us, or somebody else answers
)

func (l *link) reachabilityOf(who wire.Identity) reachability {
	switch {
	case l.live && l.last == who:
		return reaches
	case l.live || l.feed.Down().State == tier.StateDenied:
		return refused
	case l.tried:
		return failing
	}
	return dialling
}

// reach returns a listed member with the first link that reaches it. The links before that one
// are dialled too, so that it returns to them; all are while none does, since one may hang.
func (cl *Cluster) reach(listed *pb.Member) *Member {
	m := &Member{expected: wire.Identity{Cluster: cl.id, Member: listed.ID}}
	best := refused
	for _, e := range cl.addresses(listed, m.expected) {
		l := cl.linkTo(e)
		m.dialled = append(m.dialled, l)
		if p := l.reachabilityOf(m.expected); m.link == nil || p < best {
			m.link, best = l, p
		}
		if best == reaches {
			break
		}
	}
	m.Identity, m.searching = cl.identityOf(listed, m.link), best == dialling && len(m.dialled) > 1
	m.borrowed = m.link != nil && cl.listedAt(m.link) != listed
	return m
}

// addresses returns where a member may be reached, in order of preference: the given
// endpoints, then its own URLs, and last those that others advertise too, as of a Service.
func (cl *Cluster) addresses(m *pb.Member, who wire.Identity) []wire.Endpoint {
	var all []wire.Endpoint
	replaced := false
	for _, l := range cl.links {
		if advertised := cl.advertises(m, l.endpoint); l.given && (advertised || l.last == who) {
			all = append(all, l.endpoint)
			replaced = replaced || !advertised && l.endpoint.OneOf() == ""
		}
	}
	// An address that was given in place of the member's URLs is the only way that it is meant to be reached.
	if !replaced {
		for _, e := range wire.Preferred(wire.Advertised(m.ClientURLs, cl.secure), cl.secure) {
			if !slices.ContainsFunc(all, e.Same) {
				all = append(all, e)
			}
		}
	}
	var own, shared []wire.Endpoint
	for _, e := range all {
		sharesIt := func(other *pb.Member) bool { return other != m && cl.advertises(other, e) }
		if slices.ContainsFunc(cl.membership, sharesIt) {
			shared = append(shared, e)
		} else {
			own = append(own, e)
		}
	}
	return append(own, shared...)
}

func (cl *Cluster) advertises(m *pb.Member, e wire.Endpoint) bool {
	return slices.ContainsFunc(wire.Advertised(m.ClientURLs, cl.secure), e.Same)
}
