package health

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// SurveyOptions say how a survey compares the members. The fields are as in a Question and in DiffOptions.
type SurveyOptions struct {
	SkipHash, OpenEnded bool
	Progress            func(observer.DiffProgress)
}

// Survey is Run for a program that only wants one Status: it returns as soon as every member
// has been heard out and compared, or after Settings.Timeout. It writes nothing.
func (m *Monitor) Survey(ctx context.Context, opts SurveyOptions) Status {
	m.mu.Lock()
	timeout := m.settings.Timeout
	m.surveying, m.positionsAlone, m.audience = true, opts.SkipHash, cause.Command
	m.mu.Unlock()
	s := survey{Monitor: m, opts: opts, timeout: timeout, deadline: time.Now().Add(timeout), heard: make(chan struct{})}

	var probing, comparing sync.WaitGroup
	for _, q := range m.probes() {
		q.Timeout = timeout
		probing.Go(func() { m.probeAll(ctx, q) })
	}
	for _, t := range m.tiers {
		if !opts.SkipHash {
			comparing.Go(func() { s.compare(ctx, t.Name()) })
		}
	}
	comparing.Go(func() { s.readLock(ctx) })
	probing.Wait()
	for m.Status().pending() && time.Now().Before(s.deadline) && async.Pause(ctx, tick/10) {
	}
	close(s.heard)
	comparing.Wait()
	status := m.Status()
	status.giveUpOnPending()
	return status
}

type survey struct {
	*Monitor
	opts     SurveyOptions
	timeout  time.Duration
	deadline time.Time
	// heard is closed once the probes are over.
	heard chan struct{}
}

// compare does not wait for the probes, since that of a member that is down takes all the time there is.
// It compares again if a member turns out to be current after all.
func (s survey) compare(ctx context.Context, name observer.TierName) {
	for ctx.Err() == nil && time.Now().Before(s.deadline) {
		last := async.Closed(s.heard)
		if j := s.nextJob(name, last); j != nil {
			if s.opts.OpenEnded {
				j.opts.Timeout = s.timeout
				async.Advance(ctx)
			}
			s.run(ctx, j)
			continue
		}
		if last {
			return
		}
		select {
		case <-s.heard:
		case <-time.After(tick / 10):
		}
	}
}

// nextJob gives the members half of the time to be heard, so that one comparison serves them all.
func (s survey) nextJob(name observer.TierName, last bool) *job {
	s.refresh()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.groups {
		if g.tier == name && !last && time.Until(s.deadline) > s.timeout/2 && s.awaitsMember(g) {
			return nil
		}
	}
	j := s.newJob(name, func(g *group) bool { return g.tier == name })
	if !slices.ContainsFunc(j.parts, func(p part) bool { return !p.compared.begun }) {
		return nil
	}
	j.opts.Depth, j.opts.Limit, j.opts.Progress = tier.Versions, 1, s.opts.Progress
	j.opts.AskedAt = s.deadline.Add(-s.timeout)
	j.opts.Timeout, j.opts.OpenEnded = time.Until(s.deadline), s.opts.OpenEnded
	return j
}

// giveUpOnPending words a member that has had its time, and has no other cause, as a check does.
func (s Status) giveUpOnPending() {
	for _, t := range s.Tiers {
		for i := range t.Members {
			if m := &t.Members[i]; m.State == observer.StatePending && m.Message == "" {
				m.set(observer.StateUnreachable, cause.SilentAtDeadline)
			}
		}
	}
}

func (s Status) pending() bool {
	return slices.ContainsFunc(s.Tiers, func(t TierStatus) bool {
		return len(t.Members) == 0 || slices.ContainsFunc(t.Members, func(m MemberStatus) bool { return m.State == observer.StatePending })
	})
}
