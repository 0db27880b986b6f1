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

// fanout is a resolved question, ready to be put to the members.
type fanout struct {
	*Observer
	q     Question
	tiers []Tier
	start time.Time
	// reachedIsEnough lets a member that is past the version count though it cannot show it.
	reachedIsEnough bool
}

func (o *Observer) newFanout(q Question, tiers []Tier, start time.Time) fanout {
	return fanout{Observer: o, q: q, tiers: tiers, start: start}
}

// about returns the same fan-out for another claim.
func (f fanout) about(c Claim) fanout {
	f.q.Claim = c
	return f
}

// run asks every member at once, and counts their evidence until there is an answer.
func (f fanout) run(ctx context.Context) Report {
	c := &collector{fanout: f}
	for _, t := range f.tiers {
		name := t.Name()
		c.states = append(c.states, tierState{
			tier: name, findings: f.findings.All(), bareLatest: f.q.Latest && f.q.Key+f.q.Name == "",
			rules: quorum.Rules{Quorum: quorum.Quorum(f.q.Quorum.For(name)), Minimum: f.minMembers[name], Stopping: f.q.strict()},
		})
	}
	if c.fromMemory(); c.answer.Verdict == "" {
		c.wait(ctx)
	}
	return c.answer
}

// collector holds the evidence of one run of a fan-out.
type collector struct {
	fanout
	// mu guards the evidence in the states' members, once members run.
	mu     sync.Mutex
	states []tierState
	// answer has no verdict until the question is over.
	answer Report

	// The rest is used only by a question that has to wait. hangUp ends the asking of each tier's present roster.
	asking  []context.Context
	hangUp  []context.CancelFunc
	running sync.WaitGroup
	// wake has room for one signal: something has changed since the last count.
	wake           chan struct{}
	grace, recount <-chan time.Time
	graceOver      bool
	// comparisons has one for each tier, if the question compares their data.
	comparisons []*comparison
	// awaited says which of the service's comparisons the question waits for.
	awaited []*cause.Cause
	// waited says that a comparison has been awaited since the members were last asked.
	waited bool
	// comparing holds each pair whose stores are being compared.
	comparing sync.Map
	stopping  stopping
}

// fromMemory answers what needs no waiting. Most questions are about a write that the members have shown already.
func (c *collector) fromMemory() {
	if !c.list(func(int) bool { return true }) || c.q.aboutData() {
		return
	}
	states := slices.Clone(c.states)
	c.storeCheck().applyTo(states)
	if d := decide(states, obstacles{}, false); d.verdict == VerdictObserved && !c.awaitsMembers(d) {
		c.answer = c.report(d.verdict, states, d.tallies, nil)
	}
}

// list enters the present members of some tiers. It reports false if that has ended the question.
func (c *collector) list(wanted func(i int) bool) bool {
	var err error
	for i := range c.tiers {
		if err == nil && wanted(i) {
			err = c.listTier(i)
		}
	}
	if err == nil && c.q.strict() {
		c.stopping.asked, c.stopping.probed = time.Now(), false
		err = markStopping(&c.q, c.states)
	}
	if err != nil {
		c.answer = Refusal(err)
	}
	return err == nil
}

// listTier enters the members with what they can say from memory.
func (c *collector) listTier(i int) error {
	b := &c.states[i]
	roster, err := c.tiers[i].Members(c.q.forTiers())
	if errors.Is(err, ErrInvalid) {
		return err
	} else if err != nil {
		return cause.New("%s: %s", b.tier, err)
	}
	b.roster, b.members = roster, make([]memberState, len(roster.Members))
	for j, member := range roster.Members {
		n := &b.members[j]
		n.Identity = member.Describe()
		if e, ok := member.Recall(c.q.Claim); ok {
			c.record(n, e)
		}
	}
	return nil
}

func (c *collector) record(n *memberState, e tier.Evidence) {
	if e.State != n.Evidence.State {
		n.elapsed = elapsed.Seconds(c.start)
	}
	n.Evidence = e
}

// wait counts again after each signal, until there is an answer.
func (c *collector) wait(ctx context.Context) {
	c.asking, c.hangUp = make([]context.Context, len(c.tiers)), make([]context.CancelFunc, len(c.tiers))
	c.wake = make(chan struct{}, 1)
	defer c.running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if c.compares(&c.q) { // Its deadline moves, and ctx has it.
		for i := range c.tiers {
			c.comparisons = append(c.comparisons, &comparison{progress: progress{began: c.start}})
			if c.states[i].tier == Etcd {
				c.comparisons[i].shared = sharedRunsOf(ctx)
				c.compare(ctx, i, nil, nil) // It makes linearizable reads of its own, so it need not wait for the members' proofs.
			}
		}
	} else {
		defer time.AfterFunc(time.Until(c.start.Add(c.q.Timeout)), cancel).Stop()
	}
	for i := range c.tiers {
		c.call(ctx, i)
		defer func() { c.hangUp[i]() }()
	}
	for c.step(ctx); c.answer.Verdict == ""; c.step(ctx) {
		select {
		case <-c.wake:
		case <-c.recount:
		case <-c.grace:
			c.graceOver = true
		case <-ctx.Done():
		case <-c.states[0].roster.Changed:
		case <-c.states[len(c.states)-1].roster.Changed: // there are at most two tiers
		}
	}
}

// step makes one count, and sets the answer if it is time for one.
func (c *collector) step(ctx context.Context) {
	late, outdated := ctx.Err() != nil, func(b tierState) bool { return async.Closed(b.roster.Changed) }
	if !late && slices.ContainsFunc(c.states, outdated) && !c.relist(ctx) {
		return
	}
	states, lapsed := c.snapshot()
	inTheWay, err := c.surveyStop(ctx, states)
	if err != nil {
		c.answer = Refusal(err)
		return
	}
	comparing := c.holdUncompared(ctx, states)
	if !comparing && c.waited && c.q.strict() {
		// A question about stopping is about now, and this evidence is from before the wait.
		c.waited = false
		c.relist(ctx)
		async.Signal(c.wake)
		return
	}
	c.waited = c.waited || comparing
	c.compareStoresOf(ctx, c.storeCheck().applyTo(states))
	c.weighRepair(states, !comparing, late)
	// Checked after the snapshot, since the evidence in it may be what revealed a new member.
	inTheWay.outdated = slices.ContainsFunc(states, outdated)
	d := decide(states, inTheWay, late)
	unfinished := c.unfinished(d.tallies, late)
	if d.obstacle != nil {
		unfinished = append(unfinished, d.obstacle)
	}
	report := func(verdict Verdict) Report {
		r := c.report(verdict, states, d.tallies, unfinished)
		r.Held = inTheWay.held
		return r
	}
	no := d.settled && d.verdict != VerdictObserved
	if late || d.settled && !c.awaitsMembers(d) || no && c.graceOver && !c.q.WaitAll {
		c.answer = report(d.verdict)
		return
	}
	if no && c.grace == nil {
		c.grace = time.After(graceAfterNo)
	}
	if c.q.Progress != nil {
		c.q.Progress(report(VerdictTimeout))
	}
	c.recount = nil
	inDoubt := slices.ContainsFunc(d.tallies, func(t tally) bool { return t.inDoubt })
	if lapsed || inDoubt || c.q.Progress != nil || c.q.strict() || len(c.awaited) > 0 {
		c.recount = time.After(recountEvery)
	}
}

// awaitsMembers reports whether a settled verdict should still wait for somebody.
func (c *collector) awaitsMembers(d decision) bool {
	return slices.ContainsFunc(d.tallies, func(t tally) bool {
		return c.q.WaitAll && !t.allHeard || d.verdict != VerdictObserved && t.awaited
	})
}

// relist starts over on each tier that is outdated or, since a host spans the tiers, for a stop on all.
// It reports false if that has ended the question.
func (c *collector) relist(ctx context.Context) bool {
	again := make([]bool, len(c.tiers))
	for i, b := range c.states {
		if again[i] = c.q.strict() || async.Closed(b.roster.Changed); again[i] {
			c.hangUp[i]()
		}
	}
	if !c.list(func(i int) bool { return again[i] }) {
		return false
	}
	for i := range c.tiers {
		if again[i] {
			c.call(ctx, i)
		}
	}
	return true
}

// call has each member of tier i report its evidence, unless the question is over already.
func (c *collector) call(ctx context.Context, i int) {
	// Members are asked until the verdict, which comes after the deadline. What they keep for their evidence lasts that long.
	c.asking[i], c.hangUp[i] = context.WithCancel(context.WithoutCancel(ctx))
	for j, member := range c.states[i].roster.Members {
		if n := &c.states[i].members[j]; !n.stops && ctx.Err() == nil {
			c.observe(c.asking[i], member, func(e tier.Evidence) { c.record(n, e) })
		}
	}
}

func (c *collector) observe(ctx context.Context, member tier.Member, record func(tier.Evidence)) {
	c.running.Go(func() {
		member.Observe(ctx, c.q.Claim, func(e tier.Evidence) {
			// An error that follows our own cancellation is not the member's fault.
			if ctx.Err() != nil {
				return
			}
			c.mu.Lock()
			record(e)
			c.mu.Unlock()
			async.Signal(c.wake)
		})
	})
}

// snapshot copies the states with their evidence as it stands now, and says whether any has lapsed.
func (c *collector) snapshot() (states []tierState, lapsed bool) {
	states = slices.Clone(c.states)
	c.mu.Lock()
	for i := range states {
		states[i].members, states[i].findings = slices.Clone(states[i].members), c.findings.All()
	}
	c.mu.Unlock()
	for _, b := range states {
		for j := range b.members {
			e := &b.members[j].Evidence
			wasFinal := e.Settled()
			*e = e.Check()
			if n := &b.members[j]; n.stops {
				n.own = n.own.Check()
			}
			lapsed = lapsed || wasFinal && !e.Settled()
			if c.reachedIsEnough && e.State == StateExpired {
				e.Mark(StateObserved, nil)
				e.Basis = ByPosition
			}
		}
	}
	return states, lapsed
}

func (c *collector) report(verdict Verdict, states []tierState, tallies []tally, unfinished []*cause.Cause) Report {
	s := &summary{
		verdict: verdict, version: c.q.VersionText(), asked: c.q.Version, expect: c.q.Expect, advises: c.q.asksToStop(),
		served: c.q.forTiers().AwaitsEffect(c.q.Resolved), states: states, tallies: tallies, unfinished: append(unfinished, c.awaited...),
	}
	r := Report{
		OK: verdict == VerdictObserved, Verdict: verdict, ResourceVersion: s.version, Expect: c.q.Expect,
		Tiers: make([]TierReport, len(tallies)), Warnings: s.warnings(),
	}
	if verdict == VerdictDiverged && c.q.Key+c.q.Name != "" {
		r.suspects = []findings.Suspect{{Key: c.q.Key, Resource: c.q.Resource, Namespace: c.q.Namespace, Name: c.q.Name}}
	}
	leftOut := narrowed(states)
	for i := range tallies {
		r.Tiers[i] = tallies[i].TierReport
		// A report that is kept must not keep sessions, and their history, in memory.
		states[i].members, states[i].roster.Members = nil, nil
	}
	return r.Because(s).Narrow(leftOut...)
}

// narrowed lists what the rosters, and the evidence that counted, leave out.
func narrowed(states []tierState) (clauses []*cause.Cause) {
	for i := range states {
		clauses = append(clauses, states[i].roster.Narrowed...)
		for j := range states[i].members {
			if e := &states[i].members[j].Evidence; e.State == StateObserved && e.Narrowed != nil {
				clauses = append(clauses, e.Narrowed)
			}
		}
	}
	return clauses
}
