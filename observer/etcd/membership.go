package etcd

import (
	"cmp"
	"math"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// listsAgreeWithin is how long a confirmed list counts beside a newer one. The halves of
// a split cluster both confirm theirs, and a member is gone only when neither lists it.
const listsAgreeWithin = 2 * confirmEvery

// chooseCluster keeps to the first cluster that answered. It moves to another only when none of
// the first answers, and the other holds every given endpoint or most addresses, as after a restore.
func (s *store) chooseCluster() {
	answering, given, allGiven := map[uint64]int{}, map[uint64]int{}, 0
	for _, l := range s.links {
		if l.given {
			allGiven++
		}
		if l.live {
			if answering[l.last.cluster]++; l.given {
				given[l.last.cluster]++
			}
		}
	}
	for _, l := range s.links {
		id := l.last.cluster
		if l.live && answering[s.cluster] == 0 && (s.cluster == 0 || given[id] == allGiven || answering[id] > len(s.links)/2) {
			s.cluster, s.membership = id, nil
		}
	}
}

// mergeLists works out the membership, and reports whether a current member has confirmed it
// and whether one lists only a part of it.
func (s *store) mergeLists() (confirmed, disputed bool) {
	listing := slices.DeleteFunc(slices.Clone(s.links), func(l *link) bool { return l.last.cluster != s.cluster || l.list == nil })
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
		merged = withOthers(merged, s.membership) // a list that may be stale removes nobody
	}
	slices.SortFunc(merged, func(a, b *pb.Member) int { return cmp.Or(cmp.Compare(nameOf(a), nameOf(b)), cmp.Compare(a.ID, b.ID)) })
	s.membership = merged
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
func nameOf(m *pb.Member) string { return cmp.Or(m.Name, hex(m.ID)) }

// listedAt returns the member that answered on a link or, if none has, the one that advertises it.
func (s *store) listedAt(l *link) *pb.Member {
	for _, m := range s.membership {
		if l.last == (identity{s.cluster, m.ID}) {
			return m
		}
	}
	for _, m := range s.membership {
		if slices.Contains(advertised(m.ClientURLs, s.secure), l.endpoint) {
			return m
		}
	}
	return nil
}

// linkOf picks where to reach a member: the first given endpoint that it answers on, else its own address.
func (s *store) linkOf(m *pb.Member) *link {
	var found *link
	for _, l := range s.links {
		if l.given && l.last == (identity{s.cluster, m.ID}) && (found == nil || l.live && !found.live) {
			found = l
		}
	}
	endpoints := advertised(m.ClientURLs, s.secure)
	if found != nil || len(endpoints) == 0 {
		return found
	}
	for _, l := range s.links {
		if l.given && slices.Contains(endpoints, l.endpoint) {
			return l
		}
	}
	return s.linkTo(endpoints[0])
}
