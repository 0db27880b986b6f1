package apiserver

import (
	"context"
	"errors"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/proof"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/watches"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// slowAfter is how long a read may take before its replica counts as behind rather than pending.
	slowAfter = 250 * time.Millisecond
	// retryPause spaces out the tries of a request that failed for a passing reason.
	retryPause = 250 * time.Millisecond
)

func (m *member) newAttempt(cache *proof.Cache, cursor proof.Cursor, c tier.Claim, report func(tier.Evidence)) *attempt {
	return &attempt{member: m, claim: c, scope: m.scope(c), cache: cache, cursor: cursor, deliver: report}
}

// attempt is one question on one connection.
type attempt struct {
	*member
	claim  tier.Claim
	scope  wire.Scope
	cache  *proof.Cache
	cursor proof.Cursor
	// watch, unless it is nil, saves reads, and knows of lost events.
	watch   *watches.Session
	deliver func(tier.Evidence)
	// joined is set once this session's consistent read has gone into the round's target.
	joined bool
	// unready stays set while /readyz is asked again, which takes seconds when it fails.
	unready bool
	// shown is what the cache has shown at the claim's version, and written the name that it is about.
	shown   feed.Revision
	written string
	// justRead says that etcd gave the claim's version a moment before the cache had reached it.
	justRead bool
	// stored is what etcd has shown of the object of a claim of latest.
	stored lastWrite
	// heldSince is when the cache was first found to have the write.
	heldSince time.Time
}

// run tries until it has an answer. It returns when the question or the session ends.
func (a *attempt) run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.cache.Ahead, cancel)()
	for {
		err := a.try(ctx)
		if err == nil || ctx.Err() != nil {
			break
		}
		if errors.Is(err, context.DeadlineExceeded) {
			continue // A shared read gave up on the replica's etcd. The heartbeat judges the replica.
		}
		if wire.IsBroken(err) {
			a.cursor.End(wire.Explain(err))
		}
		if !reportAndPause(ctx, err, a.report) {
			break
		}
	}
	<-ctx.Done()
	if a.cache.Ahead.Err() != nil {
		a.report(tier.Evidence{State: tier.StateDiverged})
	}
}

// reportAndPause reports a failure, and then whether it is worth another try.
func reportAndPause(ctx context.Context, err error, report func(tier.Evidence)) bool {
	failure, pause := wire.Explain(err), retryPause
	if failure.Transient {
		pause /= 10 // With --goaway-chance, a sound replica ends connections often.
	}
	report(failure.Evidence())
	final := failure.State == tier.StateDenied || failure.State == tier.StateDiverged
	return !final && async.Pause(ctx, pause)
}

func (a *attempt) try(ctx context.Context) error {
	if err := a.checkReady(ctx); err != nil {
		return err
	}
	switch {
	case a.claim.Latest:
		return a.observeLatest(ctx)
	case a.claim.Expect == tier.ExpectReached:
		return a.observeReached(ctx)
	}
	return a.observeVersion(ctx)
}

// coversScope reports whether a lost event of any object fails the question.
func (a *attempt) coversScope() bool { return a.stopping || a.claim.Latest && a.claim.Name == "" }

func (a *attempt) report(e tier.Evidence) {
	if a.watch != nil && a.coversScope() {
		covered := a.scope.Namespace
		if a.stopping {
			covered = ""
		}
		if why := a.watched.Lost(covered); why != nil {
			e = tier.Evidence{State: tier.StateDiverged, Cause: why}
		}
	}
	e.Conditions.TargetNotRisen = &a.round.target
	a.deliver(a.cache.Bind(e))
}

func (a *attempt) behind(why *cause.Cause) {
	a.report(tier.Evidence{State: tier.StateBehind, Cause: why})
}

// awaiting says what is wrong if the next step takes long.
func (a *attempt) awaiting(why *cause.Cause) {
	a.report(tier.Evidence{State: tier.StatePending, Cause: why, Conditions: tier.Conditions{
		SlowAfter: time.Now().Add(slowAfter), Backlog: a.cache.Backlog(),
	}})
}

// awaitPosition returns once the cache has reached v.
func (a *attempt) awaitPosition(ctx context.Context, v versioner.Version) error {
	if a.cursor.Position() < v {
		a.behind(nil)
	}
	return a.cursor.AwaitPosition(ctx, v)
}

// audit also confirms a write in etcd. The two go side by side, so that takes no further round trip.
func (a *attempt) audit(ctx context.Context, e tier.Evidence) (tier.Evidence, error) {
	a.awaiting(cause.Unaudited)
	start := time.Now()
	confirms := a.watch != nil && a.unconfirmed(e)
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() error { return a.cache.Confirm(ctx, a.cursor) })
	reads.Go(func() (err error) {
		e, err = a.confirmInEtcd(ctx, e)
		return err
	})
	err := reads.Wait()
	// If that took long, a restore may have come between the two.
	if confirms && err == nil && e.State == tier.StateObserved && time.Since(start) < proof.AuditEvery {
		a.cache.Trust(a.shown.Version)
	}
	return e, err
}

// conclude reports an answer, after an audit that began after it was found.
func (a *attempt) conclude(ctx context.Context, e tier.Evidence) error {
	audited := a.cursor.Position()
	e, err := a.audit(ctx, e)
	if err != nil {
		return err
	}
	if a.watch != nil && a.coversScope() {
		if err := a.watch.Source.CheckEvents(ctx); err != nil {
			return err
		}
	}
	if e, err = a.ifSampled(ctx, e, audited); err != nil {
		return err
	}
	if e, err = a.ifServed(ctx, e); err != nil {
		return err
	}
	if err := a.checkReady(ctx); err != nil {
		return err
	}
	a.report(e)
	return nil
}

// concludeFromWatch needs no reads of its own while the standing watch's audits cover the answer.
func (a *attempt) concludeFromWatch(ctx context.Context, e tier.Evidence) error {
	if a.served || a.watch == nil || a.cache.Audited.Passed() || a.unconfirmed(e) {
		return a.conclude(ctx, e)
	}
	a.report(e)
	return nil
}

// checkReady requires /readyz of the replicas that stay, when another is to be stopped.
func (a *attempt) checkReady(ctx context.Context) error {
	if !a.stopping {
		return nil
	}
	if !a.unready {
		a.awaiting(cause.ReadyzSilent)
	}
	err := a.cache.Ready(ctx)
	a.unready = wire.StatusOf(err).Code >= http.StatusTooManyRequests
	if a.unready {
		return &feed.Break{State: tier.StateUnready, Cause: cause.FailsReadyz}
	}
	return err
}

func byPosition() tier.Evidence {
	return tier.Evidence{State: tier.StateObserved, Basis: tier.ByPosition}
}
