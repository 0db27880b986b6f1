package health

import (
	"context"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/observer"
)

// rereadEvery paces the reads of a wrong key, while nothing suggests that its member has been repaired.
const rereadEvery = 2 * time.Second

// followRepairs ends each finding about an etcd member's past once it agrees with the others about the keys written there.
// Any other takes a comparison to end, which is spared for as long as the member has one known key or object wrong.
func (m *Monitor) followRepairs(ctx context.Context) {
	for async.Pause(ctx, tick) {
		for _, f := range m.record.All() {
			switch who := m.standingOf(f.Subject); {
			case !f.Lasts() || !who.live || !f.InDoubt && time.Since(f.ReadAt) < rereadEvery:
			case f.EndsByComparison():
				m.confirm(ctx, f)
			case f.LookedUp < len(f.Versions):
				m.lookUpSuspects(ctx, f, who)
			default:
				m.reread(ctx, f)
			}
		}
	}
}

// confirm reads the suspect of a comparison's finding, if it has one. One that looks repaired is read no faster for that.
func (m *Monitor) confirm(ctx context.Context, f findings.Finding) {
	if len(f.Suspects) == 0 || !f.Confirmed && time.Since(f.ReadAt) < rereadEvery {
		return
	}
	agrees, wrong := m.readSuspect(ctx, f, f.Suspects[0])
	m.record.Update(f, func(now *findings.Finding) {
		same := slices.Equal(now.Suspects, f.Suspects)
		// Once it agrees, questions wait for the comparison, and no longer blame the member.
		now.InDoubt = now.InDoubt || same && now.Confirmed && agrees
		now.Confirmed = same && wrong
	})
}

// standing is what the search for a repair needs to know of a member.
type standing struct{ live, voting, mainStore bool }

func (m *Monitor) standingOf(s findings.Subject) standing {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, g := range m.groups {
		for _, who := range g.members {
			if who.listed && who.subject == s {
				return standing{who.live, who.feed.Member.Voting, g.store == ""}
			}
		}
	}
	return standing{}
}

// lookUpSuspects adds the keys of the versions that are new. It gives up if agreement about them would not show a repair:
// a learner's keys are never compared, and a large revision may be wrong in a key that was not kept.
func (m *Monitor) lookUpSuspects(ctx context.Context, f findings.Finding, who standing) {
	ctx, cancel := context.WithTimeout(ctx, etcdProbeTimeout)
	defer cancel()
	for _, version := range f.Versions[f.LookedUp:] {
		var keys []string
		var err error
		all := who.voting
		if all && who.mainStore {
			keys, all, err = m.etcd.KeysAt(ctx, version)
		}
		if err != nil {
			m.record.Update(f, func(f *findings.Finding) { f.ReadAt = time.Now() })
			return
		}
		suspects := make([]findings.Suspect, len(keys))
		for i, key := range keys {
			suspects[i].Key = key
		}
		m.record.Update(f, func(now *findings.Finding) {
			if now.LookedUp < len(now.Versions) && now.Versions[now.LookedUp] == version {
				now.LookedUp++
				now.Unknowable = now.Unknowable || !all || len(keys)+len(now.Suspects) == 0
				now.Suspect(suspects...)
			}
		})
	}
}

// reread asks for latest of each suspect. While the first is still wrong, the others are spared.
func (m *Monitor) reread(ctx context.Context, f findings.Finding) {
	agrees := func(s findings.Suspect) bool {
		agrees, _ := m.readSuspect(ctx, f, s)
		return agrees
	}
	if agrees(f.Suspects[0]) && (len(f.Suspects) == 1 || !slices.Contains(async.Map(f.Suspects[1:], agrees), false)) {
		m.record.Repaired(f)
	}
}

// readSuspect asks for latest of one suspect. If the member still has it wrong, the finding is no longer in doubt.
func (m *Monitor) readSuspect(ctx context.Context, f findings.Finding, s findings.Suspect) (agrees, wrong bool) {
	start := time.Now()
	m.record.Update(f, func(f *findings.Finding) { f.ReadAt = start })
	report := m.observer.Observe(ctx, observer.Question{
		Claim: observer.Claim{
			Latest: true, Key: s.Key, Resource: s.Resource, Namespace: s.Namespace, Name: s.Name,
			Expect: observer.ExpectAny, // the members may agree that it is gone
		},
		Tier: f.Tier, SkipServed: true, WaitAll: true, Timeout: etcdProbeTimeout,
	})
	m.eachMember(report, func(who *member, t observer.TierReport, said observer.MemberReport) {
		switch {
		case who.subject != f.Subject:
		case said.State == observer.StateObserved:
			agrees = t.Observed > 1 || t.Total == 1
		case said.State == observer.StateDiverged && who.brokeAt.Before(start):
			wrong = true
			m.record.StillWrong(f.Subject)
		}
	})
	return agrees, wrong
}
