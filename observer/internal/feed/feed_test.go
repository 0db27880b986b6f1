package feed

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// fakeMember is a Source that is its own connection, with a readable position apart from its events.
type fakeMember struct {
	scope            Scope
	position         atomic.Int64
	silent, refusing atomic.Bool
	dials, confirms  atomic.Int64
	events           chan Revision
	cut, sendAway    chan struct{}
}

func (m *fakeMember) Watch(ctx context.Context, sink Sink) error {
	sink.Begin(versioner.Version(m.position.Load()), m.scope)
	for {
		select {
		case r := <-m.events:
			sink.Deliver(r)
		case <-m.cut:
			return errors.New("cut")
		case <-m.sendAway:
			return &Break{Reason: tier.BreakDisconnected, Transient: true}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (m *fakeMember) Read(ctx context.Context, want versioner.Version) (versioner.Version, error) {
	if want != 0 {
		m.confirms.Add(1)
	}
	for m.silent.Load() {
		if !async.Pause(ctx, 10*time.Millisecond) {
			return 0, ctx.Err()
		}
	}
	return versioner.Version(m.position.Load()), nil
}

func (m *fakeMember) Latest(ctx context.Context) (versioner.Version, error) {
	v := versioner.Version(m.position.Load())
	async.Pause(ctx, time.Second)
	return v, nil
}

func (m *fakeMember) Close() {}

func put(v versioner.Version, keys ...string) Revision {
	var changes []Change
	for _, key := range keys {
		changes = append(changes, Change{Key: key, Type: observer.Added, Digest: 7})
	}
	return NewRevision(v, changes)
}

// withFeed runs the test beside a feed of a gapless member that is at 10.
func withFeed(t *testing.T, test func(t *testing.T, m *fakeMember, f *Feed[*fakeMember])) {
	synctest.Test(t, func(t *testing.T) {
		m := &fakeMember{scope: Scope{Watching: true, Gapless: true}, events: make(chan Revision), cut: make(chan struct{}), sendAway: make(chan struct{})}
		m.position.Store(10)
		f := New(Config[*fakeMember]{Dial: func(context.Context) (*fakeMember, error) {
			if m.dials.Add(1); m.refusing.Load() {
				return nil, errors.New("refused")
			}
			return m, nil
		}})
		var running sync.WaitGroup
		defer running.Wait()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		running.Go(func() { f.Run(ctx) })
		synctest.Wait()
		test(t, m, f)
	})
}

func TestAnEventIsNotYetReadable(t *testing.T) {
	withFeed(t, func(t *testing.T, m *fakeMember, f *Feed[*fakeMember]) {
		var woken atomic.Int64
		for range 1000 {
			go func() {
				if f.Session().AwaitPosition(t.Context(), 11) == nil {
					woken.Add(1)
				}
			}()
		}
		time.Sleep(time.Second)
		if n := m.confirms.Load(); n != 0 {
			t.Errorf("%d confirming reads before the event", n)
		}
		m.events <- put(11, "k")
		time.Sleep(time.Second)
		if woken.Load() != 0 {
			t.Error("woken by the event alone")
		}
		if n := m.confirms.Load(); n == 0 || n > 60 {
			t.Errorf("%d confirming reads in a second for 1,000 waiters", n)
		}
		m.position.Store(11)
		time.Sleep(30 * time.Millisecond)
		before := m.confirms.Load()
		if woken.Load() != 1000 {
			t.Errorf("%d woken once the write was readable", woken.Load())
		}
		if time.Sleep(time.Second); m.confirms.Load() != before {
			t.Error("confirming reads go on with nobody waiting")
		}
	})
}

func TestACallerWhoLeavesFreesItsWaiter(t *testing.T) {
	withFeed(t, func(t *testing.T, _ *fakeMember, f *Feed[*fakeMember]) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		s := f.Session()
		err := s.AwaitPosition(ctx, 99)
		if left := s.position.LowestAwaited(); err == nil || left != 0 {
			t.Errorf("got %v, and %d is still awaited", err, left)
		}
	})
}

func TestABreakForgetsEverything(t *testing.T) {
	withFeed(t, func(t *testing.T, m *fakeMember, f *Feed[*fakeMember]) {
		m.position.Store(11)
		m.events <- put(11, "k")
		old := f.Session()
		said := old.Bind(tier.Evidence{State: observer.StateObserved})
		m.position.Store(4)
		m.cut <- struct{}{}
		time.Sleep(100 * time.Millisecond)
		if e := said.Check(); e.State != observer.StateUnreachable {
			t.Errorf("evidence from before the break is %s", e.State)
		}
		if _, coverage := f.Session().Lookup(11); coverage != NotYet || f.Session().Position() != 4 {
			t.Errorf("the new session knows of 11: %v", f.Status())
		}
		if n := f.Status().Restarts[tier.BreakDisconnected]; n != 1 {
			t.Errorf("%d restarts", n)
		}
	})
}

func TestASilentMemberStopsCounting(t *testing.T) {
	withFeed(t, func(t *testing.T, m *fakeMember, f *Feed[*fakeMember]) {
		s := f.Session()
		state := func() observer.State { return s.Check(tier.Evidence{State: observer.StateObserved}).State }
		m.silent.Store(true)
		if time.Sleep(1900 * time.Millisecond); state() != observer.StateObserved {
			t.Error("dropped before 2 s")
		}
		if time.Sleep(200 * time.Millisecond); state() != observer.StateUnreachable || f.Status().Up {
			t.Error("still counts after 2 s")
		}
		m.silent.Store(false)
		if time.Sleep(100 * time.Millisecond); state() != observer.StateObserved {
			t.Error("does not count again on the unbroken session")
		}
		m.silent.Store(true)
		if time.Sleep(7 * time.Second); f.Status().Restarts[tier.BreakSilent] != 1 {
			t.Errorf("the session was not given up: %+v", f.Status())
		}
	})
}

func TestAStalledWatchStartsAgain(t *testing.T) {
	withFeed(t, func(t *testing.T, m *fakeMember, f *Feed[*fakeMember]) {
		m.position.Store(100)
		for v := range versioner.Version(10) {
			m.events <- put(11+v, "k")
			time.Sleep(time.Second)
		}
		if len(f.Status().Restarts) != 0 {
			t.Error("a slow watch was taken for a stalled one")
		}
		time.Sleep(3 * time.Second)
		if st := f.Status(); st.Restarts[tier.BreakStalled] != 1 || st.Shown != 100 {
			t.Errorf("got %+v", st)
		}
	})
}

func TestRetriesForEverWithCappedBackoff(t *testing.T) {
	withFeed(t, func(t *testing.T, m *fakeMember, f *Feed[*fakeMember]) {
		m.refusing.Store(true)
		m.cut <- struct{}{}
		time.Sleep(time.Hour)
		if n := m.dials.Load(); n < 3000 || n > 6000 || f.Down().Cause.Error() != "refused" {
			t.Errorf("%d dials in an hour; down: %+v", n, f.Down())
		}
		m.refusing.Store(false)
		if time.Sleep(1100 * time.Millisecond); !f.Status().Up {
			t.Error("not back within the cap")
		}
	})
}

func TestLatestNeverJoinsAReadInFlight(t *testing.T) {
	withFeed(t, func(t *testing.T, m *fakeMember, f *Feed[*fakeMember]) {
		go func() { _, _ = f.Session().Latest(t.Context()) }()
		synctest.Wait()
		m.position.Store(11)
		m.events <- put(11, "k")
		if v, err := f.Session().Latest(t.Context()); v != 11 || err != nil {
			t.Errorf("got %d, %v: that read began before the call", v, err)
		}
	})
}

func TestHistoryIsBounded(t *testing.T) {
	h := NewHistory(1, 1<<20)
	const last = 200_000
	for v := versioner.Version(2); v <= last; v++ {
		h.Add(put(v, strings.Repeat("k", 100)))
	}
	if h.size > h.limit || cap(h.revisions) > 10_000 {
		t.Errorf("%d bytes in room for %d revisions", h.size, cap(h.revisions))
	}
	for v, want := range map[versioner.Version]Coverage{2: TooOld, h.after: TooOld, h.after + 1: Covered, last: Covered, last + 1: NotYet} {
		if r, got := h.Lookup(v); got != want || got == Covered && r.count != 1 {
			t.Errorf("at %d: coverage %d with %d changes, want %d", v, got, r.count, want)
		}
	}
}

func TestALargeRevisionDoesNotDenyWhatItDropped(t *testing.T) {
	var keys []string
	for i := range 1000 {
		keys = append(keys, fmt.Sprint("k", i))
	}
	r := put(5, keys...)
	if _, known := r.Judge(observer.ExpectWrite, "k999", ""); known || r.size() > 4096 {
		t.Errorf("known %t from %d bytes", known, r.size())
	}
	if e, _ := r.Judge(observer.ExpectWrite, "", ""); e.State != observer.StateObserved {
		t.Errorf("without a key: %+v", e)
	}
	if keys[999] = "other"; put(5, keys...).Digest == r.Digest {
		t.Error("the digest ignores a dropped key")
	}
}

func TestDigestTellsOnlyDeletesFromWrites(t *testing.T) {
	digest := func(what observer.EventType) uint64 {
		return NewRevision(5, []Change{{Key: "k", Type: what, Digest: 7}}).Digest
	}
	if added := digest(observer.Added); added != digest(observer.Modified) || added == digest(observer.Deleted) {
		t.Errorf("added %x, modified %x, deleted %x", added, digest(observer.Modified), digest(observer.Deleted))
	}
}

func TestOnlyALostConnectionIsMadeAgainAtOnce(t *testing.T) {
	withFeed(t, func(t *testing.T, m *fakeMember, f *Feed[*fakeMember]) {
		twentyEndedBy := func(end chan struct{}) time.Duration {
			start := time.Now()
			for range 20 {
				end <- struct{}{}
				for synctest.Wait(); f.Session() == nil; synctest.Wait() {
					time.Sleep(time.Millisecond)
				}
			}
			return time.Since(start)
		}
		if took := twentyEndedBy(m.sendAway); took > time.Second {
			t.Errorf("twenty lost connections took %v to make again", took)
		}
		if took := twentyEndedBy(m.cut); took < 10*time.Second {
			t.Errorf("twenty other breaks took only %v, so the member got no rest", took)
		}
	})
}
