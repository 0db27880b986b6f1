package locking

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/hosts"
	"github.com/rvobserver/rvobserver/internal/core/lock"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// closingTimeout bounds how long the lock is held while it is not yet sure to be safe. It doubles each time that
// it runs out, for a cluster that is slow. A repair gets repairFactor times as long, to wait out the members that are down.
const closingTimeout, repairFactor = 10 * time.Second, 3

// Take waits until the host may be stopped and no other holds the lock, and takes it.
// It holds nothing while it waits. Without a yes it returns no Hold, and leaves the lock as it was.
func (l *Locker) Take(ctx context.Context) (*Hold, observer.Report) {
	deadline, closing := time.Now().Add(l.Question.Timeout), closingTimeout
	var abandoned lock.State
	for {
		q := l.question(deadline)
		q.Lock, q.Stopping = observer.Taking, l.Host
		report := l.ask(ctx, q)
		if !report.OK {
			return nil, report
		}
		state, now, err := l.read(ctx, deadline)
		if err != nil {
			return nil, observer.Refusal(err)
		}
		held, mine, record := state.HeldAgainst(l.Host, now.members()), l.lacksTier(state), l.newRecord(report, now)
		switch {
		case held != nil:
			report = notYet(held)
		case mine != nil:
			return nil, observer.Refusal(mine)
		case isRunning(state) && !sameVersions(state, abandoned):
			// After that wait, the evidence is too old.
			abandoned, report = l.awaitCommand(ctx, state, deadline), notYet(stillRunning(state))
		case len(record.Members) == 0 || now.untried(l.Host):
			// A release could not be held against such a record.
			report = notYet(cause.HostUnknown(l.host()))
		default:
			hold, began := &Hold{Locker: l, Record: record, before: state}, time.Now()
			if report = hold.confirm(ctx, q, report, closing, deadline); report.OK {
				return hold, report
			} else if report.Verdict != observer.VerdictTimeout {
				return nil, report
			} else if time.Since(began) >= closing {
				closing *= 2
			}
		}
		if !async.Pause(ctx, pollEvery) || time.Now().After(deadline) {
			return nil, report
		}
	}
}

// newRecord notes what a release is held against.
func (l *Locker) newRecord(safe observer.Report, now cluster) lock.Record {
	r := lock.Record{Format: lock.Format, Host: l.Host, By: l.By, Taker: rand.Text(), Voters: map[tier.Name]int{}}
	r.Since = time.Now().UTC().Round(time.Millisecond)
	r.Renewed = r.Since
	for name, processes := range now {
		r.Voters[name] = len(processes.All)
	}
	for _, m := range hosts.Named(now.members(), l.Host...) {
		member, all := lock.Member{Tier: m.Tier, Name: m.Name, ID: m.ID, Endpoint: m.Endpoint, Down: true}, now[m.Tier].All
		if i := slices.IndexFunc(all, func(p tier.Process) bool { return p.SameNameAndAddress(m.Identity) }); i >= 0 {
			member.Down, member.Started = !all[i].Up, all[i].Started.UTC()
		} else {
			r.Voters[m.Tier]++
		}
		r.Members = append(r.Members, member)
	}
	for _, t := range safe.Tiers {
		for _, m := range t.Members {
			if isFault(m) {
				r.Excused = append(r.Excused, m.Name)
			}
		}
	}
	return r
}

// confirm writes the record, and then asks again: between the yes and the write, another host may have had a turn.
func (h *Hold) confirm(
	ctx context.Context, q observer.Question, safe observer.Report, closing time.Duration, deadline time.Time,
) observer.Report {
	inTime, cancel := context.WithDeadline(ctx, later(deadline, shortestQuestion))
	defer cancel()
	if h.Question.OpenEnded {
		inTime = ctx // A comparison may rightly have outlasted the deadline.
	}
	report := h.writeFirst(inTime)
	if report.OK {
		h.startRenewing(ctx)
		// The data has been compared. Only a repair needs that again, to show who is wrong.
		if q.Timeout, q.OpenEnded = repairFactor*closing, true; len(h.Record.Excused) == 0 {
			q.Timeout, q.SkipHash = closing, true
		}
		if report = h.Observer.Observe(inTime, q); report.OK && ctx.Err() == nil {
			return safe
		} else if report.Verdict == observer.VerdictUnavailable {
			report.Verdict = observer.VerdictTimeout // So short a silence does not end the wait.
		}
	}
	if err := h.giveBack(ctx, deadline); err != nil {
		return observer.Refusal(err)
	} else if ctx.Err() != nil {
		return notYet(cause.LockNotTaken)
	}
	return report
}

func (h *Hold) writeFirst(ctx context.Context) observer.Report {
	ctx, cancel := context.WithTimeout(ctx, closingTimeout)
	defer cancel()
	for _, t := range h.Tiers {
		asRead := func(stored []byte) bool { return bytes.Equal(stored, h.before.Stored[t.Name()].Record) }
		switch err := write(ctx, t, h.Record.Encode(), asRead); {
		case lock.IsForbidden(err):
			h.refused = t.Name()
			return observer.Refusal(cause.LockUnwritten(cause.Of(err)))
		case errors.Is(err, errNotOurs):
			return notYet(cause.LockTakenFirst)
		case err != nil:
			return notYet(cause.LockUnwritten(cause.Of(err)))
		}
	}
	return yes(cause.New("written"))
}

func isRunning(state lock.State) bool {
	return slices.ContainsFunc(state.Records, func(r *lock.Record) bool { return !r.Renewed.IsZero() })
}

func stillRunning(state lock.State) *cause.Cause {
	return cause.StillRunning(state.Records[0].Holder(), state.Records[0].By)
}

func sameVersions(a, b lock.State) bool {
	return maps.EqualFunc(a.Stored, b.Stored, func(a, b tier.StoredLock) bool { return a.Version == b.Version })
}

// awaitCommand waits while an earlier taker's command runs. It returns the lock if nobody renews it, since its taker
// has died. That goes by our own clock alone, and only by time in which the taker could have written.
func (l *Locker) awaitCommand(ctx context.Context, state lock.State, deadline time.Time) (abandoned lock.State) {
	l.Say(cause.New("waiting: %s", stillRunning(state)))
	for since := time.Now(); isRunning(state) && time.Now().Before(deadline) && async.Pause(ctx, pollEvery); {
		began := time.Now()
		switch next := lock.Read(ctx, l.Tiers); {
		case next.Unread != nil || time.Since(began) > renewEvery:
			since = time.Now()
		case !sameVersions(state, next):
			state, since = next, time.Now()
		case time.Since(since) > abandonedAfter:
			return state
		}
	}
	return abandoned
}
