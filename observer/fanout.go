package observer

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// graceAfterNo is how long an early no waits for connected members, to name the right cause.
	graceAfterNo = time.Second
	// recheckEvery paces the counts that no news brings about: of lapsed evidence, and for progress.
	recheckEvery = 200 * time.Millisecond
)

// fanout is an inquiry that has to wait for its members.
type fanout struct {
	*inquiry
	calls   []call
	running sync.WaitGroup
	// news has room for one signal: something has changed since the last count.
	news           chan struct{}
	grace, recheck <-chan time.Time
	graceOver      bool
}

// call is the asking of one roster.
type call struct {
	ctx    context.Context
	cancel context.CancelFunc
	// parked holds the members that have no goroutine, and are asked again at each count.
	parked []parked
}

type parked struct {
	seat   *seat
	member Member
	stop   func()
}

// wait counts again after each piece of news, until there is an answer.
func (in *inquiry) wait(ctx context.Context) {
	f := &fanout{inquiry: in, calls: make([]call, len(in.tiers)), news: make(chan struct{}, 1)}
	defer f.running.Wait()
	ctx, cancel := context.WithDeadline(ctx, in.start.Add(in.q.Timeout))
	defer cancel()
	for i := range f.calls {
		f.call(ctx, i)
		defer f.calls[i].hangUp()
	}
	for f.step(ctx); in.answer.Verdict == ""; f.step(ctx) {
		select {
		case <-f.news:
		case <-f.recheck:
		case <-f.grace:
			f.graceOver = true
		case <-ctx.Done():
		case <-in.ballots[0].roster.Changed:
		case <-in.ballots[len(in.ballots)-1].roster.Changed: // there are at most two tiers
		}
	}
}

// step makes one count, and sets the answer if it is time for one.
func (f *fanout) step(ctx context.Context) {
	late := ctx.Err() != nil
	for i := range f.calls {
		if !late && closed(f.ballots[i].roster.Changed) {
			if err := f.relist(ctx, i); err != nil {
				f.answer = Refusal(err)
				return
			}
		}
		f.poll(&f.calls[i])
	}

	ballots, lapsed := f.snapshot()
	verdict, settled, tallies := decide(ballots, late)
	// Checked after the snapshot, since the evidence in it may be what revealed a new member.
	if slices.ContainsFunc(ballots, func(b ballot) bool { return closed(b.roster.Changed) }) {
		if settled = false; verdict == VerdictObserved {
			verdict = VerdictTimeout
		}
	}
	no := settled && verdict != VerdictObserved
	if late || settled && !f.holdsOut(verdict, tallies) || no && f.graceOver && !f.q.WaitAll {
		f.answer = f.report(verdict, ballots, tallies)
		return
	}
	if no && f.grace == nil {
		f.grace = time.After(graceAfterNo)
	}
	if f.q.Progress != nil {
		f.q.Progress(f.report(VerdictTimeout, ballots, tallies))
	}
	if f.recheck = nil; lapsed || f.q.Progress != nil {
		f.recheck = time.After(recheckEvery)
	}
}

// relist starts over on a tier whose membership has changed.
func (f *fanout) relist(ctx context.Context, i int) error {
	f.calls[i].hangUp()
	if err := f.list(i); err != nil {
		return err
	}
	f.call(ctx, i)
	return checkStopping(f.q.Stopping, f.ballots)
}

func (f *fanout) call(ctx context.Context, i int) {
	b, c := &f.ballots[i], &f.calls[i]
	c.ctx, c.cancel = context.WithCancel(ctx)
	c.parked = make([]parked, 0, len(b.seats))
	for j, member := range b.roster.Members {
		if s := &b.seats[j]; s.Evidence.State != StateStopping {
			c.parked = append(c.parked, parked{seat: s, member: member})
		}
	}
}

func (c *call) hangUp() {
	c.cancel()
	for _, p := range c.parked {
		p.unpark()
	}
	c.parked = nil
}

func (p parked) unpark() {
	if p.stop != nil {
		p.stop()
	}
}

// poll asks the parked members again, and gives a goroutine to each that needs one.
func (f *fanout) poll(c *call) {
	still := c.parked[:0]
	for _, p := range c.parked {
		if waiter, ok := p.member.(Waiter); ok {
			if e, stop, ok := waiter.Wait(f.q.Claim, f.news); ok {
				f.record(p.seat, e)
				still = append(still, parked{p.seat, p.member, stop})
				continue
			}
		}
		p.unpark()
		f.observe(c.ctx, p.seat, p.member)
	}
	c.parked = still
}

func (f *fanout) observe(ctx context.Context, s *seat, member Member) {
	// What was recalled held only at that moment.
	if s.Evidence.State == StateObserved && s.Evidence.Recheck == nil {
		s.Evidence = Evidence{}
	}
	f.running.Go(func() {
		member.Observe(ctx, f.q.Claim, func(e Evidence) {
			// What a member says while it is being cut short is about us, not about it.
			if ctx.Err() != nil {
				return
			}
			f.mu.Lock()
			f.record(s, e)
			f.mu.Unlock()
			select {
			case f.news <- struct{}{}:
			default:
			}
		})
	})
}

// snapshot copies the ballots with their evidence as it stands now, and says whether any has lapsed.
func (f *fanout) snapshot() (ballots []ballot, lapsed bool) {
	ballots = slices.Clone(f.ballots)
	f.mu.Lock()
	for i := range ballots {
		ballots[i].seats = slices.Clone(ballots[i].seats)
	}
	f.mu.Unlock()
	for _, b := range ballots {
		for j := range b.seats {
			if then := b.seats[j].Evidence; then.Recheck != nil {
				now := then.Recheck(then)
				b.seats[j].Evidence, lapsed = now, lapsed || then.final() && !now.final()
			}
		}
	}
	return ballots, lapsed
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
