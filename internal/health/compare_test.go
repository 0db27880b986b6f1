package health

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// large is a store that is not hashed.
var large = map[tier.Depth]time.Duration{tier.Versions: 5 * time.Second, tier.Values: 20 * time.Second}

// wantCompared checks the depths of the comparisons since the last call.
func (f *fakeTier) wantCompared(want ...tier.Depth) {
	f.t.Helper()
	f.change(func() {
		if !slices.Equal(f.compared, want) {
			f.t.Errorf("comparisons of the depths %v, want %v", f.compared, want)
		}
		f.compared = nil
	})
}

// wantCoverage checks what the questions are shown of each member.
func (f *fakeTier) wantCoverage(want ...findings.Coverage) {
	f.t.Helper()
	var got []findings.Coverage
	for _, c := range f.record.Comparisons() {
		got = append(got, c.Coverage)
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("coverage %v, want %v", got, want)
	}
}

func (f *fakeTier) restart(m *fakeMember) {
	f.stop(m)
	pass(time.Second)
	f.begin(m, f.committed)
	pass(time.Second)
}

const never, outdated, versions, values = findings.Uncompared, findings.Outdated, findings.Versions, findings.Values

func TestTheServiceCompares(t *testing.T) {
	bubble(t, "once at the start, and not again while nothing happens", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 3, Config{})
		pass(3 * time.Minute)
		f.wantCompared(tier.Versions)
		f.wantCoverage(values, values, values)
	})
	bubble(t, "a large store by its versions and then its values, and is not healthy before", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 2, Config{})
		f.takes = large
		f.run()
		pass(time.Second)
		f.want(false, current, current)
		if s := f.monitor.Status(); !s.Tiers[0].Healthy || len(s.Uncompared) != 1 {
			t.Errorf("want a quorum, and a reason: %+v", s)
		}
		pass(5 * time.Second)
		f.want(true, current, current)
		f.wantCoverage(versions, versions)
		pass(20 * time.Second)
		f.wantCoverage(values, values)
		f.wantCompared(tier.Versions, tier.Values)
	})
	bubble(t, "those that answer, and then a member that was down at the start", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 3, Config{Settings: Settings{Quorum: observer.Quorums{Etcd: observer.Majority}}})
		late := f.members[2]
		late.damaged = true
		f.stop(late)
		f.run()
		pass(time.Second)
		f.want(true, current, current, unreachable)
		f.wantCoverage(values, values, never)
		f.begin(late, f.committed)
		pass(3 * time.Second)
		f.want(false, current, current, diverged)
	})
	bubble(t, "again a member that had nobody to differ from, and was behind when the others came", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 3, Config{})
		first := f.members[0]
		f.stop(f.members[1], f.members[2])
		f.run()
		pass(3 * time.Minute)
		f.wantCompared(tier.Versions)
		f.change(func() { first.cutOff, first.damaged, first.unnamed = true, true, true })
		pass(time.Minute)
		f.begin(f.members[1], f.committed)
		f.begin(f.members[2], f.committed)
		pass(time.Minute)
		f.wantCoverage(never, values, values)
		f.change(func() { first.cutOff = false })
		pass(10 * time.Second)
		f.want(false, diverged, current, current)
	})
	bubble(t, "again a member that has restarted, if no other could be read", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 3, Config{})
		f.change(func() { f.members[1].forbids, f.members[2].forbids = true, true })
		f.restart(f.members[0])
		f.wantCoverage(never, values, values)
		f.change(func() { f.members[1].forbids = false })
		pass(3 * time.Second)
		f.wantCoverage(values, values, values)
	})
	bubble(t, "again at once, when a member leaves during a comparison", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 3, Config{})
		f.takes = map[tier.Depth]time.Duration{tier.Versions: 30 * time.Second}
		f.run()
		pass(3 * time.Second)
		f.wantCoverage(never, never, never)
		f.stop(f.members[2])
		f.change(func() { f.members, f.takes = f.members[:2], nil })
		pass(time.Second)
		f.wantCoverage(values, values)
	})
	bubble(t, "after each step of a rolling restart, at once", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 3, Config{})
		f.stop(f.members[0])
		f.wantCoverage(outdated, values, values)
		for _, m := range f.members {
			f.restart(m)
			f.wantCoverage(values, values, values)
		}
		f.wantCompared(tier.Versions, tier.Versions, tier.Versions, tier.Versions)
	})
	bubble(t, "a member that has restarted, and is not healthy before", func(t *testing.T) {
		for quorum, healthy := range map[observer.Quorum]bool{observer.All: false, observer.Majority: true} {
			f := startFake(t, observer.Etcd, 3, Config{Settings: Settings{Quorum: observer.Quorums{Etcd: quorum}}})
			f.change(func() { f.takes = large })
			f.restart(f.members[0])
			f.want(healthy, current, current, current)
			if s := f.monitor.Status(); !s.Tiers[0].Healthy {
				t.Errorf("an alert would fire: %+v", s)
			}
			pass(5 * time.Second)
			f.want(true, current, current, current)
		}
	})
	bubble(t, "once a minute for a member that flaps, and stays healthy in between", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 3, Config{})
		for range 25 {
			f.restart(f.members[0])
			f.want(true, current, current, current)
		}
		f.wantCompared(tier.Versions, tier.Versions)
		if s := f.monitor.Status(); len(s.Narrowed) != 1 || !f.record.Comparisons()[0].PutOff() {
			t.Errorf("the status does not say that m0 has restarted: %+v", s)
		}
		pass(15 * time.Second)
		f.wantCompared(tier.Versions)
		f.wantCoverage(values, values, values)
	})
	bubble(t, "again if a member restarts meanwhile", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 2, Config{})
		f.takes = large
		f.run()
		pass(time.Second)
		f.restart(f.members[1])
		pass(3 * time.Second)
		f.wantCoverage(versions, never)
		pass(5 * time.Second)
		f.wantCoverage(versions, versions)
	})
	bubble(t, "once more at once a member that has no comparison to go by, and no more if it flaps", func(t *testing.T) {
		for restarts, want := range map[int]findings.Coverage{2: versions, 3: never} {
			f := newFake(t, observer.Etcd, 3, Config{})
			f.takes = large
			f.run()
			pass(time.Second)
			for range restarts {
				f.restart(f.members[0])
				pass(4 * time.Second) // Its comparison has begun, and not ended.
			}
			pass(5 * time.Second)
			f.wantCoverage(want, versions, versions)
		}
	})
	bubble(t, "the others to the end, while one member flaps from the start", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 3, Config{})
		f.takes = large
		f.run()
		pass(time.Second)
		for range 20 {
			f.restart(f.members[0])
		}
		f.wantCoverage(never, values, values)
	})
	bubble(t, "a replica that has restarted, and not one that only ends connections", func(t *testing.T) {
		f := startFake(t, observer.APIServer, 2, Config{})
		for range 100 {
			f.monitor.Listen(tier.FeedEvent{Feed: f.members[0].FeedID, Kind: tier.Broke})
			f.begin(f.members[0], f.committed)
			pass(time.Second)
		}
		f.wantCompared(tier.Versions)
		f.restart(f.members[0])
		f.wantCompared(tier.Versions)
	})
	bubble(t, "a caller's resource once, without looking sick meanwhile", func(t *testing.T) {
		f := newFake(t, observer.APIServer, 1, Config{})
		f.takes = large
		f.run()
		pass(10 * time.Second)
		f.join("m0", "widgets")
		pass(time.Second)
		if s := f.monitor.Status(); !s.Healthy || len(s.Narrowed) != 1 {
			t.Errorf("want it healthy, but for that resource: %+v", s)
		}
		pass(3 * time.Minute)
		f.wantCompared(tier.Versions, tier.Versions)
	})
	bubble(t, "a resource once a minute, however often callers have it watched anew", func(t *testing.T) {
		f := startFake(t, observer.APIServer, 1, Config{})
		for range 45 {
			asked := f.join("m0", "widgets")
			pass(time.Second)
			f.stop(asked)
			f.change(func() { f.members = f.members[:1] })
			pass(time.Second)
		}
		f.wantCompared(tier.Versions, tier.Versions, tier.Versions)
	})
	bubble(t, "without blaming a member for differing from one that was outvoted", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 3, Config{})
		f.members[0].damaged = true
		f.run()
		pass(time.Second)
		f.stop(f.members[2])
		f.restart(f.members[1])
		pass(time.Minute)
		f.want(false, diverged, current, unreachable)
		f.wantCoverage(values, never, never)
	})
	bubble(t, "seldom while it is refused, and says why", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 2, Config{})
		f.members[1].forbids = true
		f.run()
		pass(3 * time.Minute)
		s := f.monitor.Status()
		if s.Healthy || !strings.Contains(strings.Join(s.Uncompared, ""), "m1 could not be compared: permission denied") {
			t.Errorf("got %+v", s)
		}
		f.change(func() {
			if f.members[1].forbids = false; len(f.compared) > 12 {
				t.Errorf("%d comparisons in three minutes", len(f.compared))
			}
		})
		pass(time.Minute)
		f.want(true, current, current)
	})
	bubble(t, "a learner in the scrub, and else only once it is promoted", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 3, Config{Settings: Settings{ScrubInterval: time.Hour}})
		learner := f.members[2]
		learner.Member.Voting = false
		f.run()
		pass(5 * time.Minute)
		f.wantCompared(tier.Versions, tier.Everything)
		f.change(func() { learner.Member.Voting = true })
		pass(time.Second)
		f.wantCoverage(values, values, values)
	})
	bubble(t, "the values to their end, although another comparison keeps being tried", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 3, Config{})
		f.takes = map[tier.Depth]time.Duration{tier.Versions: time.Second, tier.Values: 2 * time.Minute}
		f.members[0].forbids = true
		f.run()
		pass(3 * time.Minute)
		f.wantCoverage(never, values, values)
	})
	bubble(t, "a new member before the scrub goes on", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 2, Config{Settings: Settings{ScrubInterval: time.Hour}})
		f.join("m2", "")
		pass(time.Second)
		f.wantCoverage(values, values, values)
		pass(2 * time.Minute)
		f.wantCompared(tier.Versions, tier.Everything, tier.Versions, tier.Everything)
		if scrub := f.monitor.Status().Scrub; scrub.LastSuccess.IsZero() {
			t.Errorf("got %+v", scrub)
		}
	})
}

func TestARepairIsSeenWithinAMinute(t *testing.T) {
	damaged := func(t *testing.T, name observer.TierName, unnamed bool) (*fakeTier, *fakeMember) {
		f := newFake(t, name, 3, Config{})
		odd := f.members[0]
		odd.damaged, odd.unnamed = true, unnamed
		f.run()
		pass(3 * time.Minute)
		f.want(false, diverged, current, current)
		return f, odd
	}
	for name, test := range map[string]struct {
		tier    observer.TierName
		unnamed bool
		most    int
	}{
		"of a key":                 {observer.Etcd, false, 2},
		"of a key that is unknown": {observer.Etcd, true, 12},
		"of an object":             {observer.APIServer, true, 12},
	} {
		bubble(t, name, func(t *testing.T) {
			f, odd := damaged(t, test.tier, test.unnamed)
			f.change(func() {
				if odd.damaged = false; len(f.compared) > test.most {
					t.Errorf("%d comparisons in three minutes", len(f.compared))
				}
			})
			pass(45 * time.Second)
			f.want(true, current, current, current)
		})
	}
	bubble(t, "and questions wait from when its key agrees", func(t *testing.T) {
		f, odd := damaged(t, observer.Etcd, false)
		f.change(func() { odd.damaged, f.takes = false, large })
		pass(3 * time.Second)
		if all := f.record.All(); len(all) != 1 || !all[0].InDoubt {
			t.Errorf("got %+v, want a finding in doubt", all)
		}
	})
	bubble(t, "of a member that is replaced", func(t *testing.T) {
		f, odd := damaged(t, observer.Etcd, false)
		f.stop(odd)
		f.change(func() { odd.damaged, odd.Member.ID = false, "new" })
		pass(time.Second)
		f.begin(odd, f.committed)
		pass(3 * time.Second)
		f.want(true, current, current, current)
	})
	bubble(t, "of a learner", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 4, Config{Settings: Settings{ScrubInterval: time.Hour}})
		learner := f.members[3]
		learner.Member.Voting, learner.damaged, learner.unnamed = false, true, true
		f.run()
		pass(3 * time.Minute)
		f.want(false, current, current, current, diverged)
		f.change(func() { learner.damaged = false })
		pass(45 * time.Second)
		f.want(true, current, current, current, current)
	})
	bubble(t, "but not by equal versions, where a value is wrong", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 3, Config{})
		f.takes, f.members[0].damaged, f.members[0].unnamed = large, true, true
		f.run()
		pass(time.Minute)
		f.restart(f.members[1])
		for range 60 {
			pass(time.Second)
			f.want(false, diverged, current, current)
		}
	})
	bubble(t, "nor by a member that has nobody to differ from", func(t *testing.T) {
		f, odd := damaged(t, observer.Etcd, true)
		f.stop(f.members[1], f.members[2])
		f.change(func() { odd.damaged = false })
		pass(2 * time.Minute)
		f.want(false, diverged, unreachable, unreachable)
	})
}

func TestASurveyCompares(t *testing.T) {
	second := Settings{Timeout: time.Second, Quorum: observer.Quorums{Etcd: observer.Majority}}
	bubble(t, "unless it is told not to, which it says", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 3, Config{})
		f.members[1].damaged = true
		if s := f.monitor.Survey(t.Context(), SurveyOptions{SkipHash: true}); !s.Healthy || len(s.Narrowed) != 1 {
			t.Errorf("got %+v", s)
		}
		f.wantCompared()
	})
	bubble(t, "while it waits for a member that is down", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 3, Config{Settings: second})
		f.members[1].damaged = true
		f.stop(f.members[2])
		f.monitor.Survey(t.Context(), SurveyOptions{})
		f.want(false, diverged, diverged, unreachable)
		f.wantCompared(tier.Versions)
	})
	for _, openEnded := range []bool{true, false} {
		bubble(t, "past the timeout only if that is open-ended", func(t *testing.T) {
			f := newFake(t, observer.Etcd, 2, Config{Settings: second})
			f.takes = large
			s := f.monitor.Survey(t.Context(), SurveyOptions{OpenEnded: openEnded})
			f.want(openEnded, current, current)
			if strings.Contains(strings.Join(s.Uncompared, ""), "raise --timeout") == openEnded {
				t.Errorf("got %q", s.Uncompared)
			}
		})
	}
}
