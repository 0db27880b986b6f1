package etcd

import (
	"context"
	"fmt"
	"time"

	"github.com/rvobserver/rvobserver/internal/resource"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
)

// retryPause spaces out the tries of a request that failed for a passing reason.
const retryPause = 100 * time.Millisecond

// member is one seat of the roster.
type member struct {
	observer.Identity
	// link is nil for a member that has no address yet.
	link *link
	// expected is who must answer on the link. A zero member means any of the cluster.
	expected identity
	// aliasOf names the member that this is a further address of.
	aliasOf string
	// seed is set while the membership is unknown, and the link only says how it fares.
	seed bool

	// round is set on the copy that serves one question about latest.
	round *round
}

func (m *member) Describe() observer.Identity { return m.Identity }

func (m *member) want(c observer.Claim) want {
	return want{version: c.Version, expect: c.Expect, key: m.link.store.keyOf(c)}
}

func (s *store) keyOf(c observer.Claim) string {
	if c.Name == "" {
		return c.Key
	}
	return resource.StorageKey(s.cfg.StoragePrefix, c.Resolved, c.Namespace, c.Name)
}

// given returns the evidence that holds whatever the member is asked.
func (m *member) given() (observer.Evidence, bool) {
	switch {
	case m.link == nil:
		return observer.Evidence{State: observer.StateUnreachable, Message: "was added, and has not started"}, true
	case m.aliasOf != "":
		return observer.Evidence{State: observer.StateDuplicate, Message: "the same member as " + m.aliasOf}, true
	}
	return observer.Evidence{}, false
}

// impostor returns evidence against a session that is not with this member.
func (m *member) impostor(c *conn) (observer.Evidence, bool) {
	switch {
	case m.seed && c.access == asLearner:
		return observer.Evidence{State: observer.StateDenied, Message: "it is a learner, which cannot list the members: give a voter's endpoint"}, true
	case m.seed:
		return observer.Evidence{State: observer.StateBehind, Message: "has not listed the members yet"}, true
	case c.cluster != m.expected.cluster:
		return observer.Evidence{State: observer.StateDiverged, Message: fmt.Sprintf("it is of cluster %x, and the others of %x", c.cluster, m.expected.cluster)}, true
	case m.expected.member != 0 && c.member != m.expected.member:
		return observer.Evidence{State: observer.StateUnreachable, Message: fmt.Sprintf("its address is answered by member %x: give its own in --endpoints", c.member)}, true
	}
	return observer.Evidence{}, false
}

// Recall is the fast path: the feed has shown the write, and a read has confirmed it.
func (m *member) Recall(c observer.Claim) (observer.Evidence, bool) {
	if e, ok := m.given(); ok {
		return e, true
	}
	s := m.link.feed.Session()
	if s == nil {
		return m.link.feed.Down(), true
	}
	if e, ok := m.impostor(s.Source); ok {
		return s.Stand(e), true
	}
	if c.Latest || s.Position() < c.Version {
		return observer.Evidence{}, false
	}
	e, ok := recall(s, m.want(c))
	e.ID = s.Source.idText
	return s.Stand(e), ok
}

// Wait covers the usual wait: the write is on its way, and the feed will show it.
func (m *member) Wait(c observer.Claim, wake chan<- struct{}) (e observer.Evidence, stop func(), ok bool) {
	if _, given := m.given(); given || c.Latest {
		return e, nil, false
	}
	s := m.link.feed.Session()
	if s == nil {
		return e, nil, false
	}
	if _, wrong := m.impostor(s.Source); wrong {
		return e, nil, false
	}
	if stop = s.Notify(c.Version, wake); stop != nil {
		e, ok = behind(s, ""), true
	} else if s.Context().Err() == nil {
		e, ok = recall(s, m.want(c))
	}
	e.ID = s.Source.idText
	return s.Vouch(e), stop, ok
}

func (m *member) Observe(ctx context.Context, c observer.Claim, report func(observer.Evidence)) {
	if e, ok := m.given(); ok {
		report(e)
		return
	}
	w := m.want(c)
	m.link.feed.Observe(ctx, report, func(ctx context.Context, s *session, report func(observer.Evidence)) {
		if e, ok := m.impostor(s.Source); ok {
			report(e)
			return
		}
		signed := func(e observer.Evidence) {
			e.ID = s.Source.idText
			report(e)
		}
		if m.round != nil {
			m.round.observe(ctx, s, w, m.Voting, signed)
		} else {
			m.observe(ctx, s, w, signed)
		}
	})
}

func (m *member) observe(ctx context.Context, s *session, w want, report func(observer.Evidence)) {
	if s.Position() < w.version {
		report(behind(s, ""))
		if s.AwaitPosition(ctx, w.version) != nil {
			return
		}
	}
	if e, ok := recall(s, w); ok {
		report(e)
		return
	}
	if m.Voting {
		report(observer.Evidence{State: observer.StateBehind, Message: "is past that version, and has yet to show what happened there"})
	} else if w.key == "" {
		// A learner allows no watch, so its position is all that it can show.
		report(observer.Evidence{State: observer.StateObserved, Basis: observer.ByPosition})
		return
	}
	persist(ctx, report, func() error {
		e, err := show(ctx, s, w)
		if err == nil {
			report(e)
		}
		return err
	})
}

// behind is evidence whose message follows whether the member has a leader.
func behind(s *session, otherwise string) observer.Evidence {
	return observer.Evidence{State: observer.StateBehind, Recheck: func(e observer.Evidence) observer.Evidence {
		if e.Message = otherwise; s.Source.leaderless.Load() {
			e.Message = "has no leader"
		}
		return e
	}}
}

// persist tries until it succeeds, is refused or ctx ends, and says why it is waiting.
func persist(ctx context.Context, report func(observer.Evidence), try func() error) bool {
	for {
		err := try()
		if err == nil || ctx.Err() != nil {
			return err == nil
		}
		e := trouble(plain(err))
		if report(e); e.State == observer.StateDenied || !feed.Pause(ctx, retryPause) {
			return false
		}
	}
}
