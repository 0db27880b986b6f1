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
	"github.com/rvobserver/rvobserver/observer"
)

// A scrub after one that failed waits earlyRest times as long as the last took, and each further failure doubles that.
const earlyRest = 10

// scrubber decides when to scrub.
type scrubber struct {
	*Monitor
	// ended and took are of the last scrub. failures counts those in a row that did not get through.
	ended    time.Time
	took     time.Duration
	failures int
	// found says that the last one left a finding. Its status is out of date once that has ended.
	found bool
	// tried is when one was last due.
	tried time.Time
}

func (s *scrubber) due() bool {
	interval, since := s.currentSettings().ScrubInterval, time.Since(s.ended)
	retry := s.failures > 0 && since>>(s.failures-1) >= max(earlyRest*s.took, shortestPause)
	repaired := s.found && !s.anyFinding() && since >= max(s.took, shortestPause)
	if interval <= 0 || since < max(interval-s.took, s.took) && !retry && !repaired || time.Since(s.tried) < tick {
		return false
	}
	s.tried = time.Now()
	why := s.Status().unfitForScrub()
	// The members may have become fit only just now, and their other comparisons come first.
	if jobs, _ := s.nextJobs(forScrub, true); len(jobs) > 0 {
		return false
	}
	s.updateScrub(func(status *ScrubStatus) { status.Postponed, status.Running = why, why == "" })
	return why == ""
}

func (s *scrubber) anyFinding() bool {
	return slices.ContainsFunc(s.record.All(), func(f findings.Finding) bool { return f.Source == findings.Compared })
}

// unfitForScrub names a member that is down or behind. The others have no strength to spare then.
func (s Status) unfitForScrub() string {
	for _, t := range s.Tiers {
		for _, m := range t.Members {
			if m.State != observer.StateDuplicate && (!m.Up || !keepsUp(m.State)) {
				return fmt.Sprintf("%s is %s", m.Name, m.State)
			}
		}
	}
	return ""
}

// run leaves the scrub due if ctx ends.
func (s *scrubber) run(ctx context.Context) {
	s.mu.Lock()
	j := s.newJob("", func(g *group) bool { return !s.forCallers(g.resource, g.namespace) })
	opts := observer.DiffOptions{Rate: observer.DefaultDiffRate, Limit: observer.DefaultDiffLimit, Gentle: true}
	if c := s.defaultClaim; s.etcd == nil && c.Resource != "" { // There is nothing else to compare.
		opts.Resources, opts.Namespace = []string{c.Resource}, c.Namespace
	}
	s.mu.Unlock()
	scrubCtx, giveUp := context.WithCancel(ctx)
	var watching sync.WaitGroup
	var givenUp string
	watching.Go(func() {
		defer giveUp()
		for givenUp == "" && async.Pause(scrubCtx, tick) {
			givenUp = s.Status().unfitForScrub()
		}
	})
	report := s.observer.Diff(scrubCtx, opts)
	giveUp()
	watching.Wait()
	if ctx.Err() != nil {
		s.updateScrub(func(status *ScrubStatus) { status.Running = false })
		return
	}
	s.mu.Lock()
	s.recordFindings(j, report.Scopes, report.Differences)
	s.mu.Unlock()
	s.ended, s.took, s.found = time.Now(), time.Since(j.began), s.anyFinding()
	failed := len(report.Scopes) == 0
	var compared int64
	var differences int
	for _, scope := range report.Scopes {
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
	s.cfg.Logger.Log(level, "scrub ended", zap.String("cluster", s.cfg.Cluster),
		zap.String("verdict", string(report.Verdict)), zap.String("reason", message))
}

func readWhole(scope observer.DiffScope) bool {
	return scope.Finished && !slices.ContainsFunc(scope.Members, func(m observer.MemberReport) bool {
		return m.State != observer.StateEqual && m.State != observer.StateDiverged && m.State != observer.StateDuplicate
	})
}

// updateScrub changes the status, if the scrub is on.
func (m *Monitor) updateScrub(change func(*ScrubStatus)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.scrub != nil {
		change(m.scrub)
	}
}
