package main

import (
	"context"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// briefly is the timeout of a question about a stop that should be refused.
const briefly = 300 * time.Millisecond

// stopWhileSafe stops one member after another, for as long as the gate calls that safe. A sound gate allows one.
func (n *injector) stopWhileSafe(ctx context.Context) error {
	m := n.member()
	if !n.stopMemberIfSafe(ctx, m, n.load.enoughFor(judge.HTTP)) {
		return nil
	}
	defer n.out(m.Name)()
	if n.stopMemberIfSafe(ctx, n.otherMember(m), briefly) {
		return nil
	}
	return n.waitWithOneDown(ctx, m)
}

func (n *injector) stopMemberIfSafe(ctx context.Context, m *sandbox.Member, timeout time.Duration) (stopped bool) {
	claim := judge.Claim{Stopping: m.Name, Tier: judge.Etcd, Timeout: timeout}
	return n.stopIfSafe(ctx, claim, m.Stop, func(ctx context.Context, w writer) []attempt { return w.put(ctx, keyPrefix+"after-stop") })
}

// stopIfSafe asks whether a server may be stopped. After a yes it stops the server, and tries
// each writer in turn until one succeeds. The judge rules on a stop after which none did.
func (n *injector) stopIfSafe(ctx context.Context, claim judge.Claim, stop func(), write func(context.Context, writer) []attempt) (stopped bool) {
	claim.Version, claim.Expect = judge.Latest, judge.ExpectWrite
	if n.load.putsOff() { // The command compares for itself.
		claim.Via, claim.Timeout = judge.Check, claim.Timeout*(judge.Check.DefaultTimeout()/judge.HTTP.DefaultTimeout())
	}
	q := n.load.ask(question{Claim: claim})
	if stopped = q.Verdict == judge.Observed; stopped {
		stop()
		start, turn := n.rec.now(), 0
		ctx, cancel := context.WithTimeout(ctx, judge.Patient)
		defer cancel()
		_ = until(ctx, "no write after the stop", func(ctx context.Context) error {
			turn++
			w := n.load.writers[turn%len(n.load.writers)]
			return mustBeAcknowledged(n.load.record(ctx, writeTimeout, func(ctx context.Context) []attempt { return write(ctx, w) }))
		})
		q.Stopped = n.rec.since(start)
	}
	note(n.rec, &n.rec.history.Questions, q)
	return stopped
}
