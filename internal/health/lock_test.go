package health

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/lock"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

func (f *fakeTier) ReadLock(context.Context) (tier.StoredLock, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.lock, f.lockErr
}

func TestTheStatusShowsTheLock(t *testing.T) {
	bubble(t, "through an outage", func(t *testing.T) {
		f := startFake(t, tier.Etcd, 3, Config{})
		record := lock.Record{Format: lock.Format, Host: []string{"m1"}, By: "root@m0", Since: time.Now()}
		held := tier.StoredLock{Record: record.Encode(), Version: 11}
		for _, step := range []struct {
			lock           tier.StoredLock
			err            error
			says, narrowed string
		}{
			{lock: held, says: "m1 holds the lock, which root@m0 took"},
			{err: cause.Leaderless, says: "m1 holds the lock"},
			{},
			{lock: tier.StoredLock{LeaseExists: true}, says: "as the Lease"},
			{lock: tier.StoredLock{Record: []byte(`{"format":9}`), Version: 12}, says: "format 9"},
			{err: cause.GrantKey, narrowed: "the lock was not read"},
			{},
		} {
			f.change(func() { f.lock, f.lockErr = step.lock, step.err })
			pass(lockEvery + time.Second)
			s := f.monitor.Status()
			says, narrowed := "", strings.Join(s.Narrowed, "")
			if s.Lock != nil {
				says = s.Lock.Message
			}
			holds := func(text, part string) bool { return strings.Contains(text, part) && (text == "") == (part == "") }
			if !s.Healthy || !holds(says, step.says) || !holds(narrowed, step.narrowed) {
				t.Errorf("%+v: healthy %t, with %q and %q", step, s.Healthy, says, narrowed)
			}
		}
	})
}

func TestSpareCountsAgainstTheWholeMembership(t *testing.T) {
	for _, tc := range []struct{ listed, voters, down, want int }{{5, 5, 0, 2}, {5, 5, 1, 1}, {5, 5, 3, 0}, {3, 5, 0, 0}} {
		bubble(t, "", func(t *testing.T) {
			f := startFake(t, tier.Etcd, tc.listed, Config{})
			f.change(func() {
				for i, m := range f.members {
					m.Voters, m.Up = tc.voters, i >= tc.down
				}
			})
			pass(time.Minute)
			if got := *f.monitor.Status().Tiers[0].Spare; got != tc.want {
				t.Errorf("%+v: got %d", tc, got)
			}
		})
	}
}
