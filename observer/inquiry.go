package observer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// inquiry is one question on its way to the members.
type inquiry struct {
	q     Question
	tiers []Tier
	start time.Time
	// reachedIsEnough lets a member that is past the version count though it cannot show it.
	reachedIsEnough bool

	// mu guards the evidence in the ballots' seats, once members run.
	mu      sync.Mutex
	ballots []ballot
	// answer has no verdict until the question is over.
	answer Report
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
	if in.fromMemory(); in.answer.Verdict == "" {
		in.wait(ctx)
	}
	return in.answer
}

// fromMemory answers what needs no waiting. Most questions are about a write that the members have shown already.
func (in *inquiry) fromMemory() {
	for i := range in.tiers {
		if err := in.list(i); err != nil {
			in.answer = Refusal(err)
			return
		}
	}
	if err := checkStopping(in.q.Stopping, in.ballots); err != nil {
		in.answer = Refusal(err)
	} else if verdict, _, tallies := decide(in.ballots, false); verdict == VerdictObserved && !in.holdsOut(verdict, tallies) {
		in.answer = in.report(verdict, in.ballots, tallies)
	}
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

// holdsOut reports whether a settled verdict should still wait for somebody.
func (in *inquiry) holdsOut(verdict Verdict, tallies []tally) bool {
	return slices.ContainsFunc(tallies, func(t tally) bool {
		return in.q.WaitAll && !t.heardOut || verdict != VerdictObserved && t.awaited
	})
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
