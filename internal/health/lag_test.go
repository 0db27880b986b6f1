package health

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

func TestLag(t *testing.T) {
	for _, tier := range []observer.TierName{observer.Etcd, observer.APIServer} {
		bubble(t, "is the age of the oldest write that a held member lacks/"+string(tier), func(t *testing.T) {
			f := startFake(t, tier, 3, Config{})
			m := f.members[2]
			f.change(func() { m.held = true })
			pass(time.Minute)
			f.wantLag(0, 0, 0, 0)
			f.write()
			pass(4 * time.Second)
			f.write()
			f.want(true, current, current, current)
			pass(3 * time.Second)
			f.wantLag(0, 0, 0, 7)
			f.want(false, current, current, behind)
			if plot := f.monitor.Status().Tiers[0].Members[2].RecentLagSeconds; slices.Max(plot) != 7 || plot[0] != 0 || !slices.IsSorted(plot) {
				t.Errorf("recent lag %v, want a rise from 0 to 7", plot)
			}

			f.show(m, 11, 1)
			f.wantLag(0, 0, 0, 3)
			f.show(m, 12, 1)
			pass(tick)
			f.wantLag(0, 0, 0, 0)
			f.want(true, current, current, current)
			if h := f.monitor.Status().Tiers[0].Members[2].Watch.Propagation; h.Count != 2 || h.SumSeconds != 10 || h.Buckets()[5] != 1 || h.Buckets()[10] != 2 {
				t.Errorf("propagation %+v, want 7 s and 3 s", h)
			}
		})
		bubble(t, "keeps growing while a member is down, even once all are/"+string(tier), func(t *testing.T) {
			f := startFake(t, tier, 3, Config{})
			f.stop(f.members[2])
			pass(time.Minute)
			f.wantLag(0, 0, 0, 0)
			f.write()
			pass(time.Minute)
			f.stop(f.members[0], f.members[1])
			pass(time.Minute)
			f.wantLag(0, 0, 0, 120)
			f.begin(f.members[2], 11)
			f.wantLag(0, 0, 0, 0)
		})
		bubble(t, "recovers after a restore/"+string(tier), func(t *testing.T) {
			f := startFake(t, tier, 3, Config{})
			for range 5 {
				f.write()
				pass(time.Second)
			}
			f.stop(f.members...)
			f.change(func() { f.committed = 11 })
			f.begin(f.members[0], 11)
			f.begin(f.members[1], 11)
			f.change(func() { f.members[1].held = true })
			f.write(f.members[0])
			f.change(func() { f.members[0].damaged = false }) // It is another write than before, and no wrong one.
			pass(2 * time.Second)
			// m2 is still away, and what it had before the restore does not count.
			f.wantLag(0, 0, 2, 2)
			f.show(f.members[1], 12, 2)
			pass(2 * time.Second)
			f.want(false, current, current, unreachable)
			f.wantDivergedRevisions(0)
		})
	}
	bubble(t, "comes from heartbeats where nothing is watched", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 3, Config{})
		f.change(func() {
			for _, m := range f.members {
				m.unwatched = true
			}
			f.members[2].held, f.members[2].Member.Voting = true, false
		})
		f.write()
		pass(8 * time.Second)
		f.wantLag(0.25, 0, 0, 8)
		f.want(true, current, current, behind)
	})
	bubble(t, "is 0 on replicas that rest at different versions", func(t *testing.T) {
		f := startFake(t, observer.APIServer, 2, Config{})
		f.write()
		f.change(func() { f.members[0].Position, f.committed = 500, 600 })
		pass(time.Minute)
		f.wantLag(0, 0, 0)
		f.want(true, current, current)
	})
	bubble(t, "grows on replicas that are all stuck", func(t *testing.T) {
		f := startFake(t, observer.APIServer, 2, Config{})
		f.change(func() { f.members[0].held, f.members[1].held = true, true })
		f.write()
		pass(30 * time.Second)
		f.wantLag(replicaProbeEvery.Seconds(), 30, 30)
		f.want(false, behind, behind)
	})
	bubble(t, "never compares stores or resources", func(t *testing.T) {
		f := startFake(t, observer.APIServer, 2, Config{})
		f.show(f.join("m0", "secrets"), 900, 7)
		pass(time.Minute)
		f.wantLag(0, 0, 0)
	})
	bubble(t, "is not measured against a member of another cluster", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 3, Config{})
		f.change(func() { f.members[2].says = diverged })
		f.show(f.members[2], 9000, 1)
		pass(time.Minute)
		f.wantLag(0, 0, 0, 0)
	})
}

func TestTimelineStaysSmallAndClose(t *testing.T) {
	var line timeline
	var seen []time.Time
	random, now := rand.New(rand.NewPCG(1, 2)), time.Unix(1e9, 0)
	for v := range versioner.Version(1_000_000) {
		now = now.Add(time.Duration(random.Int64N(int64(time.Second))))
		seen = append(seen, now)
		if line.add(v+1, now); len(line) > maxMarks {
			t.Fatalf("%d marks after %d writes", len(line), v)
		}
	}
	for v, truth := range seen {
		if off := truth.Sub(line.firstAbove(versioner.Version(v))); off < 0 || off > max(grain, now.Sub(truth)/precision) {
			t.Fatalf("a write that is %v old is off by %v", now.Sub(truth), off)
		}
	}
}

func TestListenKeepsLittleAndAllocatesNothing(t *testing.T) {
	f := newFake(t, observer.Etcd, 3, Config{})
	f.stop(f.members[2])
	write := func() { f.write(f.members[1]) }
	for range 3 * maxEvents {
		write()
	}
	if allocs := testing.AllocsPerRun(1000, write); allocs != 0 {
		t.Errorf("%v allocations for each write", allocs)
	}
	g := f.monitor.groups[groupID{tier: observer.Etcd}]
	if kept := max(len(g.members[0].events), len(g.conflicts)); kept > maxEvents {
		t.Errorf("%d revisions are kept", kept)
	}
}
