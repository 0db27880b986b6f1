// Package proof shows that one etcd member has a version, or is current. A proof is a function
// of one session, whose watch, if it has one, only spares it requests.
package proof

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/membership"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// retryPause spaces out the tries of a request that failed for a passing reason.
const retryPause = 100 * time.Millisecond

type session = membership.Session

// Claim is a tier.Claim whose object, if it names one, has become a key.
type Claim struct {
	Version versioner.Version
	Expect  tier.Expect
	Key     string
}

// Retry tries until it succeeds, is refused or ctx ends, and reports why it is waiting.
func Retry(ctx context.Context, report feed.Report, try func() error) bool {
	return nil == wait.PollUntilContextCancel(ctx, retryPause, true, func(ctx context.Context) (bool, error) {
		err := try()
		// gRPC can notice our deadline before ctx does, and that is no fault of the member.
		deadline, hasDeadline := ctx.Deadline()
		if err == nil || ctx.Err() != nil || hasDeadline && !time.Now().Before(deadline) {
			return true, err
		}
		e := wire.EvidenceOf(err)
		report(e)
		if e.State == tier.StateDenied {
			return true, err
		}
		return false, nil
	})
}

// behind has the cause why, unless the member has no leader at the verdict.
func behind(s *session, why *cause.Cause) tier.Evidence {
	e := tier.Evidence{State: tier.StateBehind, Cause: why}
	e.Conditions.Leaderless = &s.Source.Leaderless
	return e
}

// behindOrQueued is for a member that waits for a read of a key or a replay, which may be in our own queue.
func behindOrQueued(s *session, why *cause.Cause) tier.Evidence {
	e := tier.Evidence{State: tier.StateBehind, Cause: why}
	e.Conditions.Backlog = &s.Source.Backlog
	return e
}

func byPosition() tier.Evidence {
	return tier.Evidence{State: tier.StateObserved, Basis: tier.ByPosition}
}
