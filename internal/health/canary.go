package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// CanaryTidyTimeout is how long Canary may go on past its timeout, or the end of its context, to remove its write.
const CanaryTidyTimeout = 2 * time.Second

// Canary makes one write of its own, gates it as q says, and removes it. It takes the quorum,
// timeout, tier, WaitAll and Progress from q, and needs no Run.
//
// On apiservers the write is a Lease, which proves only its own cache. The report then
// has an item for it, and one for latest of each of Config.Resources and of q's resource.
func (m *Monitor) Canary(ctx context.Context, q observer.Question) observer.Report {
	start := time.Now()
	q.Timeout = cmp.Or(q.Timeout, observer.DefaultTimeout)
	writer, where := m.canaryWriter(q.Tier)
	if writer == nil {
		return observer.Refusal(tier.Invalidf("tier", "no %.40s tier is configured", cmp.Or(q.Tier, "etcd or apiserver")))
	}
	writeCtx, cancel := context.WithTimeout(ctx, q.Timeout)
	defer cancel()
	claim, tidy, err := writer.Canary(writeCtx, where)
	if tidy != nil {
		defer func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), CanaryTidyTimeout)
			defer cancel()
			tidy(ctx)
		}()
	}
	if err != nil {
		report := observer.Refusal(fmt.Errorf("%s: the canary could not write: %w", writer.Name(), err))
		report.ElapsedSeconds = seconds(time.Since(start))
		return report
	}

	gate := observer.Question{Claim: claim, Quorum: q.Quorum, Tier: q.Tier, SkipHash: true, SkipServed: true, WaitAll: q.WaitAll, Progress: q.Progress}
	gate.Timeout = max(q.Timeout-time.Since(start), time.Millisecond)
	questions := []observer.Question{gate}
	if writer.Name() == observer.APIServer {
		resources := m.cfg.Resources
		if q.Resource != "" && !slices.Contains(resources, q.Resource) {
			resources = append(slices.Clip(resources), q.Resource)
		}
		for _, resource := range resources {
			gate.Claim, gate.Tier, gate.Progress = observer.Claim{Latest: true, Resource: resource}, observer.APIServer, nil
			questions = append(questions, gate)
		}
	}
	items := async.Map(questions, func(q observer.Question) observer.Report { return m.observer.Observe(ctx, q) })
	report := items[0]
	if len(items) > 1 {
		for i, q := range questions {
			items[i].Resource, items[i].Namespace, items[i].Name = q.Resource, q.Namespace, q.Name
		}
		report = observer.Combine(items)
	}
	report.ElapsedSeconds = seconds(time.Since(start))
	return report
}

// canaryWriter prefers apiservers, whose write passes through both tiers.
func (m *Monitor) canaryWriter(only observer.TierName) (writer tier.Backend, where string) {
	for _, t := range m.tiers {
		switch name := t.Name(); {
		case only != "" && name != only:
		case name == observer.APIServer:
			return t, m.cfg.CanaryNamespace
		default:
			writer, where = t, m.cfg.CanaryPrefix
		}
	}
	return writer, where
}

// runCanary keeps to the interval as it changes.
func (m *Monitor) runCanary(ctx context.Context) {
	var last time.Time
	for {
		s := m.currentSettings()
		var due <-chan time.Time
		if s.CanaryInterval > 0 {
			due = time.After(time.Until(last.Add(s.CanaryInterval)))
		}
		select {
		case <-ctx.Done():
			return
		case <-m.applied:
			continue
		case <-due:
		}
		last = time.Now()
		report := m.Canary(ctx, observer.Question{Quorum: s.Quorum, Timeout: s.Timeout})
		if ctx.Err() != nil {
			return
		}
		m.noteCanary(report)
	}
}

func (m *Monitor) noteCanary(r observer.Report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.canary
	if c == nil {
		return
	}
	c.LastRun, c.OK, c.Verdict, c.Message = time.Now(), r.OK, r.Verdict, ""
	if r.OK {
		c.LastSuccess = c.LastRun
	} else {
		c.Message = deciding(r).Message // The canary's question holds no caller's text.
	}
}
