package health

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// bothTiers is the observer of three etcd members and two replicas.
type bothTiers struct {
	*fakeTier
	caches *fakeTier
}

func (b bothTiers) of(name observer.TierName) *fakeTier {
	if name == observer.APIServer {
		return b.caches
	}
	return b.fakeTier
}

func (b bothTiers) Observe(ctx context.Context, q observer.Question) observer.Report {
	return b.of(q.Tier).Observe(ctx, q)
}

func (b bothTiers) CompareTier(ctx context.Context, name observer.TierName, opts observer.DiffOptions) (tier.Comparison, *cause.Cause) {
	return b.of(name).CompareTier(ctx, name, opts)
}

// startBoth returns them once each member has used up its comparison of a restart.
func startBoth(t *testing.T) (etcd, caches *fakeTier) {
	etcd, caches = newFake(t, observer.Etcd, 3, Config{}), newFake(t, observer.APIServer, 2, Config{})
	etcd.monitor = New(Config{Resources: []string{"configmaps"}}, bothTiers{etcd, caches}, etcd, caches)
	caches.monitor = etcd.monitor
	etcd.run()
	pass(2 * time.Second)
	for _, f := range []*fakeTier{etcd, caches} {
		for _, m := range f.members {
			f.restart(m)
		}
	}
	etcd.change(func() { etcd.compared = nil })
	caches.change(func() { caches.compared = nil })
	return etcd, caches
}

// wantCachesPass checks whether an unnamed latest of the caches would pass without a further comparison.
func (f *fakeTier) wantCachesPass(want bool) {
	f.t.Helper()
	for _, c := range f.record.Comparisons() {
		if c.Tier == observer.APIServer && c.Recent() != want {
			f.t.Errorf("got %+v", c)
		}
	}
}

func TestTheCachesAreComparedAgain(t *testing.T) {
	bubble(t, "at once after a restore, however lately they were", func(t *testing.T) {
		etcd, caches := startBoth(t)
		caches.change(func() { caches.takes = map[tier.Depth]time.Duration{tier.Versions: time.Hour} })
		caches.stop(caches.members[0])
		caches.begin(caches.members[0], caches.committed)
		etcd.stop(etcd.members...)
		etcd.wantCachesPass(false)
		pass(2 * time.Second)
		// The comparison that hangs for want of etcd gives way.
		caches.change(func() { caches.takes, caches.members[1].damaged, caches.members[1].unnamed = nil, true, true })
		for _, m := range etcd.members {
			etcd.begin(m, etcd.committed)
		}
		pass(2 * time.Second)
		etcd.wantCompared(tier.Versions)
		if s := etcd.monitor.Status(); s.Healthy || s.Tiers[1].Members[1].State != diverged {
			t.Errorf("got %+v", s)
		}
	})
	bubble(t, "once a minute for one member that flaps", func(t *testing.T) {
		etcd, caches := startBoth(t)
		for range 20 {
			etcd.restart(etcd.members[0])
			etcd.wantCachesPass(true)
		}
		caches.wantCompared()
		pass(time.Minute)
		caches.wantCompared(tier.Versions)
	})
	bubble(t, "if a restart that was put off is compared for another reason", func(t *testing.T) {
		etcd, caches := startBoth(t)
		etcd.change(func() { etcd.members[0].damaged, etcd.members[0].unnamed = true, true })
		etcd.join("m3", "")
		pass(2 * time.Second)
		caches.wantCompared(tier.Versions)
		etcd.change(func() { etcd.members[0].damaged = false })
		etcd.restart(etcd.members[0])
		pass(10 * time.Second)
		caches.wantCompared(tier.Versions)
	})
}

func TestAWatchOfOneNamespace(t *testing.T) {
	for _, damaged := range []bool{false, true} {
		bubble(t, "is compared, and shown only if it has diverged", func(t *testing.T) {
			f := startFake(t, observer.APIServer, 1, Config{})
			narrow := &fakeMember{FeedStatus: f.Feeds()[0], damaged: damaged, unnamed: true}
			narrow.Namespace = "private"
			f.change(func() { f.members = append(f.members, narrow) })
			pass(2 * time.Second)
			if all := f.record.Comparisons(); len(all) != 2 || !all[0].Recent() || !all[1].Recent() {
				t.Errorf("got %+v", all)
			}
			s := f.monitor.Status()
			if text, _ := json.Marshal(s); len(s.Tiers) != 1 || s.Healthy == damaged || strings.Contains(string(text), "private") {
				t.Errorf("got %s", text)
			}
		})
	}
}
