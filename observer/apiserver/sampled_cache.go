package apiserver

import (
	"context"
	"fmt"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/sample"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// probeOf returns the request for a cache's position, which also shows the claim's object. With advanceTo, a
// quiet cache is first given time to get there. That read is no evidence, since it would hide how far back one is.
func probeOf(scope wire.Scope, name string, advanceTo versioner.Version) sampleRequest {
	group := fmt.Sprint(scope.Resource, " ", scope.Version, " ", advanceTo != 0)
	return sampleRequest{Group: group, Try: func(ctx context.Context, conn *wire.Conn) (a sample.Answer) {
		if advanceTo != 0 {
			ctx, cancel := context.WithTimeout(ctx, advanceWithin)
			_, _ = conn.Position(ctx, scope, advanceTo)
			cancel()
		}
		a.Key = wire.ObjectKey(scope.Namespace, name)
		a.Object, a.Position, a.Err = conn.CachedOnce(ctx, scope, name)
		return a
	}}
}

// enterEarly has the first round run beside the search for the answer, if that is a write of the member's resource.
// That saves round trips, but may find a sound cache a moment short, and then two more rounds are needed.
// The service is near the replicas, and has no time for those.
func (m *member) enterEarly(ctx context.Context, c tier.Claim) {
	ofWrite := c.Expect == tier.ExpectPresent || !needsEvery(c)
	if m.route != nil && m.tier.pool == nil && ofWrite && c.Resolved.Plural != "" {
		m.early = m.route.enter(ctx, probeOf(m.scope(c), c.Name, 0))
	}
}

// lastWrite is what is known to have happened to the claim's object. Its zero value is nothing.
type lastWrite struct {
	// A cache that has reached by holds no version of it below since. absent says that it need hold none.
	since, by versioner.Version
	absent    bool
}

// ifSampled holds back a route's finding that may count as a yes, until a sample shows every cache to be as far.
// An audit has shown that etcd has reached audited.
func (a *attempt) ifSampled(ctx context.Context, e tier.Evidence, audited versioner.Version) (tier.Evidence, error) {
	if a.route == nil || e.State != tier.StateObserved && e.State != tier.StateExpired {
		return e, nil
	}
	want, last := a.claim.Version, lastWrite{}
	switch {
	case a.claim.Latest:
		want, last = e.Conditions.CurrentTo, a.stored
	case a.claim.Name != "" && a.claim.Expect != tier.ExpectReached && e.State == tier.StateObserved:
		last = lastWrite{want, want, e.Event == tier.Deleted}
	}
	var advanceTo versioner.Version
	if needsEvery(a.claim) && (last.since != want || last.absent) {
		advanceTo = want // No event of this resource may take a cache there.
	}
	first, tookTurns := a.early, false
	a.early = nil
	a.awaiting(cause.Sampling)
	probe := probeOf(a.scope, a.claim.Name, advanceTo)
	err := a.route.await(ctx, probe, first, func(answers []sample.Answer) (err error) {
		tookTurns, err = a.judgeSample(ctx, answers, want, last)
		return err
	}, a.report)
	if err == nil && a.cache.Covers.Version() > audited {
		a.awaiting(cause.Unaudited)
		err = a.cache.Confirm(ctx, a.cursor)
	}
	if tookTurns && e.Narrowed == nil {
		e.Narrowed = cause.ObjectsTookTurns
	}
	return e, err
}

// judgeSample fails unless every cache has reached want, and those that were asked for the object hold it rightly.
func (a *attempt) judgeSample(
	ctx context.Context, answers []sample.Answer, want versioner.Version, last lastWrite,
) (tookTurns bool, _ error) {
	short, lowest := 0, want
	var lackedAt versioner.Version
	for _, s := range answers {
		// The next audit then finds any of them that has outlived a restore.
		a.cache.Covers.Raise(s.Position)
		ours := last.since != 0 && s.Key == wire.ObjectKey(a.scope.Namespace, a.claim.Name)
		tookTurns = tookTurns || last.since != 0 && !ours
		switch lacks := s.Object.Version == 0; {
		case ours && lacks && last.absent && a.claim.Latest:
			// It is as etcd has it, even if it cannot be advanced.
		case s.Position < want:
			short, lowest = short+1, min(lowest, s.Position)
		case ours && lacks && !last.absent:
			lackedAt = max(lackedAt, s.Position)
		case ours && !lacks && s.Object.Version < last.since && s.Position >= last.by:
			return tookTurns, errSampleHasLost
		}
	}
	if short > 0 {
		return tookTurns, wire.Behind(cause.OnSome(cause.SampleShort(want, lowest), short, len(answers)))
	}
	if lackedAt == 0 {
		return tookTurns, nil
	}
	// It may have been deleted since. Without the right to get it, nothing shows otherwise.
	stored, err := a.cache.Stored(ctx, a.scope, a.claim.Name)
	switch {
	case wire.IsDenied(err):
		return tookTurns, nil
	case stored.Version != 0 && stored.Version <= lackedAt:
		return tookTurns, errSampleHasLost
	}
	return tookTurns, err
}

var errSampleHasLost error = &feed.Break{State: tier.StateDiverged, Cause: cause.SampleHasLost}
