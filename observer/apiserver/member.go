package apiserver

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// slowAfter is how long a read may take before its replica counts as behind rather than pending.
const slowAfter = 250 * time.Millisecond

// member is one cell in one question.
type member struct {
	identity observer.Identity
	cell     *cell
	goal     *goal
	stopping bool
}

func (m *member) Describe() observer.Identity { return m.identity }

// Recall answers from the standing watch.
func (m *member) Recall(c observer.Claim) (e observer.Evidence, ok bool) {
	s := m.cell.feed.Session()
	if s == nil || c.Latest || m.cell.watch.tier.cfg.Direct {
		return e, false
	}
	if c.Expect == observer.ExpectReached {
		e, ok = byPosition(), s.Position() >= c.Version
	} else if r, coverage := s.Lookup(c.Version); coverage == feed.Covered {
		e, ok = judge(r, m.scope(c), c), true
	}
	if !ok {
		return e, false
	}
	e.Recheck = func(e observer.Evidence) observer.Evidence { return s.Stand(m.cell.stand(s.Source, e)) }
	e = e.Recheck(e)
	return e, e.State == observer.StateObserved
}

// scope is what a claim covers. The cell's watch covers at least that.
func (m *member) scope(c observer.Claim) scope { return m.cell.watch.within(c.Namespace) }

func (m *member) Observe(ctx context.Context, c observer.Claim, report func(observer.Evidence)) {
	w := m.cell.watch
	w.waiting.Add(1)
	defer w.waiting.Add(-1)
	m.cell.feed.Observe(ctx, func(e observer.Evidence) {
		if e.State != observer.StateDenied || !w.confine(c.Namespace) {
			report(e)
		}
	}, func(ctx context.Context, s *session, report func(observer.Evidence)) {
		a := &asking{member: m, claim: c, scope: m.scope(c), session: s, src: s.Source, deliver: report}
		a.run(ctx)
	})
}

// asking is one question on one session.
type asking struct {
	*member
	claim   observer.Claim
	scope   scope
	session *session
	src     *source
	deliver func(observer.Evidence)
	// aimed is set once this session's consistent read has gone into the goal.
	aimed bool
	// unready stands while /readyz is asked again, which takes seconds when it fails.
	unready bool
}

// run tries until it has an answer. It returns when the question or the session ends.
func (a *asking) run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.src.ahead, cancel)()
	for {
		err := a.try(ctx)
		if err == nil || ctx.Err() != nil {
			break
		}
		if errors.Is(err, context.DeadlineExceeded) {
			continue // A shared read gave up on the replica's etcd. The heartbeat judges the replica.
		}
		if _, broken := errors.AsType[*wireError](err); broken {
			a.session.End(explain(err))
		}
		e := evidenceOf(err)
		if a.report(e); e.State == observer.StateDenied || !feed.Pause(ctx, hedgeAfter) {
			break
		}
	}
	<-ctx.Done()
	if a.src.ahead.Err() != nil {
		a.report(observer.Evidence{State: observer.StateDiverged})
	}
}

func (a *asking) try(ctx context.Context) error {
	if err := a.checkReady(ctx); err != nil {
		return err
	}
	switch {
	case a.claim.Latest && a.claim.Name != "":
		return a.pursue(ctx, a.levelOfObject)
	case a.claim.Latest:
		return a.pursue(ctx, a.levelOfLatest)
	case a.claim.Expect == observer.ExpectReached:
		return a.reached(ctx)
	}
	return a.written(ctx)
}

func (a *asking) report(e observer.Evidence) {
	own := e.Recheck
	e.Recheck = func(e observer.Evidence) observer.Evidence {
		if own != nil {
			e = own(e)
		}
		return a.cell.stand(a.src, e)
	}
	a.deliver(e)
}

func (a *asking) behind(message string) {
	a.report(observer.Evidence{State: observer.StateBehind, Message: message, Target: a.goal.target()})
}

// awaiting says what is wrong if the next step takes long.
func (a *asking) awaiting(message string) {
	since := time.Now()
	a.report(observer.Evidence{State: observer.StatePending, Recheck: func(e observer.Evidence) observer.Evidence {
		if e.Target = a.goal.target(); time.Since(since) > slowAfter {
			e.State, e.Message = observer.StateBehind, message
		}
		return e
	}})
}

// awaitPosition returns once the cache has reached v.
func (a *asking) awaitPosition(ctx context.Context, v versioner.Version) error {
	if a.session.Position() < v {
		a.behind("")
	}
	return a.session.AwaitPosition(ctx, v)
}

// conclude reports an answer, after an audit that began after it was found.
func (a *asking) conclude(ctx context.Context, e observer.Evidence) error {
	a.awaiting(unaudited)
	if _, err := a.src.confirmed.Do(ctx); err != nil {
		return err
	}
	if err := a.checkReady(ctx); err != nil {
		return err
	}
	a.report(e)
	return nil
}

// concludeFromWatch needs no audit of its own while the standing watch's is fresh.
func (a *asking) concludeFromWatch(ctx context.Context, e observer.Evidence) error {
	if !a.session.Scope().Watching || !a.src.audited() {
		return a.conclude(ctx, e)
	}
	a.report(e)
	return nil
}

// checkReady holds a replica that is to take over from another to /readyz.
func (a *asking) checkReady(ctx context.Context) error {
	if !a.stopping {
		return nil
	}
	if !a.unready {
		a.awaiting("its /readyz has not answered")
	}
	_, err := a.src.readiness.Do(ctx)
	if a.unready = statusOf(err).code >= http.StatusTooManyRequests; a.unready {
		return &feed.Break{State: observer.StateUnready, Message: "it fails /readyz"}
	}
	return err
}

func byPosition() observer.Evidence {
	return observer.Evidence{State: observer.StateObserved, Basis: observer.ByPosition}
}
