package etcd

import (
	"reflect"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rvobserver/rvobserver/observer"
)

// roster is a store's members between two changes.
type roster struct {
	observer.Roster
	members []*member
	cluster uint64
	over    chan struct{}
	// disputed is set while a current member lists fewer than the others, as one that was split off does.
	disputed bool
}

// rebuild publishes the roster, and ends the last one if it differs. The caller holds s.mu.
func (s *store) rebuild() *roster {
	s.chooseCluster()
	confirmed, disputed := s.mergeLists()
	next := &roster{cluster: s.cluster, disputed: disputed}
	next.Discovered = !s.cfg.Fixed

	heard := len(s.membership) > 0 || s.cfg.Fixed && slices.ContainsFunc(s.links, func(l *link) bool { return l.unlisted != nil })
	if heard && s.grace == nil {
		s.grace = time.AfterFunc(startGrace, func() { s.update(func() { s.graceOver = true }) })
	}
	// A given endpoint that is not heard yet may be a better address of a member, or of another cluster.
	placed := s.graceOver || !slices.ContainsFunc(s.links, func(l *link) bool { return l.given && !l.tried && s.listedAt(l) == nil })
	switch {
	case !heard || !placed && !s.settled:
		next.members = s.seeds()
	case s.cfg.Fixed:
		next.members = s.fixed()
	default:
		next.members, next.Note = s.discovered()
	}
	s.settled = heard && (s.settled || placed && (confirmed || s.graceOver))
	if !s.settled {
		next.Unknown = "the members are not known, since no endpoint has listed them"
		if slices.ContainsFunc(s.links, func(l *link) bool { return l.unlisted != nil }) {
			next.Unknown += " (permission denied: grant the user that, or use --discover=false)"
		}
	}
	for _, m := range next.members {
		m.seed = !s.settled
		next.Members = append(next.Members, m)
	}
	next.Voters = max(1, len(slices.DeleteFunc(slices.Clone(s.membership), (*pb.Member).GetIsLearner)))

	last := s.now.Load()
	if last != nil && last.sameAs(next) {
		next.over = last.over
	} else {
		next.over = make(chan struct{})
	}
	next.Changed = next.over
	s.now.Store(next)
	if last != nil && last.over != next.over {
		close(last.over)
	}
	return next
}

// sameAs ignores the wording of the note, which can change with each failed dial.
func (r *roster) sameAs(other *roster) bool {
	return r.cluster == other.cluster && r.Unknown == other.Unknown && (r.Note == "") == (other.Note == "") && r.Voters == other.Voters &&
		slices.EqualFunc(r.members, other.members, func(a, b *member) bool {
			return a.link == b.link && a.expected == b.expected && a.aliasOf == b.aliasOf && reflect.DeepEqual(a.Identity, b.Identity)
		})
}

// memberAt returns a voter that is known by its address alone.
func (s *store) memberAt(l *link) *member {
	return &member{
		Identity: observer.Identity{Name: l.endpoint.address, Endpoint: l.endpoint.String(), Voting: true},
		link:     l, expected: identity{cluster: s.cluster},
	}
}

func identityOf(m *pb.Member, l *link) observer.Identity {
	id := observer.Identity{Name: nameOf(m), ID: hex(m.ID), Voting: !m.IsLearner, Aliases: slices.Concat(m.ClientURLs, m.PeerURLs)}
	if l != nil {
		id.Endpoint = l.endpoint.String()
	}
	return id
}

func (s *store) seeds() (members []*member) {
	for _, l := range s.links {
		if l.given {
			members = append(members, s.memberAt(l))
		}
	}
	return members
}

// fixed counts the given endpoints. The list only lends them names, and marks the learners.
func (s *store) fixed() []*member {
	members := s.seeds()
	for _, m := range members {
		if listed := s.listedAt(m.link); listed != nil {
			m.Identity = identityOf(listed, m.link)
		} else {
			m.Voting = !m.link.learner
		}
	}
	return members
}

// discovered counts the membership, and accounts for each given endpoint that is not part of it.
func (s *store) discovered() (members []*member, note string) {
	for _, listed := range s.membership {
		l := s.linkOf(listed)
		members = append(members, &member{Identity: identityOf(listed, l), link: l, expected: identity{s.cluster, listed.ID}})
	}
	var unused []string
	for _, extra := range s.seeds() {
		l := extra.link
		if slices.ContainsFunc(members, func(m *member) bool { return m.link == l }) {
			continue
		}
		switch same := slices.IndexFunc(members, func(m *member) bool { return m.expected == l.last }); {
		case same >= 0:
			members[same].Aliases = append(members[same].Aliases, extra.Endpoint)
			extra.Name, extra.ID, extra.Voting, extra.aliasOf = members[same].Name, members[same].ID, false, members[same].Endpoint
		case !l.live:
			if why := l.feed.Down().Message; why != "" {
				unused = append(unused, "the endpoint "+extra.Endpoint+" is not counted: "+why)
			}
			continue
		default:
			// It is of another cluster, or was removed and does not know. Either way clients may read from it.
			extra.ID, extra.Voting = hex(l.last.member), l.last.cluster == s.cluster && !l.learner
		}
		members = append(members, extra)
	}
	return members, strings.Join(unused, "; ")
}
