package membership

import (
	"cmp"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rvobserver/rvobserver/internal/core/quorum"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
)

// listsAgreeWithin is how long a confirmed list counts beside a newer one. The halves of
// a split cluster both confirm theirs, and a member is gone only when neither lists it.
const listsAgreeWithin = 2 * confirmEvery

// chooseCluster takes the cluster of most given endpoints, or of the first in a tie, whenever one answers
// for the first time. After that it keeps to it, since an address may pass to another cluster. It moves
// only when none of it answers, and another holds every given endpoint or most addresses, as after a restore.
func (cl *Cluster) chooseCluster() {
	answering, given, allGiven := map[uint64]int{}, map[uint64]int{}, 0
	var heard []quorum.Side[uint64]
	for _, l := range cl.links {
		if l.given {
			allGiven++
		}
		if l.given && l.last.Cluster != 0 {
			heard = append(heard, quorum.Side[uint64]{Shown: l.last.Cluster, Voting: true})
		}
		if l.live {
			answering[l.last.Cluster]++
			if l.given {
				given[l.last.Cluster]++
			}
		}
	}
	for i := 0; len(heard) > cl.heard; i++ {
		if _, outvoted := quorum.Blame(heard, i); !outvoted {
			cl.heard = len(heard)
			cl.moveTo(heard[i].Shown)
		}
	}
	for _, l := range cl.links {
		id := l.last.Cluster
		if l.live && answering[cl.id] == 0 && (given[id] == allGiven || answering[id] > len(cl.links)/2) {
			cl.moveTo(id)
		}
	}
}

func (cl *Cluster) moveTo(id uint64) {
	if id != cl.id {
		cl.id, cl.membership = id, nil
	}
}

// mergeLists works out the membership, and reports whether a current member has confirmed it.
func (cl *Cluster) mergeLists() (confirmed bool) {
	listing := slices.DeleteFunc(slices.Clone(cl.links), func(l *link) bool {
		return l.last.Cluster != cl.id || l.list == nil
	})
	slices.SortStableFunc(listing, func(a, b *link) int { return b.confirmed.Compare(a.confirmed) })
	var merged []*pb.Member
	confirmed = len(listing) > 0 && listing[0].confirmed != time.Time{}
	for _, l := range listing {
		// A newer list does not speak for a given endpoint that it leaves out: it may be the other half's.
		leftOut := l.given && l.live && !lists(merged, l.last.Member)
		if !confirmed || leftOut || listing[0].confirmed.Sub(l.confirmed) <= listsAgreeWithin {
			merged = withOthers(merged, l.list)
		}
	}
	if !confirmed {
		merged = withOthers(merged, cl.membership) // a list that may be stale removes nobody
	}
	slices.SortFunc(merged, func(a, b *pb.Member) int {
		return cmp.Or(cmp.Compare(nameOf(a), nameOf(b)), cmp.Compare(a.ID, b.ID))
	})
	cl.membership = merged
	return confirmed
}

// withOthers returns list, followed by those of more that it lacks.
func withOthers(list, more []*pb.Member) []*pb.Member {
	list = slices.Clone(list)
	for _, m := range more {
		if !lists(list, m.ID) {
			list = append(list, m)
		}
	}
	return list
}

func lists(list []*pb.Member, id uint64) bool {
	return slices.ContainsFunc(list, func(m *pb.Member) bool { return m.ID == id })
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
		if cl.advertises(m, l.endpoint) {
			return m
		}
	}
	return nil
}
