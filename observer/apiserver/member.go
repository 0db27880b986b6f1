package apiserver

import (
	"context"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/watches"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// member is the tier.Member for one replica's cache of one resource. It serves one question.
type member struct {
	tier     *Tier
	identity tier.Identity
	host     *replicas.Host
	resource tier.Resource
	label    string
	// route is set if it stands for all the replicas behind an address. early is its first round, if that has begun.
	route *route
	early *entry
	// watched is nil with Config.Direct, and beside a sample.
	watched  *watches.ReplicaWatch
	round    *round
	stopping bool
	served   bool
	// optional says that the question does without this resource if we may not read it.
	optional bool
	// covers is, in a sweep, the highest position among the caches of its store. Its audits ask for that.
	covers versioner.Version
}

func (m *member) Describe() tier.Identity { return m.identity }

// Recall answers from the standing watch.
func (m *member) Recall(c tier.Claim) (e tier.Evidence, ok bool) {
	if m.watched == nil || c.Latest || m.served {
		return e, false
	}
	s := m.watched.Feed.Session()
	if s == nil {
		return e, false
	}
	if c.Expect == tier.ExpectReached {
		e, ok = byPosition(), s.Position() >= c.Version
	} else if r, coverage := s.Lookup(c.Version); coverage == feed.Covered {
		e, ok = judge(r, m.scope(c), c), s.Source.Trusts(c.Version) || justRead(c)
	}
	if !ok {
		return e, false
	}
	e = s.Bind(s.Check(s.Source.Bind(e)))
	return e, e.State == tier.StateObserved
}

// shownByWatch is the digest of what the standing watch showed at the claim's version, or zero. It can
// contradict another replica before this one has concluded anything about the resource.
func (m *member) shownByWatch(c tier.Claim) uint64 {
	if m.watched == nil || needsEvery(c) {
		return 0
	}
	if s := m.watched.Feed.Session(); s != nil {
		if r, coverage := s.Lookup(c.Version); coverage == feed.Covered {
			return judge(r, m.scope(c), c).Shown.Revision
		}
	}
	return 0
}

// scope is what a claim covers. A watch covers at least that.
func (m *member) scope(c tier.Claim) wire.Scope {
	return wire.Scope{Resource: m.resource}.Within(c.Namespace)
}

func (m *member) Observe(ctx context.Context, c tier.Claim, report func(tier.Evidence)) {
	if m.watched == nil {
		m.enterEarly(ctx, c)
		m.observePolled(ctx, c, report)
		return
	}
	w := m.watched.Watch
	w.Waiting.Add(1)
	defer w.Waiting.Add(-1)
	m.watched.Feed.Observe(ctx, func(e tier.Evidence) {
		if e.State != tier.StateDenied || !m.tier.pool.Avoid(ctx, w, c.Namespace, m.optional) {
			report(e)
		}
	}, func(ctx context.Context, s *watches.Session, report func(tier.Evidence)) {
		a := m.newAttempt(s.Source.Cache, s, c, report)
		a.watch = s
		a.run(ctx)
	})
}
