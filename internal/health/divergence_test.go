package health

import (
	"slices"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/observer"
)

func TestDivergence(t *testing.T) {
	majority := Config{Settings: Settings{Quorum: observer.Quorums{Etcd: observer.Majority}}}
	bubble(t, "names the outvoted member until it is repaired", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 3, majority)
		odd := f.members[0]
		f.write(odd)
		f.write()
		f.write(odd)
		pass(5 * time.Minute)
		f.want(false, diverged, current, current)
		f.wantDivergedRevisions(2)
		status := f.monitor.Status()
		if tier := status.Tiers[0]; !tier.Healthy || tier.Current != 2 {
			t.Errorf("quorum %+v, want it met by the other two", tier)
		}
		if d := status.Divergences; len(d) != 1 || d[0].ResourceVersion != 11 || !slices.Equal(d[0].Members, []string{"m0"}) {
			t.Errorf("divergences %+v, want m0 at 11", d)
		}

		f.stop(odd)
		pass(time.Minute)
		f.want(false, diverged, current, current)
		f.begin(odd, 13)
		pass(time.Minute)
		f.want(false, diverged, current, current)
		if d := f.monitor.Status().Divergences[0]; !d.Repaired.IsZero() {
			t.Errorf("%+v, though only a restart has followed", d)
		}
		f.change(func() { odd.damaged = false })
		pass(2 * rereadEvery)
		f.want(true, current, current, current)
		f.stop(odd)
		pass(time.Minute)
		if d := f.monitor.Status().Divergences[0]; d.Repaired.IsZero() {
			t.Errorf("%+v, want it repaired", d)
		}
	})
	bubble(t, "ends soon after a repair, although too many keys were wrong to read them again", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 3, majority)
		odd := f.members[0]
		for range 100 {
			f.write(odd)
		}
		pass(2 * time.Second)
		for _, damaged := range []bool{true, false} {
			f.want(false, diverged, current, current)
			f.stop(odd)
			f.change(func() { odd.damaged = damaged })
			f.begin(odd, f.committed)
			pass(5 * time.Second)
		}
		f.want(true, current, current, current)
	})
	bubble(t, "names both sides of a tie, until a third decides", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 3, majority)
		f.change(func() { f.members[2].held = true })
		f.write(f.members[0])
		pass(2 * time.Second)
		f.want(false, diverged, diverged, current)
		f.show(f.members[2], 11, 1)
		pass(2 * time.Second)
		f.want(false, diverged, current, current)
		f.wantDivergedRevisions(1)
	})
	bubble(t, "ends a tie when either side is restarted", func(t *testing.T) {
		f := startFake(t, observer.APIServer, 2, Config{})
		f.write(f.members[0])
		pass(2 * time.Second)
		f.want(false, diverged, diverged)
		f.stop(f.members[0])
		f.change(func() { f.members[0].damaged = false })
		f.begin(f.members[0], 11)
		pass(time.Second)
		f.want(true, current, current)
	})
	bubble(t, "blames neither a voter for a learner, nor a sound member for one known to have diverged", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 4, majority)
		f.change(func() { f.members[3].Member.Voting = false })
		f.write(f.members[0])
		pass(2 * time.Second)
		f.stop(f.members[2])
		f.write(f.members[0], f.members[3])
		pass(2 * time.Second)
		f.want(false, diverged, current, unreachable, diverged)
	})
	bubble(t, "is not a session from before a restore that has yet to break", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 3, majority)
		f.write()
		f.change(func() { f.members[2].silent = true })
		pass(time.Second)
		f.stop(f.members[0], f.members[1])
		f.change(func() { f.committed = 10 })
		f.begin(f.members[0], 10)
		f.begin(f.members[1], 10)
		f.write(f.members[0], f.members[1])
		pass(3 * time.Second)
		f.wantDivergedRevisions(0)
	})
	bubble(t, "is found by the periodic latest, and counted once", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 3, majority)
		m := f.members[1]
		f.change(func() { m.says = diverged })
		pass(time.Minute)
		f.want(false, current, diverged, current)
		f.change(func() { m.says = behind })
		pass(time.Minute)
		f.want(false, current, diverged, current)
		f.wantDivergedRevisions(1)
		f.change(func() { m.says = "" })
		pass(2 * time.Second)
		f.want(true, current, current, current)
	})
	bubble(t, "is taken from a check, unless the check blames everybody", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 3, majority)
		r := f.standing(observer.Claim{}, 0)
		r.OK, r.Verdict, r.ResourceVersion = false, observer.VerdictDiverged, "7"
		members := r.Tiers[0].Members
		for i := range members {
			members[i].State = diverged
		}
		f.monitor.Record(r)
		f.want(true, current, current, current)
		members[0].State, members[1].Reason, members[2].Reason = observer.StateObserved, "tied", "tied"
		f.monitor.Record(r)
		f.want(true, current, current, current)
		members[1].State, members[2].Reason = observer.StateObserved, "contradicted"
		f.change(func() { f.members[2].damaged = true })
		f.monitor.Record(r)
		pass(time.Minute)
		f.want(false, current, current, diverged)
		f.wantDivergedRevisions(1)
	})
	bubble(t, "is not taken from a check while a snapshot may yet repair the member", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 3, majority)
		away := f.members[2]
		f.stop(away)
		f.write()
		f.begin(away, 10)
		r := f.standing(observer.Claim{}, 0)
		r.OK, r.Verdict, r.ResourceVersion, r.Tiers[0].Members[2].State = false, observer.VerdictDiverged, "7", diverged
		f.monitor.Record(r)
		f.show(away, 11, 1)
		pass(2 * time.Second)
		f.want(true, current, current, current)
	})
}
