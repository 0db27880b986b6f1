package observer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/elapsed"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/quorum"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

const (
	// graceAfterNo is how long an early no waits for connected members, to name the right cause.
	graceAfterNo = time.Second
	// recountEvery paces the counts that no signal brings about: of lapsed evidence, of findings in doubt, and for progress.
	recountEvery = 200 * time.Millisecond
)

// fanout puts one question to the members, and counts their evidence until there is an answer.
type fanout struct {
	q        Question
	replicas tier.APIServerBackend
	tiers    []Tier
	start    time.Time
	findings *findings.Record
	// reachedIsEnough lets a member that is past the version count though it cannot show it.
	reachedIsEnough bool

	// mu guards the evidence in the ballots' entries, once members run.
	mu      sync.Mutex
	ballots []ballot
	// answer has no verdict until the question is over.
	answer Report

	// The rest is used only by a question that has to wait.
	// hangUp ends the asking of each tier's present roster.
	hangUp  []context.CancelFunc
	running sync.WaitGroup
	// wake has room for one signal: something has changed since the last count.
	wake           chan struct{}
	grace, recount <-chan time.Time
	graceOver      bool
	caches         *cacheComparison
}

func (o *Observer) newFanout(q Question, tiers []Tier, start time.Time) *fanout {
	f := &fanout{q: q, replicas: o.replicas, tiers: tiers, start: start, findings: &o.findings, ballots: make([]ballot, len(tiers))}
	for i, t := range tiers {
		name := t.Name()
		f.ballots[i] = ballot{
			tier: name, bareLatest: q.Latest && q.Key == "" && q.Name == "", findings: o.findings.All(),
			rules: quorum.Rules{Quorum: quorum.Quorum(q.Quorum.For(name)), Minimum: o.minMembers[name], Stopping: len(q.Stopping) > 0},
		}
	}
	return f
}

func (f *fanout) run(ctx context.Context) Report {
	if f.fromMemory(); f.answer.Verdict == "" {
		f.wait(ctx)
	}
	return f.answer
}

// fromMemory answers what needs no waiting. Most questions are about a write that the members have shown already.
func (f *fanout) fromMemory() {
	for i := range f.tiers {
		if err := f.list(i); err != nil {
			f.answer = Refusal(err)
			return
		}
	}
	if err := checkStopping(f.q.Stopping, f.ballots); err != nil {
		f.answer = Refusal(err)
	} else if verdict, _, tallies := decide(f.ballots, false); verdict == VerdictObserved && !f.awaitsMembers(verdict, tallies) {
		f.answer = f.report(verdict, f.ballots, tallies)
	}
}

// list enters the present members of tier i, with what they can say from memory.
func (f *fanout) list(i int) error {
	b := &f.ballots[i]
	roster, err := f.tiers[i].Members(f.q.forTiers())
	if errors.Is(err, ErrInvalid) {
		return err
	} else if err != nil {
		return cause.New("%s: %s", b.tier, err)
	}
	b.roster, b.entries = roster, make([]entry, len(roster.Members))
	for j, member := range roster.Members {
		n := &b.entries[j]
		n.Identity = member.Describe()
		if roster.Unknown == nil && slices.ContainsFunc(f.q.Stopping, func(name string) bool { return goesBy(n.Identity, name) }) {
			n.Evidence.State = StateStopping
		} else if e, ok := member.Recall(f.q.Claim); ok {
			f.record(n, e)
		}
	}
	return nil
}

func (f *fanout) record(n *entry, e tier.Evidence) {
	if e.State != n.Evidence.State {
		n.elapsed = elapsed.Seconds(f.start)
	}
	n.Evidence = e
}

// wait counts again after each signal, until there is an answer.
func (f *fanout) wait(ctx context.Context) {
	f.hangUp, f.wake = make([]context.CancelFunc, len(f.tiers)), make(chan struct{}, 1)
	defer f.running.Wait()
	ctx, cancel := context.WithDeadline(ctx, f.start.Add(f.q.Timeout))
	defer cancel()
	f.compareCaches(ctx)
	for i := range f.tiers {
		f.call(ctx, i)
		defer func() { f.hangUp[i]() }()
	}
	for f.step(ctx); f.answer.Verdict == ""; f.step(ctx) {
		select {
		case <-f.wake:
		case <-f.recount:
		case <-f.grace:
			f.graceOver = true
		case <-ctx.Done():
		case <-f.ballots[0].roster.Changed:
		case <-f.ballots[len(f.ballots)-1].roster.Changed: // there are at most two tiers
		}
	}
}

// step makes one count, and sets the answer if it is time for one.
func (f *fanout) step(ctx context.Context) {
	late := ctx.Err() != nil
	for i := range f.tiers {
		if !late && async.Closed(f.ballots[i].roster.Changed) {
			if err := f.relist(ctx, i); err != nil {
				f.answer = Refusal(err)
				return
			}
		}
	}

	ballots, lapsed := f.snapshot()
	verdict, settled, tallies := decide(ballots, late)
	// Checked after the snapshot, since the evidence in it may be what revealed a new member.
	if slices.ContainsFunc(ballots, func(b ballot) bool { return async.Closed(b.roster.Changed) }) {
		settled = false
		if verdict == VerdictObserved {
			verdict = VerdictTimeout
		}
	}
	no := settled && verdict != VerdictObserved
	if late || settled && !f.awaitsMembers(verdict, tallies) || no && f.graceOver && !f.q.WaitAll {
		f.answer = f.report(verdict, ballots, tallies)
		return
	}
	if no && f.grace == nil {
		f.grace = time.After(graceAfterNo)
	}
	if f.q.Progress != nil {
		f.q.Progress(f.report(VerdictTimeout, ballots, tallies))
	}
	f.recount = nil
	if lapsed || f.q.Progress != nil || slices.ContainsFunc(tallies, func(t tally) bool { return t.inDoubt }) {
		f.recount = time.After(recountEvery)
	}
}

// awaitsMembers reports whether a settled verdict should still wait for somebody.
func (f *fanout) awaitsMembers(verdict Verdict, tallies []tally) bool {
	return slices.ContainsFunc(tallies, func(t tally) bool {
		return f.q.WaitAll && !t.allHeard || verdict != VerdictObserved && t.awaited
	})
}

// relist starts over on a tier whose membership has changed.
func (f *fanout) relist(ctx context.Context, i int) error {
	f.hangUp[i]()
	if err := f.list(i); err != nil {
		return err
	}
	f.call(ctx, i)
	return checkStopping(f.q.Stopping, f.ballots)
}

// call has each member of tier i report its evidence, unless the question is over already.
func (f *fanout) call(ctx context.Context, i int) {
	// Members are asked until the verdict, which comes after the deadline. What they keep for their evidence lasts that long.
	asking, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	f.hangUp[i] = hangUp
	for j, member := range f.ballots[i].roster.Members {
		if n := &f.ballots[i].entries[j]; n.Evidence.State != StateStopping && ctx.Err() == nil {
			f.observe(asking, n, member)
		}
	}
}

func (f *fanout) observe(ctx context.Context, n *entry, member tier.Member) {
	f.running.Go(func() {
		member.Observe(ctx, f.q.Claim, func(e tier.Evidence) {
			// An error that follows our own cancellation is not the member's fault.
			if ctx.Err() != nil {
				return
			}
			f.mu.Lock()
			f.record(n, e)
			f.mu.Unlock()
			async.Signal(f.wake)
		})
	})
}

// snapshot copies the ballots with their evidence as it stands now, and says whether any has lapsed.
func (f *fanout) snapshot() (ballots []ballot, lapsed bool) {
	ballots = slices.Clone(f.ballots)
	f.mu.Lock()
	for i := range ballots {
		ballots[i].entries, ballots[i].findings = slices.Clone(ballots[i].entries), f.findings.All()
	}
	f.mu.Unlock()
	for i, b := range ballots {
		for j := range b.entries {
			e := &b.entries[j].Evidence
			wasFinal := e.Settled()
			*e = e.Check()
			lapsed = lapsed || wasFinal && !e.Settled()
			if f.reachedIsEnough && e.State == StateExpired {
				e.Mark(StateObserved, nil)
				e.Basis = ByPosition
			}
		}
		f.caches.apply(&ballots[i])
	}
	return ballots, lapsed
}

func (f *fanout) report(verdict Verdict, ballots []ballot, tallies []tally) Report {
	s := &summary{verdict: verdict, version: f.q.VersionText(), asked: f.q.Version, expect: f.q.Expect, served: f.q.forTiers().AwaitsEffect(f.q.Resolved), ballots: ballots, tallies: tallies}
	r := Report{
		OK: verdict == VerdictObserved, Verdict: verdict, ResourceVersion: s.version, Expect: f.q.Expect,
		Tiers: make([]TierReport, len(tallies)), Warnings: s.warnings(),
	}
	if verdict == VerdictDiverged && f.q.Key+f.q.Name != "" {
		r.suspects = []findings.Suspect{{Key: f.q.Key, Resource: f.q.Resource, Namespace: f.q.Namespace, Name: f.q.Name}}
	}
	leftOut := narrowed(ballots)
	for i := range tallies {
		r.Tiers[i] = tallies[i].TierReport
		// A report that is kept must not keep sessions, and their history, in memory.
		ballots[i].entries, ballots[i].roster.Members = nil, nil
	}
	return r.Because(s).Narrow(leftOut...)
}
