package locking

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/lock"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// store is a tier of the members m0 to m2, all of which have always just restarted.
type store struct {
	tier.Backend
	name tier.Name

	mu      sync.Mutex
	held    tier.StoredLock
	written versioner.Version
	// unanswered has each write made, and its answer lost. down fails every call.
	unanswered, down bool
	// outrun has each write lose a race. untried and stopped are how every member seems.
	outrun, untried, stopped bool
}

func (s *store) Name() tier.Name { return s.name }

func (s *store) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *store) ReadLock(ctx context.Context) (tier.StoredLock, error) {
	time.Sleep(time.Millisecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down || ctx.Err() != nil {
		return tier.StoredLock{}, cause.Leaderless
	}
	return s.held, nil
}

func (s *store) SwapLock(_ context.Context, old versioner.Version, record []byte) (bool, error) {
	time.Sleep(time.Millisecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held.Version != old || s.outrun {
		return false, nil
	}
	if s.written, s.held = s.written+1, (tier.StoredLock{}); record != nil {
		s.held = tier.StoredLock{Record: record, Version: s.written}
	}
	if s.unanswered {
		return false, errors.New("no answer")
	}
	return true, nil
}

func (s *store) Processes(context.Context) (now tier.Processes) {
	time.Sleep(time.Millisecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range 3 {
		p := tier.Process{Identity: tier.Identity{Name: fmt.Sprint("m", i)}, Untried: s.untried}
		if !s.untried && !s.stopped {
			p.Up, p.Started = true, time.Now()
		}
		now.All = append(now.All, p)
	}
	return now
}

func (s *store) holder() (host string) {
	s.set(func() {
		if r, _ := lock.Parse(s.held.Record, s.name); r != nil {
			host = r.Holder()
		}
	})
	return host
}

// answers is an Observer that knows nothing of the lock, so that the Locker alone keeps callers apart.
type answers func(observer.Question) bool

func (safe answers) Observe(_ context.Context, q observer.Question) observer.Report {
	if time.Sleep(time.Millisecond); safe == nil || safe(q) {
		return yes(cause.New("safe"))
	}
	return notYet(cause.New("unsafe"))
}

func lockerFor(host string, safe answers, tiers ...tier.Backend) *Locker {
	q := observer.Question{Timeout: time.Minute}
	return &Locker{Observer: safe, Tiers: tiers, Host: []string{host}, Question: q, Say: func(cause.Text) {}}
}

func mustTake(t *testing.T, l *Locker) *Hold {
	t.Helper()
	hold, report := l.Take(t.Context())
	if hold == nil {
		t.Fatal(report.Message)
	}
	return hold
}

func bubble(t *testing.T, test func(t *testing.T, etcd, lease *store)) {
	synctest.Test(t, func(t *testing.T) { test(t, &store{name: tier.Etcd}, &store{name: tier.APIServer}) })
}

func TestOneHolderAtATime(t *testing.T) {
	for _, unanswered := range []bool{false, true} {
		bubble(t, func(t *testing.T, etcd, lease *store) {
			etcd.unanswered, lease.unanswered = unanswered, unanswered
			var working sync.Mutex
			var callers sync.WaitGroup
			for i, tiers := range [][]tier.Backend{{etcd, lease}, {etcd, lease}, {lease}, {etcd, lease}} {
				callers.Go(func() {
					hold, report := lockerFor(fmt.Sprint("m", i%3), nil, tiers...).Take(t.Context())
					if hold == nil {
						t.Error(report.Message)
						return
					}
					if !working.TryLock() {
						t.Error("two commands run at once")
					} else {
						time.Sleep(5 * time.Second)
						working.Unlock()
					}
					hold.Finish(t.Context())
					if report := hold.Release(t.Context()); !report.OK {
						t.Error(report.Message)
					}
				})
			}
			if callers.Wait(); etcd.holder()+lease.holder() != "" {
				t.Errorf("it is still held by %q and %q", etcd.holder(), lease.holder())
			}
		})
	}
}

func TestTheLastWordComesAfterTheRecord(t *testing.T) {
	for _, earlier := range []bool{false, true} {
		bubble(t, func(t *testing.T, etcd, lease *store) {
			if earlier {
				mustTake(t, lockerFor("m0", nil, etcd, lease)).Finish(t.Context())
			}
			before := string(etcd.held.Record)
			untilWritten := func(observer.Question) (safe bool) {
				etcd.set(func() { safe = string(etcd.held.Record) == before })
				return safe
			}
			hold, report := lockerFor("m0", untilWritten, etcd, lease).Take(t.Context())
			if hold != nil {
				hold.Finish(t.Context())
			}
			if hold != nil || string(etcd.held.Record) != before || string(lease.held.Record) != before {
				t.Errorf("%s, and left %s and %s", report.Message, etcd.held.Record, lease.held.Record)
			}
		})
	}
}

func TestTheSameHostWaitsForTheEarlierCommand(t *testing.T) {
	bubble(t, func(t *testing.T, etcd, _ *store) {
		first, second := mustTake(t, lockerFor("m0", nil, etcd)), lockerFor("m0", nil, etcd)
		// The outage would look like a death, if it counted.
		time.AfterFunc(time.Second, func() { etcd.set(func() { etcd.down = true }) })
		time.AfterFunc(30*time.Second, func() { etcd.set(func() { etcd.down = false }) })
		if hold, report := second.Take(t.Context()); hold != nil || !strings.Contains(report.Message, "may still be running") {
			t.Fatalf("beside the command: %s", report.Message)
		}
		if report := second.Unlock(t.Context(), false); report.OK {
			t.Fatalf("beside the command: %s", report.Message)
		}
		first.Finish(t.Context())
		start := time.Now()
		newest := mustTake(t, second)
		newest.Finish(t.Context())
		if report := first.Release(t.Context()); !report.OK || etcd.holder() != "m0" || time.Since(start) > time.Second {
			t.Fatalf("after %v, the earlier taker left the lock to %q: %s", time.Since(start), etcd.holder(), report.Message)
		}
		if report := newest.Release(t.Context()); !report.OK || etcd.holder() != "" {
			t.Fatal(report.Message)
		}
	})
}

func TestTimeReleasesNothing(t *testing.T) {
	bubble(t, func(t *testing.T, etcd, _ *store) {
		mustTake(t, lockerFor("m0", nil, etcd)).stopRenewing()
		time.Sleep(1000 * time.Hour)
		if hold, report := lockerFor("m1", nil, etcd).Take(t.Context()); hold != nil || !strings.Contains(report.Message, "m0 holds the lock") {
			t.Fatal(report.Message)
		}
		if report := lockerFor("m0", nil, etcd).Unlock(t.Context(), false); !report.OK || etcd.holder() != "" {
			t.Fatal(report.Message)
		}
	})
}

func TestAForcedLockIsNotWrittenAgain(t *testing.T) {
	bubble(t, func(t *testing.T, etcd, lease *store) {
		l := lockerFor("m0", nil, etcd, lease)
		hold := mustTake(t, l)
		report := l.Unlock(t.Context(), true)
		time.Sleep(time.Minute)
		if hold.Finish(t.Context()); !report.OK || etcd.holder()+lease.holder() != "" {
			t.Fatalf("%s, and it is held by %q and %q", report.Message, etcd.holder(), lease.holder())
		}
	})
}

func TestANoKeepsTheLock(t *testing.T) {
	bubble(t, func(t *testing.T, etcd, _ *store) {
		l := lockerFor("m0", func(q observer.Question) bool { return q.Lock != observer.Releasing }, etcd)
		mustTake(t, l).Finish(t.Context())
		if report := l.Unlock(t.Context(), false); report.OK || etcd.holder() != "m0" {
			t.Fatalf("%s, and it is held by %q", report.Message, etcd.holder())
		}
	})
}
