package etcd

import (
	"context"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/membership"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

// retryPause spaces out the tries of a request that failed for a passing reason.
const retryPause = 100 * time.Millisecond

type session = membership.Session

// member is the tier.Member for one member of the roster.
type member struct {
	*membership.Member
	store *store
	// round is set if it serves one question about latest.
	round *round
}

// claim is an tier.Claim in etcd's terms.
type claim struct {
	version versioner.Version
	expect  tier.Expect
	key     string
}

func (m *member) Describe() tier.Identity { return m.Identity }

func (m *member) translate(c tier.Claim) claim {
	return claim{version: c.Version, expect: c.Expect, key: m.store.keyOf(c)}
}

// Recall is the fast path: the feed has shown the write, and a read has confirmed it.
func (m *member) Recall(c tier.Claim) (tier.Evidence, bool) {
	s, why := m.Session()
	if s == nil {
		return why, true
	}
	if c.Latest || s.Position() < c.Version {
		return tier.Evidence{}, false
	}
	e, ok := fromHistory(s, m.translate(c))
	e.ID = s.Source.ID
	return s.Stand(e), ok
}

func (m *member) Observe(ctx context.Context, c tier.Claim, report func(tier.Evidence)) {
	m.Member.Observe(ctx, report, func(ctx context.Context, s *session, report func(tier.Evidence)) {
		if m.round != nil {
			m.round.observeLatest(ctx, s, m.translate(c), m.Voting, report)
		} else {
			observeVersion(ctx, s, m.translate(c), m.Voting, report)
		}
	})
}

// behind has the cause why, unless the member has no leader at the verdict.
func behind(s *session, why *cause.Cause) tier.Evidence {
	return tier.Evidence{State: tier.StateBehind, Cause: why, Conditions: tier.Conditions{Leaderless: &s.Source.Leaderless}}
}

// inTurn is behind for a member that waits for a read of a key or a replay, which may be in our own queue.
func inTurn(s *session, why *cause.Cause) tier.Evidence {
	return tier.Evidence{State: tier.StateBehind, Cause: why, Conditions: tier.Conditions{Backlog: &s.Source.Backlog}}
}

func byPosition() tier.Evidence {
	return tier.Evidence{State: tier.StateObserved, Basis: tier.ByPosition}
}

// retry tries until it succeeds, is refused or ctx ends, and reports why it is waiting.
func retry(ctx context.Context, report func(tier.Evidence), try func() error) bool {
	for {
		err := try()
		// gRPC can notice our deadline before ctx does, and that is no fault of the member.
		if deadline, ok := ctx.Deadline(); err == nil || ctx.Err() != nil || ok && !time.Now().Before(deadline) {
			return err == nil
		}
		e := wire.EvidenceOf(err)
		report(e)
		if e.State == tier.StateDenied || !async.Pause(ctx, retryPause) {
			return false
		}
	}
}
