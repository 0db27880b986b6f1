package observer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

// observePrinted answers for an object that a tool printed. Some kubectl commands print
// the object from before their write, so its version alone would give a false yes.
func (o *Observer) observePrinted(ctx context.Context, printed fanout) Report {
	printed.q.Printed = false
	q := printed.q
	// The read gives up a little early, so that the members can still be asked why it failed.
	readCtx, cancel := context.WithDeadline(ctx, printed.start.Add(q.Timeout-min(q.Timeout/10, 250*time.Millisecond)))
	version, uid, err := o.objects().Current(readCtx, q.Claim)
	cancel()
	if err == nil && version == q.Version {
		printed.q.ReadAt = time.Now()
	}
	if err != nil || version != 0 && version <= q.Version {
		report := printed.run(ctx)
		switch {
		case !report.OK || err == nil:
			return report
		case errors.Is(err, cause.StillQueued):
			return Report{Verdict: VerdictTimeout}.Because(cause.StillQueued)
		}
		return Refusal(cause.New("cannot read the object as it stands now: %s", err))
	}

	var past Report
	var asking sync.WaitGroup
	asking.Go(func() {
		reached := printed
		reached.reachedIsEnough = true
		past = reached.run(ctx)
	})
	present := observePresent(ctx, printed, version, uid)
	asking.Wait()
	report := decisive([]Report{present, past})
	// An object that a restore has lost looks just like one that was deleted, unless a member shows that it was there.
	// etcd knows no uids, so there any newer object may be another.
	gone := uid == "" || q.UID != "" && uid != q.UID
	if report.OK && gone && q.Expect != ExpectReached && !showsWrite(past) && !o.wasStored(ctx, q.Claim) {
		return printed.run(ctx).Noting("the object is gone, and no server shows a delete of it")
	}
	return report
}

// observePresent asks about what has become of a printed object. version is zero if it is gone.
func observePresent(ctx context.Context, printed fanout, version versioner.Version, uid string) Report {
	c := printed.q.Claim
	note := "the object is gone since the printed version " + c.VersionText()
	if version != 0 {
		note = "the object has changed since the printed version " + c.VersionText()
		c.Version, c.UID, c.Expect, c.ReadAt = version, uid, ExpectWrite, time.Now()
		// A busy object may be overwritten again before a member without history can show it.
		if report := printed.about(c).run(ctx); report.Verdict != VerdictExpired {
			return report.Noting(note)
		}
	}
	c.Version, c.Latest, c.UID, c.Expect = 0, true, "", ExpectAny
	return printed.about(c).run(ctx).Noting(note)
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
