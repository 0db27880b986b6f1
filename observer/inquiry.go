package observer

import (
	"context"
	"errors"
	"fmt"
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

// inquiry is the fan-out of one question.
type inquiry struct {
	q     Question
	tiers []Tier
	start time.Time
	// reachedIsEnough lets a member that is past the version count though it cannot show it.
	reachedIsEnough bool

	mu      sync.Mutex
	ballots []ballot
	// news has room for one signal: something has changed since the last count.
	news chan struct{}
}

func (o *Observer) newInquiry(q Question, tiers []Tier, start time.Time) *inquiry {
	in := &inquiry{q: q, tiers: tiers, start: start, ballots: make([]ballot, len(tiers))}
	for i, tier := range tiers {
		name := tier.Name()
		in.ballots[i] = ballot{tier: name, quorum: q.Quorum.For(name), minimum: o.minMembers[name], stopping: len(q.Stopping) > 0}
	}
	return in
}

func (in *inquiry) run(ctx context.Context) Report {
	for i := range in.tiers {
		if err := in.list(i); err != nil {
			return Refusal(err)
		}
	}
	if err := checkStopping(in.q.Stopping, in.ballots); err != nil {
		return Refusal(err)
	}
	// Most questions are about a write that the members have shown already.
	if verdict, _, tallies := decide(in.ballots, false); verdict == VerdictObserved && !in.holdsOut(verdict, tallies) {
		return in.report(verdict, in.ballots, tallies)
	}
	return in.wait(ctx)
}

// list seats the present members of tier i, with what they can say from memory.
func (in *inquiry) list(i int) error {
	roster, err := in.tiers[i].Members(in.q)
	if errors.Is(err, ErrInvalid) {
		return err
	} else if err != nil {
		return fmt.Errorf("%s: %w", in.ballots[i].tier, err)
	}
	seats := make([]seat, len(roster.Members))
	for j, member := range roster.Members {
		s := &seats[j]
		s.Identity = member.Describe()
		if roster.Unknown == "" && slices.ContainsFunc(in.q.Stopping, s.goesBy) {
			s.Evidence.State = StateStopping
		} else if recaller, ok := member.(Recaller); ok {
			if e, ok := recaller.Recall(in.q.Claim); ok {
				in.record(s, e)
			}
		}
	}
	in.ballots[i].roster, in.ballots[i].seats = roster, seats
	return nil
}

func (in *inquiry) record(s *seat, e Evidence) {
	if in.reachedIsEnough && e.State == StateExpired {
		e.State, e.Basis, e.Message = StateObserved, ByPosition, ""
	}
	if e.State != s.Evidence.State {
		s.elapsed = secondsSince(in.start)
	}
	s.Evidence = e
}

// wait asks the members, and counts again after each piece of news.
func (in *inquiry) wait(ctx context.Context) Report {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithDeadline(ctx, in.start.Add(in.q.Timeout))
	defer cancel()

	in.news = make(chan struct{}, 1)
	stops := make([]context.CancelFunc, len(in.tiers))
	for i := range in.tiers {
		stops[i] = in.ask(ctx, i, &running)
	}
	var grace <-chan time.Time
	for graceOver := false; ; {
		late := ctx.Err() != nil
		for i := range in.tiers {
			if late || !closed(in.ballots[i].roster.Changed) {
				continue
			}
			stops[i]()
			if err := in.list(i); err != nil {
				return Refusal(err)
			}
			if err := checkStopping(in.q.Stopping, in.ballots); err != nil {
				return Refusal(err)
			}
			stops[i] = in.ask(ctx, i, &running)
		}

		ballots, lapsed := in.snapshot()
		// Checked after the snapshot, since the evidence in it may be what revealed a new member.
		outdated := slices.ContainsFunc(ballots, func(b ballot) bool { return closed(b.roster.Changed) })
		if outdated && !late {
			continue
		}
		verdict, settled, tallies := decide(ballots, late)
		if outdated && verdict == VerdictObserved {
			verdict = VerdictTimeout
		}
		if late || settled && (!in.holdsOut(verdict, tallies) || graceOver && verdict != VerdictObserved && !in.q.WaitAll) {
			return in.report(verdict, ballots, tallies)
		}
		if settled && verdict != VerdictObserved && grace == nil {
			grace = time.After(graceAfterNo)
		}
		if in.q.Progress != nil {
			in.q.Progress(in.report(VerdictTimeout, ballots, tallies))
		}
		var recheck <-chan time.Time
		if lapsed || in.q.Progress != nil {
			recheck = time.After(recheckEvery)
		}
		select {
		case <-in.news:
		case <-recheck:
		case <-grace:
			graceOver = true
		case <-ctx.Done():
		case <-in.ballots[0].roster.Changed:
		case <-in.ballots[len(in.ballots)-1].roster.Changed: // there are at most two tiers
		}
	}
}

// holdsOut reports whether a settled verdict should still wait for somebody.
func (in *inquiry) holdsOut(verdict Verdict, tallies []tally) bool {
	return slices.ContainsFunc(tallies, func(t tally) bool {
		return in.q.WaitAll && !t.heardOut || verdict != VerdictObserved && t.awaited
	})
}

// ask starts every member of tier i, and returns the function that stops them.
func (in *inquiry) ask(ctx context.Context, i int, running *sync.WaitGroup) context.CancelFunc {
	ctx, stop := context.WithCancel(ctx)
	b := in.ballots[i]
	for j, member := range b.roster.Members {
		s := &b.seats[j]
		if s.Evidence.State == StateStopping {
			continue
		}
		running.Go(func() {
			member.Observe(ctx, in.q.Claim, func(e Evidence) {
				// What a member says while it is being cut short is about us, not about it.
				if ctx.Err() != nil {
					return
				}
				in.mu.Lock()
				in.record(s, e)
				in.mu.Unlock()
				select {
				case in.news <- struct{}{}:
				default:
				}
			})
		})
	}
	return stop
}

// snapshot copies the ballots with their evidence as it stands now, and says whether any has lapsed.
func (in *inquiry) snapshot() (ballots []ballot, lapsed bool) {
	ballots = slices.Clone(in.ballots)
	in.mu.Lock()
	for i := range ballots {
		ballots[i].seats = slices.Clone(ballots[i].seats)
	}
	in.mu.Unlock()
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

func (in *inquiry) report(verdict Verdict, ballots []ballot, tallies []tally) Report {
	r := Report{
		OK: verdict == VerdictObserved, Verdict: verdict,
		ResourceVersion: in.q.versionText(), Expect: in.q.Expect,
		Message: describe(in.q.Claim, ballots, tallies),
		Tiers:   make([]TierReport, len(tallies)),
	}
	for i, t := range tallies {
		r.Tiers[i] = t.TierReport
	}
	return r
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
