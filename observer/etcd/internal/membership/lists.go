package membership

import (
	"cmp"
	"math"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
)

// listsAgreeWithin is how long a confirmed list counts beside a newer one. The halves of
// a split cluster both confirm theirs, and a member is gone only when neither lists it.
const listsAgreeWithin = 2 * confirmEvery

// chooseCluster keeps to the first cluster that answered. It moves to another only when none of
// the first answers, and the other holds every given endpoint or most addresses, as after a restore.
func (cl *Cluster) chooseCluster() {
	answering, given, allGiven := map[uint64]int{}, map[uint64]int{}, 0
	for _, l := range cl.links {
		if l.given {
			allGiven++
		}
		if l.live {
			answering[l.last.Cluster]++
			if l.given {
				given[l.last.Cluster]++
			}
		}
	}
	for _, l := range cl.links {
		id := l.last.Cluster
		if l.live && answering[cl.id] == 0 && (cl.id == 0 || given[id] == allGiven || answering[id] > len(cl.links)/2) {
			cl.id, cl.membership = id, nil
		}
	}
}

// mergeLists works out the membership, and reports whether a current member has confirmed it
// and whether one lists only a part of it.
func (cl *Cluster) mergeLists() (confirmed, disputed bool) {
	listing := slices.DeleteFunc(slices.Clone(cl.links), func(l *link) bool { return l.last.Cluster != cl.id || l.list == nil })
	slices.SortStableFunc(listing, func(a, b *link) int { return b.confirmed.Compare(a.confirmed) })
	var merged []*pb.Member
	fewest := math.MaxInt
	confirmed = len(listing) > 0 && listing[0].confirmed != time.Time{}
	for _, l := range listing {
		if !confirmed || listing[0].confirmed.Sub(l.confirmed) <= listsAgreeWithin {
			merged, fewest = withOthers(merged, l.list), min(fewest, len(l.list))
		}
	}
	if !confirmed {
		merged = withOthers(merged, cl.membership) // a list that may be stale removes nobody
	}
	slices.SortFunc(merged, func(a, b *pb.Member) int { return cmp.Or(cmp.Compare(nameOf(a), nameOf(b)), cmp.Compare(a.ID, b.ID)) })
	cl.membership = merged
	return confirmed, confirmed && fewest < len(merged)
}

// withOthers returns list, followed by those of more that it lacks.
func withOthers(list, more []*pb.Member) []*pb.Member {
	list = slices.Clone(list)
	for _, m := range more {
		if !slices.ContainsFunc(list, func(have *pb.Member) bool { return have.ID == m.ID }) {
			list = append(list, m)
		}
	}
	return list
}

// nameOf falls back on the id, since a member has no name until it starts.
func nameOf(m *pb.Member) string { return cmp.Or(m.Name, wire.Hex(m.ID)) }

// listedAt returns the member that answered on a link or, if none has, the one that advertises it.
func (cl *Cluster) listedAt(l *link) *pb.Member {
	for _, m := range cl.membership {
		if l.last == (wire.Identity{Cluster: cl.id, Member: m.ID}) {
			return m
		}
	}
	for _, m := range cl.membership {
		if slices.Contains(wire.Advertised(m.ClientURLs, cl.secure), l.endpoint) {
			return m
		}
	}
	return nil
}

// linkOf picks where to reach a member: the first given endpoint that it answers on, else its own address.
func (cl *Cluster) linkOf(m *pb.Member) *link {
	var found *link
	for _, l := range cl.links {
		if l.given && l.last == (wire.Identity{Cluster: cl.id, Member: m.ID}) && (found == nil || l.live && !found.live) {
			found = l
		}
	}
	endpoints := wire.Advertised(m.ClientURLs, cl.secure)
	if found != nil || len(endpoints) == 0 {
		return found
	}
	for _, l := range cl.links {
		if l.given && slices.Contains(endpoints, l.endpoint) {
			return l
		}
	}
	return cl.linkTo(endpoints[0])
}
