package membership

import (
	"context"
	"slices"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
)

// Member is one member of a Roster. It is never changed once that is published.
type Member struct {
	tier.Identity
	// AliasOf is the endpoint of the member that this is a further address of.
	AliasOf string

	// link is nil for a member that has no address yet.
	link *link
	// dialled holds the links that are kept for a listed member. searching is set while several
	// are tried and none has reached it, so that one's refusal is not taken for the member's.
	dialled   []*link
	searching bool
	// borrowed says that the link is another member's, whose URL it advertises too.
	borrowed bool
	// copyOf is the endpoint of another process with the same ids.
	copyOf string
	// expected is who must answer on the link. A zero member means any of the cluster.
	expected wire.Identity
	// seed is set while the membership is unknown, and the link only says how it fares.
	seed, listForbidden bool
}

// Session returns the member's present session, or else why it has none that can count.
func (m *Member) Session() (*Session, tier.Evidence) {
	if e := m.whyNotAsked(); e.State != "" {
		return nil, e
	}
	s := m.link.feed.Session()
	if s == nil {
		return nil, m.link.feed.Down()
	}
	if e := m.checkIdentity(s.Source); e.State != "" {
		return nil, s.Check(e)
	}
	return s, tier.Evidence{}
}

// Observe is feed.Feed's Observe, for the sessions that are with this member.
func (m *Member) Observe(ctx context.Context, report feed.Report, ask func(context.Context, *Session, feed.Report)) {
	if e := m.whyNotAsked(); e.State != "" {
		report(e)
		return
	}
	m.link.feed.Observe(ctx, report, func(ctx context.Context, s *Session, report feed.Report) {
		if e := m.checkIdentity(s.Source); e.State != "" {
			report(e)
			return
		}
		if !m.awaitRole(ctx, s.Source) {
			return
		}
		ask(ctx, s, func(e tier.Evidence) {
			e.ID = s.Source.ID
			report(e)
		})
	})
}

// awaitRole reports false for a voter that turns out to be a learner. The next roster has it as that.
func (m *Member) awaitRole(ctx context.Context, c *Source) bool {
	select {
	case <-c.roleKnown:
		return !m.Voting || !c.hiddenLearner
	case <-ctx.Done():
		return false
	}
}

// AwaitSession returns nil, and why, if the member has none in time or never will.
func (m *Member) AwaitSession(ctx context.Context) (*Session, tier.Evidence) {
	return m.awaitSession(ctx, tier.StateDenied, tier.StateDiverged)
}

// TrySession is AwaitSession, except that it gives up as soon as an attempt to connect has failed.
func (m *Member) TrySession(ctx context.Context) (*Session, tier.Evidence) {
	return m.awaitSession(ctx, tier.StateDenied, tier.StateDiverged, tier.StateUnreachable)
}

func (m *Member) awaitSession(ctx context.Context, giveUpAt ...tier.State) (found *Session, why tier.Evidence) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m.Observe(ctx, func(e tier.Evidence) {
		why = e
		if slices.Contains(giveUpAt, e.State) {
			cancel()
		}
	}, func(_ context.Context, s *Session, _ feed.Report) {
		found = s
		cancel()
	})
	if found == nil && why.State == tier.StatePending {
		<-ctx.Done() // Its addresses are being tried, and the outcome comes as another roster.
	}
	return found, why
}

// Reachable is false for a member that has no address yet.
func (m *Member) Reachable() bool { return m.link != nil }

// whyNotAsked returns the evidence of a member that is never asked, and for any other none.
func (m *Member) whyNotAsked() (e tier.Evidence) {
	switch {
	case m.link == nil:
		e.Mark(tier.StateUnreachable, cause.Unstarted)
	case m.searching:
		e.Mark(tier.StatePending, nil)
	case m.copyOf != "":
		e.Mark(tier.StateDiverged, cause.CopyOf(m.copyOf))
	case m.AliasOf != "":
		e.Mark(tier.StateDuplicate, cause.SameMemberAs(m.AliasOf))
	}
	return e
}

// checkIdentity returns evidence against a connection that may not be with this member, and otherwise none.
func (m *Member) checkIdentity(c *Source) (e tier.Evidence) {
	switch {
	case m.seed && c.Access == wire.AsLearner:
		e.Mark(tier.StateDenied, cause.LearnerGiven)
	case m.seed:
		e.Mark(tier.StateBehind, cause.MembersNotListed)
	case c.Cluster != m.expected.Cluster:
		e.Mark(tier.StateDiverged, cause.OfOtherCluster(c.Cluster, m.expected.Cluster))
	case m.expected.Member != 0 && c.Member != m.expected.Member:
		e.Mark(tier.StateUnreachable, cause.OtherMember(c.Member))
	}
	return e
}

// Status returns the state of the member's feed, from memory.
func (m *Member) Status(store string) tier.FeedStatus {
	st := tier.FeedStatus{FeedID: tier.FeedID{Tier: tier.Etcd, Store: store}, Tried: !m.searching}
	e := m.whyNotAsked()
	if e.State == "" {
		st = m.link.feed.Status()
		if s := m.link.feed.Session(); s != nil && st.Up {
			e = m.checkIdentity(s.Source)
			if s.Source.Leaderless.Raised() {
				st.Cause = cause.Leaderless
			} else if e.State == "" {
				// Without a leader, it would not hear of their end. A refusal to show them fails latest.
				st.Alarms = s.Source.LastAlarms()
			}
			// A voter that has just answered is about to list the members.
			st.Tried = !m.seed || s.Source.Access == wire.AsLearner || m.listForbidden
		}
	}
	if m.copyOf != "" {
		st.Endpoint = m.Endpoint
	}
	if e.State != "" {
		st.Up, st.State, st.Cause, st.Position, st.Shown = false, e.State, e.Cause, 0, 0
	}
	if m.borrowed {
		st.Endpoint = "" // That names the other member's feed.
	}
	st.Member = m.Identity
	return st
}
