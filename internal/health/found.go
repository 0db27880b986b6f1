package health

import (
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// recordFindings brings the standing divergences into line with what a job has found. The caller holds m.mu.
func (m *Monitor) recordFindings(j *job, scopes []observer.DiffScope, differences []observer.Difference) {
	for _, p := range j.parts {
		for _, scope := range scopes {
			switch said, _ := p.in(scope); {
			case said.State == observer.StateEqual && p.unchanged() && p.group.mostAgree(scope):
				for _, f := range j.standing {
					if f.Subject == p.subject && f.EndsByComparison() && j.settles(f, scope) {
						m.record.Repaired(f)
					}
				}
			case said.State != observer.StateDiverged, said.Reason == string(cause.OtherCluster): // The probes follow that.
			case said.Reason == string(cause.Tied) && p.group.lacksVoter(scope) && p.group.hasOutvoted():
				// A member that is known to be wrong does not put another in doubt.
			default:
				m.addFinding(j, p, scope, said, firstSuspect(scope, differences, said.Name))
			}
		}
		if f, found := m.toSettle(p.subject); !found {
			p.recheck = backoff{}
		} else if !f.Confirmed && j.settles(f, observer.DiffScope{}) {
			p.recheck.delay(time.Since(j.began))
		}
	}
}

func (m *Monitor) addFinding(j *job, p part, scope observer.DiffScope, said observer.MemberReport, suspects []findings.Suspect) {
	why := cause.FoundDifferent(said.Cause.For(cause.Public))
	if p.group.resource == resource.Every {
		why = why.Within("in %s, %s", scope.Resource)
	}
	found := findings.Finding{Subject: p.subject, Source: findings.Compared, Version: scope.Earliest, Cause: why}
	m.record.Add(found)
	m.record.Update(found, func(f *findings.Finding) {
		if !slices.Equal(f.Suspects, suspects) {
			p.recheck = backoff{}
		}
		f.Cause, f.Suspects, f.ReadAt, f.Confirmed = why, suspects, time.Time{}, false
		f.ByScrub = f.ByScrub || j.opts.Depth == tier.Everything
	})
	if p.unchanged() {
		m.record.StillWrong(p.subject)
	} else {
		m.record.Disconnected(p.subject)
	}
}

// toSettle returns the finding that the next comparison of s could end. That of an earlier one says most.
func (m *Monitor) toSettle(s findings.Subject) (last findings.Finding, found bool) {
	for _, f := range m.record.All() {
		if f.Subject == s && f.EndsByComparison() {
			last, found = f, true
		}
	}
	return last, found
}

// depthToSettle reads all that the finding may rest on.
func depthToSettle(f findings.Finding) tier.Depth {
	switch {
	case f.Tier == observer.Etcd:
		return tier.Values
	case f.ByScrub:
		return tier.Everything
	}
	return tier.Versions
}

func (j *job) settles(f findings.Finding, scope observer.DiffScope) bool {
	return scope.ByHash || j.opts.Depth <= depthToSettle(f)
}

// mostAgree reports whether most voters were found equal. Fewer could all be wrong alike.
// A cache is held against etcd, so one of two is enough if the other was read and found wrong.
func (g *group) mostAgree(scope observer.DiffScope) bool {
	return !g.lacksVoter(scope) || 2*votersIn(scope, observer.StateEqual) > g.voters()
}

func (g *group) lacksVoter(scope observer.DiffScope) bool {
	return !scope.Finished || votersIn(scope, observer.StateEqual)+votersIn(scope, observer.StateDiverged) < g.voters()
}

func votersIn(scope observer.DiffScope, state observer.State) (n int) {
	for _, said := range scope.Members {
		if said.Voting && said.State == state {
			n++
		}
	}
	return n
}

func (g *group) voters() (n int) {
	for _, who := range g.members {
		if who.listed && who.feed.Member.Voting && !who.duplicate {
			n++
		}
	}
	return n
}

func (g *group) hasOutvoted() bool {
	return slices.ContainsFunc(g.members, func(who *member) bool {
		f, found := g.record.Of(who.subject)
		return g.outvoted(who) || found && f.Source == findings.Compared && f.Cause.Reason != cause.Tied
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
	if scope.Resource == "" && scope.EarliestKey != "" {
		return []findings.Suspect{{Key: string(scope.EarliestKey)}}
	}
	return nil
}
