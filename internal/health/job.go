package health

import (
	"context"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// job is one comparison of some groups of a tier, among their members that answer.
type job struct {
	tier  observer.TierName
	opts  observer.DiffOptions
	parts []part
	// standing are the findings from before it began, which are all that it can end.
	standing []findings.Finding
	began    time.Time
}

// part is a member in a job, as it was when that began.
type part struct {
	*member
	group    *group
	subject  findings.Subject
	restarts int
}

// newJob needs m.mu.
func (m *Monitor) newJob(name observer.TierName, covers func(*group) bool) *job {
	j := &job{tier: name, standing: m.record.All(), began: time.Now()}
	for _, g := range m.groups {
		for _, who := range g.members {
			if !covers(g) || !m.comparable(g, who) {
				continue
			}
			j.opts.Among = append(j.opts.Among, who.identity())
			j.parts = append(j.parts, part{who, g, who.subject, who.compared.restarts})
		}
	}
	return j
}

// run compares, and records what that has found and whom it has covered.
func (m *Monitor) run(ctx context.Context, j *job) {
	m.begin(j)
	result, unfinished := m.observer.CompareTier(ctx, j.tier, j.opts)
	if ctx.Err() != nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.surveying && unfinished.ReasonOr("") == string(cause.Queued) {
		unfinished = cause.ComparisonStalled(stalledAfter) // No timeout of the reader's would help.
	}
	m.recordFindings(j, result.Scopes, result.Differences)
	for _, p := range j.parts {
		if !p.unchanged() {
			continue
		}
		switch said, got := p.outcome(j, result.Scopes); {
		case said.State == observer.StateEqual, said.State == observer.StateDiverged && m.hasFinding(p.subject):
			p.compared.succeeded(got, p.alone(result.Scopes), result.Narrowed)
		case p.compared.Coverage >= got, p.group.isLearner(p.member): // The job was for the sake of another.
		case said.Cause == nil:
			p.compared.failed(observer.StatePending, unfinished.For(m.audience), time.Since(j.began))
		case said.State == observer.StateDenied && m.surveying:
			p.compared.failed(said.State, cause.ComparisonDenied(said.Cause).For(m.audience), time.Since(j.began))
		default:
			p.compared.failed(said.State, said.Cause.For(m.audience), time.Since(j.began))
		}
	}
	for _, g := range m.groups {
		g.doubtLoners()
	}
	m.publishCoverage()
}

// begin has the caches compared again after an etcd member that is new or has restarted,
// since a restore or a repair may have changed what they are caches of.
func (m *Monitor) begin(j *job) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var first bool
	for _, p := range j.parts {
		first = p.unchanged() && p.compared.begin() || first
		if j.tier == observer.APIServer && !p.probe.passed {
			p.group.comparedAt = j.began
		}
	}
	if first && j.tier == observer.Etcd && !m.surveying {
		m.forgetCaches()
		m.publishCoverage()
	}
}

func (m *Monitor) hasLostMember(j *job) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(j.parts, func(p part) bool { return !p.listed })
}

func (p part) unchanged() bool {
	return p.member.subject == p.subject && p.compared.restarts == p.restarts
}

// in returns what a scope says of the member.
func (p part) in(scope observer.DiffScope) (observer.MemberReport, bool) {
	i := slices.IndexFunc(scope.Members, func(said observer.MemberReport) bool { return p.group.is(p.member, said) })
	if i < 0 || !p.group.answers(observer.TierReport{Tier: scope.Tier, Resource: scope.Resource}) {
		return observer.MemberReport{}, false
	}
	return scope.Members[i], true
}

// alone reports whether it was the only voter of its etcd cluster that was read.
func (p part) alone(scopes []observer.DiffScope) bool {
	return p.group.tier == observer.Etcd && slices.ContainsFunc(scopes, func(scope observer.DiffScope) bool {
		_, found := p.in(scope)
		return found && votersIn(scope, observer.StateEqual)+votersIn(scope, observer.StateDiverged) == 1
	})
}

// outcome returns the worst that the scopes say of the member, and how much of it they were to read.
func (p part) outcome(j *job, scopes []observer.DiffScope) (worst observer.MemberReport, got findings.Coverage) {
	got = findings.Values
	if j.tier == observer.Etcd && j.opts.Depth == tier.Versions {
		got = findings.Versions
	}
	for _, scope := range scopes {
		said, found := p.in(scope)
		if found && (worst.State == "" || tier.Worse(said.State, worst.State)) {
			worst = said
		}
		if found && scope.ByHash {
			got = findings.Values
		}
	}
	return worst, got
}

func (m *Monitor) hasFinding(s findings.Subject) bool {
	return slices.ContainsFunc(m.record.All(), func(f findings.Finding) bool { return f.Subject == s && f.Source == findings.Compared })
}
