package health

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/quorum"
	"github.com/rvobserver/rvobserver/observer"
)

func (m *Monitor) stateOf(g *group, who *member, lag time.Duration, now time.Time) (observer.State, *cause.Cause) {
	maxLag, p := m.settings.MaxLag, who.probe
	// An election fails a probe or two, so a member that has passed before gets the allowed lag to pass again.
	failing := !p.failingSince.IsZero() && (!p.passed || now.Sub(p.failingSince) > maxLag)
	probed := p.last.Cause
	explained := p.last.State == observer.StateBehind && probed != nil
	switch finding, diverged := g.record.Of(who.subject); {
	case diverged:
		return observer.StateDiverged, finding.Cause
	case who.duplicate:
		return observer.StateDuplicate, cause.SameMemberAs("another endpoint")
	case !who.feed.Tried:
		return observer.StatePending, who.feed.Cause
	case !who.feed.Up:
		return cmp.Or(who.feed.State, observer.StateUnreachable), who.feed.Cause
	case len(who.feed.Alarms) > 0:
		return observer.StateUnready, cause.AlarmsRaised(who.feed.Alarms)
	case lag > maxLag && explained:
		return observer.StateBehind, probed.Within("%s: %s", cause.Lagging(maxLag))
	case lag > maxLag:
		return observer.StateBehind, cause.Lagging(maxLag)
	case failing && (explained || p.last.State == observer.StateDenied):
		return p.last.State, probed
	case failing:
		return observer.StateBehind, cause.NotCurrent
	case !p.passed && m.awaited[g.tier] > 0:
		return observer.StatePending, nil
	}
	return StateCurrent, nil
}

// markDuplicates leaves each member one vote. It goes to the address that probes count, else to one that is up.
func (g *group) markDuplicates() {
	rank := func(m *member) int {
		switch {
		case m.probe.last.State == observer.StateDuplicate:
			return 2
		case !m.feed.Up:
			return 1
		}
		return 0
	}
	listed := slices.DeleteFunc(slices.Clone(g.members), func(m *member) bool { return !m.listed })
	slices.SortFunc(listed, func(a, b *member) int { return cmp.Or(rank(a)-rank(b), strings.Compare(a.key(), b.key())) })
	var ids []string
	for i, m := range listed {
		ids = append(ids, m.feed.Member.ID)
		m.duplicate = m.probe.last.State == observer.StateDuplicate || quorum.Owner(ids, i) != i
	}
}

func (m *member) name() string {
	id := m.feed.Member
	return strings.ToValidUTF8(cmp.Or(id.Name, id.ID, m.key()), "\uFFFD")
}
