package health

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// A scrub after one that failed waits earlyRest times as long as the last took, and each further failure doubles that.
// After a member's restart or a repair it waits only as long, since the alarm may be false by then. It waits at least shortestRest.
const earlyRest, shortestRest = 10, time.Second

// scrubber decides when to scrub.
type scrubber struct {
	*Monitor
	// ended and took are of the last scrub. failures counts those in a row that did not get through.
	ended    time.Time
	took     time.Duration
	failures int
	// repairLikely is set from when a suspect has looked repaired until the next scrub.
	repairLikely bool
	// settled is when settleDoubts last compared.
	settled time.Time
}

// keepScrubbing runs while the scrub is off too, since only a scrub can end what an earlier one has found.
func (m *Monitor) keepScrubbing(ctx context.Context) {
	s := &scrubber{Monitor: m}
	for async.Pause(ctx, tick) {
		s.settleDoubts(ctx)
		if !s.due(ctx) {
			continue
		}
		why := m.Status().unfitForScrub()
		m.updateScrub(func(status *ScrubStatus) { status.Postponed, status.Running = why, why == "" })
		if why == "" {
			s.run(ctx)
		}
	}
}

func (s *scrubber) due(ctx context.Context) bool {
	for _, f := range s.findings() {
		due := f.InDoubt || time.Since(f.ReadAt) >= rereadEvery
		if due && len(f.Suspects) > 0 && f.Suspects[0] != f.LookedRepaired && s.agreesAbout(ctx, f, f.Suspects[0]) {
			s.record.Update(f, func(now *findings.Finding) { now.LookedRepaired = f.Suspects[0] })
			s.repairLikely = true
		}
	}
	interval, since := s.currentSettings().ScrubInterval, time.Since(s.ended)
	switch {
	case interval > 0 && since >= max(interval-s.took, s.took):
		return true
	case s.repairLikely || slices.ContainsFunc(s.findings(), func(f findings.Finding) bool { return f.InDoubt }):
		return since >= max(s.took, shortestRest)
	}
	rest := max(earlyRest*s.took, shortestRest)
	return s.failures > 0 && interval > 0 && since>>(s.failures-1) >= rest
}

// settleDoubts compares etcd at once and by its hashes, if a member may have been repaired.
// Questions wait for that, and a scrub would keep them waiting for as long as it takes to read every key gently.
func (s *scrubber) settleDoubts(ctx context.Context) {
	inDoubt := func(f findings.Finding) bool { return f.InDoubt && f.Tier == observer.Etcd }
	if !slices.ContainsFunc(s.findings(), inDoubt) || time.Since(s.settled) < shortestRest {
		return
	}
	status := s.Status()
	status.Tiers = slices.DeleteFunc(status.Tiers, func(t TierStatus) bool { return t.Tier != observer.Etcd })
	if status.unfitForScrub() != "" {
		return
	}
	start := time.Now()
	report := s.observer.Diff(ctx, observer.DiffOptions{
		Tier: observer.Etcd, Rate: observer.DefaultDiffRate, Limit: observer.DefaultDiffLimit,
	})
	for _, scope := range report.Scopes {
		s.recordScope(scope, report.Differences, nil, start)
	}
	// The status of the scrub is brought up to date by one of its own.
	s.settled, s.repairLikely = time.Now(), s.currentSettings().ScrubInterval > 0
}

// findings returns those of earlier scrubs, about members that are connected.
func (s *scrubber) findings() []findings.Finding {
	return slices.DeleteFunc(slices.Clone(s.record.All()), func(f findings.Finding) bool {
		return f.Source != findings.Scrub || !s.standingOf(f.Subject).live
	})
}

// unfitForScrub names a member that is down or behind. The others have no strength to spare then.
func (s Status) unfitForScrub() string {
	for _, t := range s.Tiers {
		for _, m := range t.Members {
			fit := []observer.State{StateCurrent, observer.StateDiverged, observer.StateUnready}
			if m.State != observer.StateDuplicate && (!m.Up || !slices.Contains(fit, m.State)) {
				return fmt.Sprintf("%s is %s", m.Name, m.State)
			}
		}
	}
	return ""
}

func (s *scrubber) run(ctx context.Context) {
	start := time.Now()
	scrubCtx, giveUp := context.WithCancel(ctx)
	var watching sync.WaitGroup
	var givenUp string
	watching.Go(func() {
		defer giveUp()
		for givenUp == "" && async.Pause(scrubCtx, tick) {
			givenUp = s.Status().unfitForScrub()
		}
	})
	report := s.observer.Diff(scrubCtx, observer.DiffOptions{
		Timeout: max(s.currentSettings().ScrubInterval, observer.DefaultDiffTimeout),
		Rate:    observer.DefaultDiffRate, Limit: observer.DefaultDiffLimit, Gentle: true,
	})
	giveUp()
	watching.Wait()
	if ctx.Err() != nil {
		return
	}
	s.ended, s.took, s.repairLikely = time.Now(), time.Since(start), false
	failed, stillWrong := len(report.Scopes) == 0, s.stillWrong(ctx)
	var compared int64
	var differences int
	for _, scope := range report.Scopes {
		s.recordScope(scope, report.Differences, stillWrong, start)
		failed = failed || !readWhole(scope)
		compared, differences = compared+scope.Compared, differences+scope.Differences+scope.Renumbered
	}
	if s.failures++; !failed {
		s.failures = 0
	}
	message := report.For(cause.Public).Message
	if failed && givenUp != "" && report.Verdict != observer.VerdictDiverged {
		message = "given up, since " + givenUp
	}
	s.updateScrub(func(status *ScrubStatus) {
		status.Running, status.LastRun, status.ElapsedSeconds = false, s.ended, seconds(s.took)
		status.Verdict, status.Message, status.Warnings = report.Verdict, message, report.Warnings
		if !failed {
			status.LastSuccess = s.ended
		}
		if !failed || report.Verdict == observer.VerdictDiverged {
			status.Compared, status.Differences = compared, differences
		}
	})
	level := zap.WarnLevel
	if report.OK {
		level = zap.DebugLevel
	}
	s.cfg.Logger.Log(level, "scrub ended", zap.String("cluster", s.cfg.Cluster), zap.String("verdict", string(report.Verdict)), zap.String("reason", message))
}

// stillWrong returns the caches that still have their known suspect wrong. A scrub reads a sample, which may have missed it.
func (s *scrubber) stillWrong(ctx context.Context) (caches []findings.Subject) {
	for _, f := range s.findings() {
		if f.Tier == observer.APIServer && len(f.Suspects) > 0 && !s.agreesAbout(ctx, f, f.Suspects[0]) {
			caches = append(caches, f.Subject)
		}
	}
	return caches
}

func readWhole(scope observer.DiffScope) bool {
	return scope.Finished && !slices.ContainsFunc(scope.Members, func(m observer.MemberReport) bool {
		return m.State != observer.StateEqual && m.State != observer.StateDiverged && m.State != observer.StateDuplicate
	})
}

// recordScope brings the standing divergences into line with a scrub that began at start.
// A member is cleared, or blamed in a tie, only if all others were read too.
func (s *scrubber) recordScope(scope observer.DiffScope, differences []observer.Difference, stillWrong []findings.Subject, start time.Time) {
	whole := readWhole(scope)
	asReport := observer.Report{Tiers: []observer.TierReport{{Tier: scope.Tier, Resource: scope.Resource, Members: scope.Members}}}
	s.eachMember(asReport, func(who *member, _ observer.TierReport, said observer.MemberReport) {
		f := findings.Finding{Subject: who.subject, Source: findings.Scrub, Version: scope.Earliest, Cause: cause.FoundByScrub}
		switch tied := said.Reason == string(cause.Tied); {
		case said.State == observer.StateEqual && whole:
			s.record.Update(f, func(old *findings.Finding) { old.LookedRepaired = findings.Suspect{} })
			if !slices.Contains(stillWrong, f.Subject) {
				s.record.Clear(f.Subject, f.Source)
			}
		case said.State == observer.StateDiverged && (whole || !tied):
			if tied {
				f.Cause = cause.InATie(f.Cause)
			}
			s.record.Add(f)
			s.record.Update(f, func(old *findings.Finding) {
				old.Cause, old.Suspects, old.InDoubt = f.Cause, firstSuspect(scope, differences, said.Name), !who.live || who.brokeAt.After(start)
			})
		}
	})
}

// firstSuspect returns a key or object that a member has wrong, if one is known and a question can name it.
func firstSuspect(scope observer.DiffScope, differences []observer.Difference, name string) []findings.Suspect {
	blames := func(side observer.Side) bool {
		return !side.Sound && slices.ContainsFunc(side.Members, func(h tier.Holder) bool { return h.Name == name })
	}
	for _, d := range differences {
		switch {
		case d.Tier != scope.Tier || !slices.ContainsFunc(d.Sides, blames):
		case scope.Resource == "":
			return []findings.Suspect{{Key: string(d.Key)}}
		case d.Resource == scope.Resource:
			return []findings.Suspect{{Resource: d.Resource, Namespace: d.Namespace, Name: d.Name}}
		}
	}
	return nil
}

// updateScrub changes the status, if the scrub is on.
func (m *Monitor) updateScrub(change func(*ScrubStatus)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.scrub != nil {
		change(m.scrub)
	}
}
