package etcd

import (
	"context"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/membership"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/proof"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
)

// member is the tier.Member for one member of the roster.
type member struct {
	*membership.Member
	store *store
	// round is set for a question about latest.
	round *proof.Round
}

func (m *member) Describe() tier.Identity { return m.Identity }

// Recall is the fast path: the watch has shown the write, and a read has confirmed it.
func (m *member) Recall(c tier.Claim) (tier.Evidence, bool) {
	s, why := m.Session()
	if s == nil {
		return why, true
	}
	if c.Latest || s.Position() < c.Version {
		return tier.Evidence{}, false
	}
	e, ok := proof.FromHistory(s, m.store.claimOf(c))
	e.ID = s.Source.ID
	return s.Check(e), ok
}

func (m *member) Observe(ctx context.Context, c tier.Claim, report feed.Report) {
	claim := m.store.claimOf(c)
	m.Member.Observe(ctx, report, func(ctx context.Context, s *membership.Session, report feed.Report) {
		switch {
		case !c.Latest:
			proof.Version(ctx, s, claim, m.Voting, report)
		case m.Voting:
			m.round.Latest(ctx, s, claim, report)
		default:
			m.round.Follow(ctx, s, report)
		}
	})
}
