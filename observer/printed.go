package observer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
)

// observePrinted answers for an object that a tool printed. Some kubectl commands print
// the object from before their write, so its version alone would give a false yes.
func (o *Observer) observePrinted(ctx context.Context, q Question, tiers []Tier, start time.Time) Report {
	q.Printed = false
	// The read gives up a little early, so that the members can still be asked why it failed.
	readCtx, cancel := context.WithDeadline(ctx, start.Add(q.Timeout-min(q.Timeout/10, 250*time.Millisecond)))
	version, uid, err := o.objects().Current(readCtx, q.Claim)
	cancel()
	printed := o.newFanout(q, tiers, start)
	if err != nil {
		report := printed.run(ctx)
		if report.OK && errors.Is(err, cause.StillQueued) {
			return Report{Verdict: VerdictTimeout}.Because(cause.StillQueued)
		} else if report.OK {
			return Refusal(cause.New("cannot read the object as it stands now: %s", err))
		}
		return report
	}
	if version != 0 && version <= q.Version {
		return printed.run(ctx)
	}

	printed.reachedIsEnough = true
	asItStands := q
	asItStands.Version, asItStands.Latest, asItStands.Expect, asItStands.UID = 0, true, ExpectAny, ""
	present := func() Report {
		note := "the object is gone since the printed version "
		if version != 0 {
			newer := q
			newer.Version, newer.UID, newer.Expect = version, uid, ExpectWrite
			note = "the object has changed since the printed version "
			// A busy object may be overwritten again before a member without history can show it.
			if report := o.newFanout(newer, tiers, start).run(ctx); report.Verdict != VerdictExpired {
				return report.Noting(note + q.VersionText())
			}
		}
		return o.newFanout(asItStands, tiers, start).run(ctx).Noting(note + q.VersionText())
	}
	reports := async.Map([]func() Report{present, func() Report { return printed.run(ctx) }}, func(ask func() Report) Report { return ask() })
	report := decisive(reports)
	// An object that a restore has lost looks just like one that was deleted, unless a member shows that it was there.
	gone := version == 0 || uid != "" && q.UID != "" && uid != q.UID
	if report.OK && gone && q.Expect != ExpectReached && !showsWrite(reports[1]) && !o.wasStored(ctx, q.Claim) {
		return o.newFanout(q, tiers, start).run(ctx).Noting("the object is gone, and no member shows a delete of it")
	}
	return report
}

func showsWrite(r Report) bool {
	return slices.ContainsFunc(r.Tiers, func(t TierReport) bool {
		return slices.ContainsFunc(t.Members, func(m MemberReport) bool { return m.State == StateObserved && m.Evidence != ByPosition })
	})
}

// wasStored reports whether any tier has a trace, later than the claim's version, of an object that is gone.
func (o *Observer) wasStored(ctx context.Context, c Claim) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return slices.Contains(async.Map(o.tiers, func(t Tier) bool {
		if !t.WasStored(ctx, c) {
			return false
		}
		cancel()
		return true
	}), true)
}
