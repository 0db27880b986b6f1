package proof

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/membership"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// A voter waits for the others to join for as many round trips as they may need to connect, up to maxAwaitOthers.
const awaitOthersTrips, maxAwaitOthers = 4, time.Second

// voter is one session's part in one attempt of a round.
type voter struct {
	*Round
	s       *session
	claim   Claim
	report  feed.Report
	attempt int
	first   membership.Reading
	// relisted is goal.joins as of the last read that showed the same member list as the first.
	relisted int
}

// Latest shows that a voter is current. A revision proves nothing here, since a cut-off member of an idle
// cluster has the latest one too: each voter must answer a linearizable read of its own.
func (r *Round) Latest(ctx context.Context, s *session, c Claim, report feed.Report) {
	if r.stopping && s.Source.Access == wire.AsLearner {
		report(behind(s, cause.StillLearner))
		return
	}
	for again := true; again; {
		report(behind(s, cause.NoLinearizable))
		v := &voter{Round: r, s: s, claim: c, report: report, attempt: r.goal().attempt}
		again = v.readFirst(ctx) && v.vote(ctx)
	}
}

// Follow holds a learner to the voters' target, by its position.
func (r *Round) Follow(ctx context.Context, s *session, report feed.Report) {
	for {
		g := r.goal()
		if g.target != 0 && awaitPosition(ctx, s, g.target, report) {
			report(g.bind(byPosition()))
		}
		if !g.awaitChange(ctx) {
			return
		}
	}
}

// readFirst makes the first linearizable read, and reports whether the alarms let the voter go on.
func (v *voter) readFirst(ctx context.Context) bool {
	var alarms wire.Alarms
	ok := Retry(ctx, v.report, func() (err error) {
		var alarmsErr error
		var reading sync.WaitGroup
		if !v.stopping {
			reading.Go(func() { alarms, alarmsErr = v.s.Source.RecentAlarms(ctx) })
		}
		v.first, err = membership.Linearizable(ctx, v.s, v.claim.Key)
		reading.Wait()
		if err == nil && v.stopping {
			// A member is to be stopped on their word, so they must be as current as the read.
			alarms, alarmsErr = v.s.Source.Alarms(ctx)
		}
		return cmp.Or(err, alarmsErr)
	})
	if ok && (alarms.DoubtData() || v.stopping && len(alarms) > 0) {
		v.report(tier.Evidence{State: tier.StateUnready, Final: true, Cause: cause.AlarmsRaised(alarms)})
		return false
	}
	return ok
}

// vote proves the goal each time it changes, and reports whether there is another attempt.
func (v *voter) vote(ctx context.Context) bool {
	v.join(v.attempt, v.s, v.first)
	defer func() {
		if v.s.Context().Err() != nil {
			v.leave(v.attempt, v.s)
		}
	}()
	v.awaitOthers(ctx)
	for g := v.goal(); g.attempt == v.attempt; g = v.goal() {
		var e tier.Evidence
		if !Retry(ctx, v.report, func() (err error) { e, err = v.prove(ctx, g); return err }) {
			return false
		}
		if e.State == tier.StateDiverged {
			v.report(e) // not bound to the goal, since later writes would hide it
			return false
		}
		if e.State != "" {
			v.report(g.bind(e))
		}
		if !g.awaitChange(ctx) {
			return false
		}
	}
	return true
}

// awaitOthers saves round trips: each join voids a second read that is under way, and the next could only follow it.
func (v *voter) awaitOthers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, min(awaitOthersTrips*v.s.Source.RoundTrip(), maxAwaitOthers))
	defer cancel()
	for g := v.goal(); g.joins < v.expected && g.awaitChange(ctx); {
		g = v.goal()
	}
}

// prove returns empty evidence if it has changed the goal instead.
//
// A member that lost a write counts its revisions lower for ever. If no voter's revision
// changes between a read before the others' and one after, the cluster is idle and it is
// enough to compare revisions. Otherwise the voters must show the same changes at the target.
//
// Member lists that differ may be of one cluster before and after a change, or a change and its
// undoing. So each voter reads twice more, the second time after all the others have, and shows
// its list only if that has stayed the same.
func (v *voter) prove(ctx context.Context, g goal) (none tier.Evidence, _ error) {
	var members uint64
	if g.listsDiffer {
		members = v.first.Members
	}
	if !g.busy || g.listsDiffer || v.s.Position() < g.target {
		again, err := membership.Linearizable(ctx, v.s, v.claim.Key)
		switch {
		case err != nil:
			return none, err
		case g.listsDiffer && again.Members != v.first.Members:
			v.startOver(v.attempt)
			return none, nil
		case g.listsDiffer && v.relisted != g.joins:
			v.relisted = g.joins
			v.update(v.attempt, func(*goal) {})
			return none, nil
		case g.listsDiffer && again.Version < g.target:
			// The target may be of the other half, so the lists decide who is to blame.
			e := behind(v.s, cause.Comparing)
			e.Shown.Members = members
			return e, nil
		case again.Version < g.target:
			lost := cause.WritesLost(again.Version, g.target)
			return tier.Evidence{State: tier.StateDiverged, Target: g.target, Cause: lost}, nil
		case !g.busy && again.Version != v.first.Version:
			v.update(v.attempt, func(g *goal) { g.busy = true })
			return none, nil
		}
	}

	e, err := v.show(ctx, g)
	switch {
	case errors.Is(err, cause.Compacted):
		async.Pause(ctx, retryPause/10)
		v.startOver(v.attempt)
		return none, nil
	case err != nil:
		return none, err
	}
	e.Shown.Members = members
	return e, nil
}

// show returns the evidence of a voter that has reached the target, with all that the others are held against.
func (v *voter) show(ctx context.Context, g goal) (e tier.Evidence, err error) {
	e = byPosition()
	if g.busy {
		e.Shown, err = v.changesAt(ctx, g.target)
	}
	if err == nil && v.claim.Key != "" {
		v.report(behindOrQueued(v.s, cause.Comparing))
		err = v.keyAt(ctx, g.target, &e)
	}
	return e, err
}

// changesAt returns digests of one revision that every voter with our rights can show.
func (v *voter) changesAt(ctx context.Context, at versioner.Version) (tier.Digests, error) {
	switch c := v.s.Source; {
	case c.Access == wire.WatchPrefix:
		// A narrowed watch cannot show that nothing happened, so compare the prefix as it stood.
		digest, err := c.PrefixDigest(ctx, at)
		return tier.Digests{Store: digest}, err
	case c.Access == wire.WatchNothing && v.claim.Key != "":
		return tier.Digests{}, nil // the key is all that we may see, and all that was asked
	}
	e, err := findVersion(ctx, v.s, Claim{Version: at, Expect: tier.ExpectAny})
	if err == nil && e.Shown.Watched == 0 {
		err = cause.Compacted
	}
	return e.Shown, err
}

// keyAt adds how the named key stands at a revision.
func (v *voter) keyAt(ctx context.Context, at versioner.Version, e *tier.Evidence) error {
	kv, err := v.s.Source.Key(ctx, v.claim.Key, at, true)
	if err != nil {
		return err
	}
	e.Basis = tier.ByState
	if kv == nil {
		e.Shown.Object, e.Cause = feed.NotWritten, cause.IsAbsent
		if v.claim.Expect == tier.ExpectPresent {
			e.State = tier.StateMismatch
		}
		return nil
	}
	e.Shown.Object = wire.DigestOf(kv)
	if v.claim.Expect == tier.ExpectDelete {
		e.State, e.Cause = tier.StateMismatch, cause.KeyStands(kv.ModRevision)
	}
	return nil
}
