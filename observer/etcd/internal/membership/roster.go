package membership

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
)

// Roster is a cluster's members between two changes.
type Roster struct {
	// Roster has everything but the members.
	tier.Roster
	Listed    []*Member
	ClusterID uint64

	over chan struct{}
}

// WhileCurrent returns a context that also ends once the roster is out of date.
func (r *Roster) WhileCurrent(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		select {
		case <-r.Changed:
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// rebuild publishes the roster, and ends the last one if it differs. The caller holds cl.mu.
func (cl *Cluster) rebuild() *Roster {
	cl.chooseCluster()
	confirmed := cl.mergeLists()
	next := &Roster{ClusterID: cl.id}
	next.Discovered = !cl.cfg.Fixed

	forbidden := slices.ContainsFunc(cl.links, func(l *link) bool { return l.listForbidden })
	listed := len(cl.membership) > 0 || cl.cfg.Fixed && forbidden
	if listed && cl.grace == nil {
		cl.grace = time.AfterFunc(startGrace, func() { cl.update(func() { cl.graceOver = true }) })
	}
	heard := cl.endpointsHeard()
	switch {
	case !listed || !heard && !cl.settled:
		next.Listed = cl.seeds()
	case cl.cfg.Fixed:
		next.Listed = cl.fixed()
	default:
		next.Listed, next.Narrowed = cl.discovered()
	}
	cl.settled = listed && (cl.settled || heard && (confirmed || cl.graceOver))
	switch {
	case !cl.settled && forbidden:
		next.Unknown = cause.MembersForbidden
	case !cl.settled:
		next.Unknown = cause.MembersUnknown
	}
	for _, m := range next.Listed {
		m.seed, m.listForbidden = !cl.settled, m.link != nil && m.link.listForbidden
		if m.copyOf = m.link.copyOf(); m.copyOf != "" {
			// Its name and id are another's, so it goes by its address.
			m.Identity, m.AliasOf = cl.memberAt(m.link).Identity, ""
		}
	}
	next.Voters = max(1, len(slices.DeleteFunc(slices.Clone(cl.membership), cl.isLearner)))

	last := cl.roster.Load()
	if last != nil && last.sameAs(next) {
		next.over = last.over
	} else {
		next.over = make(chan struct{})
	}
	next.Changed = next.over
	cl.roster.Store(next)
	if last != nil && last.over != next.over {
		close(last.over)
	}
	return next
}

// endpointsHeard reports whether the first roster need wait no longer for given endpoints. One that is
// not heard yet may be a better address of a member, or of another cluster. Past the grace they are
// waited for only if there are more of them than members.
func (cl *Cluster) endpointsHeard() bool {
	resolving := slices.ContainsFunc(cl.given, func(g *givenEndpoint) bool { return g.resolving })
	if resolving && !cl.graceOver || slices.ContainsFunc(cl.links, (*link).isBeingCompared) {
		return false
	}
	unheard := 0
	for _, l := range cl.links {
		if l.given && !l.tried && cl.listedAt(l) == nil {
			unheard++
		}
	}
	return unheard == 0 || cl.graceOver && (unheard <= len(cl.membership) || cl.cfg.Fixed)
}

// sameAs ignores the wording of what is left out, which can change with each failed dial.
func (r *Roster) sameAs(other *Roster) bool {
	sameMember := func(a, b *Member) bool {
		sameLink := a.link == b.link && a.searching == b.searching && a.expected == b.expected
		sameRole := a.AliasOf == b.AliasOf && a.copyOf == b.copyOf
		return sameLink && sameRole && reflect.DeepEqual(a.Identity, b.Identity)
	}
	sameCluster := r.ClusterID == other.ClusterID && r.Unknown == other.Unknown && r.Voters == other.Voters
	return sameCluster && len(r.Narrowed) == len(other.Narrowed) && slices.EqualFunc(r.Listed, other.Listed, sameMember)
}

// memberAt returns a voter that is known by its address alone.
func (cl *Cluster) memberAt(l *link) *Member {
	return &Member{
		Identity: tier.Identity{Name: l.endpoint.Address(), Endpoint: l.endpoint.String(), Voting: true},
		link:     l, expected: wire.Identity{Cluster: cl.id},
	}
}

// isLearner takes a member's own word over the list's.
func (cl *Cluster) isLearner(m *pb.Member) bool {
	who := wire.Identity{Cluster: cl.id, Member: m.ID}
	return m.IsLearner || slices.ContainsFunc(cl.links, func(l *link) bool { return l.hiddenLearner && l.last == who })
}

func (cl *Cluster) identityOf(m *pb.Member, l *link) tier.Identity {
	id := tier.Identity{Name: nameOf(m), ID: wire.Hex(m.ID), Voting: !cl.isLearner(m)}
	id.Aliases = slices.Concat(m.ClientURLs, m.PeerURLs)
	if l != nil {
		id.Endpoint = l.endpoint.String()
	}
	return id
}

func (cl *Cluster) seeds() (members []*Member) {
	for _, l := range cl.links {
		if l.given {
			members = append(members, cl.memberAt(l))
		}
	}
	return members
}

// fixed counts the given endpoints. The list only lends them names, and marks the learners.
func (cl *Cluster) fixed() []*Member {
	members := cl.seeds()
	for i, m := range members {
		l := m.link
		if listed := cl.listedAt(l); listed != nil {
			m.Identity = cl.identityOf(listed, l)
		} else {
			m.Voting = !l.learner && !l.hiddenLearner
		}
		// The user gave a name once, and did not mean a vote for each address of one host.
		sameHost := func(o *Member) bool {
			return o.link.live && o.link.last == l.last && o.link.endpoint.OneOf() == l.endpoint.OneOf()
		}
		if first := slices.IndexFunc(members[:i], sameHost); first >= 0 && l.live && l.endpoint.OneOf() != "" {
			m.Voting, m.AliasOf = false, members[first].Endpoint
		}
	}
	return members
}

// discovered counts the membership, and accounts for each given endpoint that is not part of it.
func (cl *Cluster) discovered() (members []*Member, unused []*cause.Cause) {
	for _, listed := range cl.membership {
		members = append(members, cl.reach(listed))
	}
	for _, extra := range cl.seeds() {
		l := extra.link
		if slices.ContainsFunc(members, func(m *Member) bool { return m.link == l }) {
			continue
		}
		switch same := slices.IndexFunc(members, func(m *Member) bool { return m.expected == l.last }); {
		case l.copyOf() != "":
		case same >= 0:
			m := members[same]
			m.Aliases = append(m.Aliases, extra.Endpoint)
			extra.Name, extra.ID, extra.Voting, extra.AliasOf = m.Name, m.ID, false, m.Endpoint
		case !l.live && l.feed.Down().State == tier.StateDenied:
			// Something answers there that we cannot check, such as a proxy, and clients may read from it.
		case !l.live:
			// It may be the address of a member that was replaced, and nobody reads from what does not answer.
			why := cmp.Or(l.feed.Down().Cause, cause.Silent).Error()
			unused = append(unused, cause.EndpointUnused(extra.Endpoint, why))
			continue
		default:
			// It is of another cluster, or was removed and cannot list the members. Clients may read from it.
			extra.ID, extra.Voting = wire.Hex(l.last.Member), l.last.Cluster == cl.id && !l.learner
		}
		members = append(members, extra)
	}
	return members, unused
}
