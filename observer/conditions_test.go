package observer_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// facts are all that conditions refer to.
type facts struct {
	silence      time.Duration
	ended        *cause.Cause
	ahead, terms chan struct{}
	otherCluster tier.Flag
	audit        tier.Expiry
	target       tier.Target
	vetoed       bool
}

func (f *facts) Heard() (versioner.Version, time.Time, *cause.Cause) {
	return 44, time.Now().Add(-f.silence), f.ended
}

func TestAYesNeedsEveryCondition(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*facts)
		state  observer.State
		reason string
	}{
		"all hold":          {func(*facts) {}, observer.StateObserved, ""},
		"the session broke": {func(f *facts) { f.ended = cause.ConnectionLost }, observer.StateUnreachable, "connection-failed"},
		"it fell silent":    {func(f *facts) { f.silence = 2001 * ms }, observer.StateUnreachable, "no-answer"},
		"it is ahead":       {func(f *facts) { close(f.ahead) }, observer.StateDiverged, "cache-ahead"},
		"another cluster":   {func(f *facts) { f.otherCluster.Store(true) }, observer.StateDiverged, "other-cluster"},
		"the audit lapsed":  {func(f *facts) { f.audit.Extend(0) }, observer.StateBehind, "no-etcd"},
		"the target rose":   {func(f *facts) { f.target.Raise(43) }, observer.StateBehind, ""},
		"the terms changed": {func(f *facts) { close(f.terms) }, observer.StateBehind, "unconfirmed"},
		"Recheck objects":   {func(f *facts) { f.vetoed = true }, observer.StateDenied, ""},
	} {
		f := &facts{ahead: make(chan struct{}), terms: make(chan struct{})}
		f.audit.Extend(time.Hour)
		f.target.Raise(42)
		e := tier.Evidence{
			State: observer.StateObserved, ID: "a",
			Conditions: tier.Conditions{
				SessionLive: f, NotAhead: f.ahead, SameCluster: &f.otherCluster, AuditFresh: &f.audit,
				TargetNotRisen: &f.target, CurrentTo: 42, NotSuperseded: f.terms,
			},
			Recheck: func(e tier.Evidence) tier.Evidence {
				if f.vetoed {
					return tier.Evidence{State: observer.StateDenied}
				}
				return e
			},
		}
		tc.change(f)
		got := e.Check()
		if got.State != tc.state || got.Cause.ReasonOr("") != tc.reason {
			t.Errorf("%s: got %s, %q, %q; want %s, %q", name, got.State, got.Cause.ReasonOr(""), got.Cause, tc.state, tc.reason)
		}
		// An id without a yes would let a stale address leave the total as a duplicate.
		if (got.ID != "") != (tc.state == observer.StateObserved) {
			t.Errorf("%s: the id is %q", name, got.ID)
		}
	}
}

func TestOurOwnBacklogBlamesNoMember(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var backlog tier.Backlog
		waits := func(session *facts) script {
			return func(_ context.Context, _ observer.Claim, report func(tier.Evidence)) {
				report(tier.Evidence{State: observer.StateBehind, Conditions: tier.Conditions{SessionLive: session, Backlog: &backlog}})
			}
		}
		ask := func(members ...script) observer.Report {
			return observerOf(t, tierOf(observer.Etcd, members...)).Observe(t.Context(), observer.Question{Claim: at42})
		}
		expect(t, ask(waits(&facts{})), observer.VerdictTimeout, "m0 is behind")

		backlog.Add(1)
		r := ask(waits(&facts{}))
		expect(t, r.For(cause.Command), observer.VerdictTimeout, "rvobserver's own requests were still queued: raise --timeout,")
		if m := r.Tiers[0].Members[0]; m.State != observer.StatePending || m.Reason != "queued" {
			t.Errorf("got %+v", m)
		}
		expect(t, ask(waits(&facts{}), waits(&facts{silence: time.Minute})), observer.VerdictTimeout, "m1 is unreachable")
	})
}
