package locking

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/lock"
	"github.com/rvobserver/rvobserver/observer"
)

// Release waits until the host is back, and releases the lock unless it has been taken again since. Call Finish first.
func (h *Hold) Release(ctx context.Context) observer.Report {
	deadline := time.Now().Add(h.Question.Timeout)
	if report := h.awaitComeback(ctx, &h.Record, deadline); !report.OK {
		return report
	}
	report, _ := h.remove(ctx, deadline, takenBy(&h.Record))
	return report
}

// Unlock waits until the host is back, and releases the lock if that host holds it. With force it waits for nothing.
func (l *Locker) Unlock(ctx context.Context, force bool) observer.Report {
	deadline := time.Now().Add(l.Question.Timeout)
	var abandoned lock.State
	for {
		state, now, err := l.read(ctx, deadline)
		if err != nil {
			return observer.Refusal(err)
		} else if unseen := state.HeldUnseen(); unseen != nil {
			return observer.Refusal(unseen)
		}
		held := state.HeldAgainst(l.Host, now.members())
		state.Records = slices.DeleteFunc(state.Records, func(r *lock.Record) bool { return !r.IsFor(l.Host, now.members()) })
		switch err := l.lacksTier(state); {
		case len(state.Records) == 0 && held != nil:
			return yes(cause.New("%s does not hold the lock: %s", l.host(), held))
		case len(state.Records) == 0:
			return yes(cause.New("the lock is free"))
		case err != nil:
			return observer.Refusal(err)
		}

		var report observer.Report
		if !force && isRunning(state) && !sameVersions(state, abandoned) {
			abandoned, report = l.awaitCommand(ctx, state, deadline), notYet(stillRunning(state))
		} else {
			newest := slices.MaxFunc(state.Records, func(a, b *lock.Record) int { return a.Since.Compare(b.Since) })
			removable := takenBy(state.Records...)
			if !force {
				removable = unchanged(state) // A taker that seemed dead may only have been cut off.
				if report = l.awaitComeback(ctx, newest, deadline); !report.OK {
					return report
				}
			}
			var retaken bool
			if report, retaken = l.remove(ctx, deadline, removable); !retaken {
				return report
			}
			report = notYet(cause.LockRetaken)
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return report
		}
	}
}

// awaitComeback waits until the host's processes have restarted, its members are current and equal,
// and no other member is worse than at the start.
func (l *Locker) awaitComeback(ctx context.Context, r *lock.Record, deadline time.Time) observer.Report {
	comeback, start := lock.Comeback{Record: r, Settle: l.Settle}, time.Now()
	var told *cause.Cause
	for verified := false; ; {
		why := comeback.See(l.look(ctx), time.Now())
		if why == nil && verified {
			return yes(cause.New("%s is back", l.host()))
		}
		if verified = why == nil; verified {
			q := l.question(deadline)
			q.Lock, q.Stopping = observer.Releasing, r.Excused
			if report := l.ask(ctx, q); !report.OK {
				return l.kept(report)
			}
			continue
		}
		if !why.Equal(told) && time.Since(start) >= tellEvery {
			told = why
			l.Say(cause.New("waiting: %s", why))
		}
		if time.Now().After(deadline) || !async.Pause(ctx, pollEvery) {
			return l.kept(notYet(why))
		}
	}
}

// kept says first what the caller must act on.
func (l *Locker) kept(r observer.Report) observer.Report {
	return r.Because(cause.LockKept(l.host(), r.For(cause.Command).Message))
}

// remove takes a removable record out of each tier, etcd's last. retaken says that another's stands instead.
func (l *Locker) remove(ctx context.Context, deadline time.Time, removable func([]byte) bool) (_ observer.Report, retaken bool) {
	ctx, cancel := context.WithDeadline(ctx, later(deadline, tidyTimeout))
	defer cancel()
	for _, t := range slices.Backward(l.Tiers) {
		switch err := write(ctx, t, nil, removable); {
		case errors.Is(err, errNotOurs):
			retaken = true
		case err != nil:
			return l.kept(observer.Refusal(cause.LockUnwritten(cause.Of(err)))), false
		}
	}
	if retaken {
		return yes(cause.New("%s is back; the lock has been taken again, and is left to that caller", l.host())), true
	}
	return yes(cause.New("the lock of %s is released", l.host())), false
}
