package locking

import (
	"context"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/observer"
)

// slowToClose says yes at once, but takes so long while the record stands, and says otherwise if it runs out of time.
type slowToClose struct {
	*store
	takes     time.Duration
	otherwise observer.Verdict
}

func (s slowToClose) Observe(ctx context.Context, q observer.Question) observer.Report {
	ctx, cancel := context.WithTimeout(ctx, q.Timeout)
	defer cancel()
	if s.holder() != "" && !async.Pause(ctx, s.takes) {
		return observer.Report{Verdict: s.otherwise}
	}
	return yes(cause.New("safe"))
}

func TestASlowClusterIsLockedInTheEnd(t *testing.T) {
	for _, verdict := range []observer.Verdict{observer.VerdictTimeout, observer.VerdictUnavailable} {
		bubble(t, func(t *testing.T, etcd, _ *store) {
			l := lockerFor("m0", nil, etcd)
			l.Observer = slowToClose{etcd, 15 * time.Second, verdict}
			mustTake(t, l).Finish(t.Context())
		})
	}
}

func TestTheClosingQuestionKeepsToAGivenTimeout(t *testing.T) {
	for _, given := range []bool{true, false} {
		bubble(t, func(t *testing.T, etcd, _ *store) {
			l, start := lockerFor("m0", nil, etcd), time.Now()
			l.Observer = slowToClose{etcd, 8 * time.Second, observer.VerdictTimeout}
			l.Question = observer.Question{Timeout: 3 * time.Second, OpenEnded: !given}
			hold, _ := l.Take(t.Context())
			if hold != nil {
				hold.Finish(t.Context())
			}
			if gaveUp := hold == nil && etcd.holder() == "" && time.Since(start) < 4*time.Second; gaveUp != given {
				t.Errorf("given %t: after %v, it is held by %q", given, time.Since(start), etcd.holder())
			}
		})
	}
}

func TestATierThatIsDownDoesNotKeepTheOtherLocked(t *testing.T) {
	bubble(t, func(t *testing.T, etcd, lease *store) {
		hold := mustTake(t, lockerFor("m0", nil, etcd, lease))
		lease.set(func() { lease.down = true })
		if err := hold.GiveBack(t.Context()); err == nil || etcd.holder() != "" {
			t.Errorf("got %v, and etcd's is held by %q", err, etcd.holder())
		}
	})
}

func TestALostRaceIsNoRelease(t *testing.T) {
	bubble(t, func(t *testing.T, etcd, _ *store) {
		hold := mustTake(t, lockerFor("m0", nil, etcd))
		hold.Finish(t.Context())
		// The deadline falls between two tries.
		etcd.outrun, hold.Question.Timeout = true, time.Minute+pollEvery/2
		if report := hold.Release(t.Context()); report.OK {
			t.Errorf("%s, and it is held by %q", report.Message, etcd.holder())
		}
	})
}

func TestUnlockLeavesATakerThatWasOnlyCutOff(t *testing.T) {
	bubble(t, func(t *testing.T, etcd, _ *store) {
		l := lockerFor("m0", nil, etcd)
		hold := mustTake(t, l)
		hold.stopRenewing()
		hold.renewing.Wait()
		etcd.stopped = true
		unlocked := make(chan observer.Report)
		go func() { unlocked <- l.Unlock(t.Context(), false) }()
		time.Sleep(2 * abandonedAfter)
		hold.startRenewing(t.Context())
		defer hold.Finish(t.Context())
		time.Sleep(2 * renewEvery)
		etcd.set(func() { etcd.stopped = false })
		if report := <-unlocked; report.OK || etcd.holder() != "m0" {
			t.Errorf("%s, and it is held by %q", report.Message, etcd.holder())
		}
	})
}

func TestTheRecordShowsTheHostAsItIs(t *testing.T) {
	for _, down := range []bool{false, true} {
		bubble(t, func(t *testing.T, etcd, _ *store) {
			etcd.untried, etcd.stopped = true, down
			time.AfterFunc(time.Second, func() { etcd.set(func() { etcd.untried = false }) })
			hold := mustTake(t, lockerFor("m0", nil, etcd))
			if hold.Finish(t.Context()); hold.Record.Members[0].Down != down {
				t.Errorf("down %t: got %s", down, hold.Record.Encode())
			}
		})
	}
}

func TestNoRecordWithoutMembers(t *testing.T) {
	bubble(t, func(t *testing.T, etcd, _ *store) {
		if hold, _ := lockerFor("m9", nil, etcd).Take(t.Context()); hold != nil {
			hold.Finish(t.Context())
			t.Errorf("got %s", hold.Record.Encode())
		}
	})
}
