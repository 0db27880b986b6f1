package tier

import (
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

// freshFor is how long after a member's last answer its evidence still counts. It must span several heartbeats.
const freshFor = 2 * time.Second

// Conditions are what must still hold at the moment of a verdict for a finding to count, since a member
// can break while others are awaited. One that is not set does not apply.
type Conditions struct {
	// SessionLive holds while the connection and its watch are unbroken, and the member has answered
	// within freshFor. A restore reuses versions and ids, and a broken connection is its only sign.
	SessionLive Session
	// NotAhead holds until the channel is closed, when an audit finds the replica's cache ahead of its etcd.
	NotAhead <-chan struct{}
	// SameCluster holds until the flag is raised, when another cluster has at least as many of the replicas.
	SameCluster *Flag
	// AuditFresh holds until it has passed. An etcd that has stopped answering audits may be in a restore.
	AuditFresh *Expiry
	// TargetNotRisen holds while the target of latest is at most CurrentTo, up to which the replica was shown current.
	TargetNotRisen *Target
	CurrentTo      versioner.Version
	// NotSuperseded holds until the channel is closed, when what the etcd voters must prove for latest changes,
	// or the evidence of one resource can no longer stand in for that of others. It is more than a rising target:
	// a voter that joins with the same revision voids the others' proofs too.
	NotSuperseded <-chan struct{}

	// The rest only choose the cause of a no. A finding that waits for a request is pending, and not behind,
	// while there is a Backlog. Otherwise a pending finding is behind after SlowAfter.
	Leaderless *Flag
	Backlog    *Backlog
	SlowAfter  time.Time
}

// Check returns the evidence as it stands now: the finding if every condition holds, and otherwise
// the failure of the first that does not. It never blocks.
func (e Evidence) Check() Evidence {
	c := e.Conditions
	if e.Recheck != nil {
		e = e.Recheck(e)
	}
	if c.SessionLive != nil {
		position, last, ended := c.SessionLive.Heard()
		if ended != nil {
			return Evidence{State: StateUnreachable, Cause: ended}
		}
		if silence := time.Since(last); silence > freshFor {
			return Evidence{State: StateUnreachable, Cause: cause.SilentFor(silence.Round(time.Second))}
		}
		e.Position = position
	}
	if c.TargetNotRisen != nil {
		e.Target = c.TargetNotRisen.Version()
	}

	instead := func(state State, why *cause.Cause) Evidence {
		return Evidence{State: state, Cause: why, Position: e.Position, Target: e.Target}
	}
	// These findings are about the claim. The others say why there is none.
	answer := e.State == StateObserved || e.State == StateMismatch || e.State == StateExpired
	switch {
	case async.Closed(c.NotAhead):
		return instead(StateDiverged, cause.AheadOfEtcd)
	case c.SameCluster.Raised():
		return instead(StateDiverged, cause.NotOurs)
	case answer && c.TargetNotRisen.Version() > c.CurrentTo:
		return instead(StateBehind, nil)
	case answer && c.AuditFresh.Passed():
		return instead(StateBehind, cause.Unaudited)
	case async.Closed(c.NotSuperseded):
		return instead(StateBehind, cause.Comparing)

	case e.State == StateBehind && c.Leaderless.Raised():
		e.Cause = cause.Leaderless
	case (e.State == StateBehind || e.State == StatePending) && c.Backlog.Any():
		return instead(StatePending, cause.StillQueued)
	case e.State == StatePending && time.Now().Before(c.SlowAfter):
		return instead(StatePending, nil)
	case e.State == StatePending && !c.SlowAfter.IsZero():
		e.State = StateBehind
	}
	return e
}
