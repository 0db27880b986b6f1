package embedded_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/embedded"
)

// member shows its events after a delay, and then stays silent unless it closes.
type member struct {
	delay  time.Duration
	events []watch.Event
	closes bool
	err    error

	from  string
	watch *watch.RaceFreeFakeWatcher
}

func (m *member) Watch(_ context.Context, options *internalversion.ListOptions) (watch.Interface, error) {
	time.Sleep(m.delay)
	if m.err != nil {
		return nil, m.err
	}
	m.from, m.watch = options.ResourceVersion, watch.NewRaceFreeFake()
	for _, e := range m.events {
		m.watch.Action(e.Type, e.Object)
	}
	if m.closes {
		m.watch.Stop()
	}
	return m.watch, nil
}

func shows(kind watch.EventType, versions ...string) *member {
	m := &member{}
	for _, version := range versions {
		m.events = append(m.events, watch.Event{Type: kind, Object: &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}}})
	}
	return m
}

func (m *member) after(delay time.Duration) *member {
	m.delay = delay
	return m
}

func observe(threshold int, members ...rest.Watcher) (time.Duration, error) {
	start := time.Now()
	err := embedded.NewClusterObserver(storage.APIObjectVersioner{}, members, threshold).ObserveResourceVersion("42", 5*time.Second)
	return time.Since(start), err
}

func TestOnlyAWriteAtTheVersionCounts(t *testing.T) {
	gone := apierrors.NewResourceExpired("too old")
	for name, c := range map[string]struct {
		member *member
		want   error
	}{
		"added":             {shows(watch.Added, "42"), nil},
		"after older ones":  {shows(watch.Modified, "40", "41", "42"), nil},
		"deleted":           {shows(watch.Deleted, "42"), observer.ErrMismatch},
		"a later write":     {shows(watch.Modified, "43"), observer.ErrMismatch},
		"a bookmark":        {shows(watch.Bookmark, "42"), observer.ErrMismatch},
		"an older bookmark": {shows(watch.Bookmark, "41"), observer.ErrTimeout},
		"silent":            {&member{}, observer.ErrTimeout},
		"a bad version":     {shows(watch.Added, "x"), observer.ErrUnavailable},
		"closed":            {&member{closes: true}, observer.ErrUnavailable},
		"refused":           {&member{err: errors.New("no")}, observer.ErrUnavailable},
		"refused as old":    {&member{err: gone}, observer.ErrExpired},
		"ended as old":      {&member{events: []watch.Event{{Type: watch.Error, Object: &gone.ErrStatus}}}, observer.ErrExpired},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if _, err := observe(1, c.member); !errors.Is(err, c.want) {
					t.Errorf("got %v, want %v", err, c.want)
				}
				if m := c.member; m.err == nil && (m.from != "41" || !m.watch.IsStopped()) {
					t.Errorf("the watch began after %s, and stopped is %v", m.from, m.watch.IsStopped())
				}
			})
		})
	}
}

func TestEveryMemberIsAwaitedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		has := func(delay time.Duration) *member { return shows(watch.Added, "42").after(delay) }
		if took, err := observe(1, has(0), has(2*time.Second), has(3*time.Second)); err != nil || took != 3*time.Second {
			t.Errorf("with slow members: took %v, %v", took, err)
		}
		if took, err := observe(1, has(0), &member{}); err != nil || took != 5*time.Second {
			t.Errorf("with a silent member: took %v, %v", took, err)
		}
		if took, err := observe(2, &member{closes: true}, has(time.Second)); err == nil || took != time.Second {
			t.Errorf("with the threshold out of reach: took %v, %v", took, err)
		}
	})
}

func TestAWatcherThatIgnoresItsContextHoldsNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		late := shows(watch.Added, "42").after(time.Minute)
		if took, err := observe(1, late); !errors.Is(err, observer.ErrTimeout) || took > 6*time.Second {
			t.Errorf("took %v, %v", took, err)
		}
		time.Sleep(time.Minute)
		if _, err := observe(1, shows(watch.Added, "42").after(5*time.Second+time.Millisecond)); !errors.Is(err, observer.ErrTimeout) {
			t.Errorf("an event just after the deadline: got %v", err)
		}
	})
}

func TestTheErrorListsEachReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broken := errors.New("disk on fire")
		_, err := observe(2, shows(watch.Added, "42"), &member{err: broken}, &member{}, shows(watch.Deleted, "42"))
		if !errors.Is(err, broken) {
			t.Fatalf("got %v", err)
		}
		for _, want := range []string{"1 of 4 members observed version 42, and 2 must", "member 1: unavailable", "member 2: timeout", "member 3: mismatch"} {
			if !strings.Contains(err.Error(), want) {
				t.Errorf("%q lacks %q", err, want)
			}
		}
	})
}

func TestCallsThatCannotSucceed(t *testing.T) {
	one := []rest.Watcher{shows(watch.Added, "42")}
	for name, c := range map[string]struct {
		watchers  []rest.Watcher
		threshold int
		version   string
		timeout   time.Duration
	}{
		"too few watchers": {one, 2, "42", time.Second},
		"nobody needed":    {nil, 0, "42", time.Second},
		"a nil watcher":    {[]rest.Watcher{nil}, 1, "42", time.Second},
		"no version":       {one, 1, "", time.Second},
		"version 1":        {one, 1, "1", time.Second},
		"version 2^63":     {one, 1, "9223372036854775808", time.Second},
		"no time":          {one, 1, "42", 0},
	} {
		err := embedded.NewClusterObserver(storage.APIObjectVersioner{}, c.watchers, c.threshold).ObserveResourceVersion(c.version, c.timeout)
		if !errors.Is(err, observer.ErrInvalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
