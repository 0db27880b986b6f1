package watches

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/proof"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	compareEvery = 500 * time.Millisecond
	// eventPatience is how long a watch may take to show an event that its cache has passed, before the cache is read for it.
	eventPatience = 250 * time.Millisecond
	// rereadEvery is how often an object that was found wrong is read again.
	rereadEvery = 2 * time.Second
	// At maxSuspects the comparison of watches pauses. One check reads at most readsPerCheck of them.
	maxSuspects, readsPerCheck = 64, 8
)

// suspects are the objects with an event that another replica's watch showed, and this one's did not.
// A cache can miss an event and move on, and a new connection does not repair that, so they outlive sessions.
type suspects struct {
	mu    sync.Mutex
	byKey map[string]suspect
}

type suspect struct {
	key     string
	version versioner.Version
	finding finding
	// read is when the object was last read, or zero.
	read time.Time
}

type finding int

const (
	undecided  finding = iota
	agrees             // the cache holds what etcd does, or something newer than the event
	lost               // it does not
	unreadable         // we may not get the object from etcd
)

func (ss *suspects) all() []suspect {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return slices.Collect(maps.Values(ss.byKey))
}

// add reports false if there is no room. An object that is suspected already keeps its finding.
func (ss *suspects) add(key string, v versioner.Version) bool {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	old, known := ss.byKey[key]
	if !known && len(ss.byKey) >= maxSuspects {
		return false
	}
	if v >= old.version {
		ss.byKey[key] = suspect{key: key, version: v, finding: old.finding}
	}
	return true
}

// update removes a suspect that agrees. It does nothing if the object is not suspected, or is for a later event.
func (ss *suspects) update(s suspect) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	switch old, known := ss.byKey[s.key]; {
	case !known || s.version < old.version:
	case s.finding == agrees:
		delete(ss.byKey, s.key)
	default:
		s.finding = cmp.Or(s.finding, old.finding)
		ss.byKey[s.key] = s
	}
}

// Lost says how the cache is known to have lost an event in a namespace, or in any if that is empty.
func (rw *ReplicaWatch) Lost(namespace string) (why *cause.Cause) {
	for _, s := range rw.suspects.all() {
		switch {
		case namespace != "" && !strings.HasPrefix(s.key, wire.ObjectKey(namespace, "")):
		case s.finding == lost:
			return cause.MissedEvent
		case s.finding == unreadable:
			why = cause.MayHaveLost
		}
	}
	return why
}

// trusted is false of a cache that is known to be of another history. Its events say nothing of the others.
func (src *Source) trusted() bool { return src.Ahead.Err() == nil && !src.Link.OtherCluster.Raised() }

// PeersEvent returns the version of the last event that another replica's watch has shown, or zero.
func (src *Source) PeersEvent() (v versioner.Version) {
	for _, rw := range src.of.Watch.all() {
		if peer := rw.Feed.Session(); rw != src.of && peer != nil && peer.Source.trusted() {
			if last := peer.Source.lastEvent.Load(); last != nil {
				v = max(v, last.Version)
			}
		}
	}
	return v
}

// showed takes in an event of this replica's watch.
func (src *Source) showed(r feed.Revision) {
	key := r.FirstKey()
	src.lastEvent.Store(&r)
	src.of.owed.settle(key, r.Version)
	src.of.suspects.update(suspect{key: key, version: r.Version, finding: agrees})
	if !src.trusted() {
		return
	}
	for _, rw := range src.of.Watch.all() {
		if rw != src.of {
			rw.owed.add(key, r.Version)
		}
	}
}

// CheckEvents compares the watch with the other replicas', and brings ReplicaWatch.Lost up to date.
func (src *Source) CheckEvents(ctx context.Context) error {
	_, err := src.checks.Do(ctx, src.session.Context(), struct{}{}, func(ctx context.Context) (struct{}, error) {
		src.suspectOwed(ctx)
		unread := slices.DeleteFunc(src.of.suspects.all(), func(s suspect) bool {
			return s.finding != undecided && time.Since(s.read) < rereadEvery
		})
		slices.SortFunc(unread, func(a, b suspect) int { return a.read.Compare(b.read) })
		return struct{}{}, src.reread(ctx, unread[:min(len(unread), readsPerCheck)])
	})
	return err
}

// suspectOwed makes a suspect of each event that a peer showed, and that the cache has passed without.
func (src *Source) suspectOwed(ctx context.Context) {
	position := src.session.Position()
	ctx, cancel := context.WithTimeout(ctx, eventPatience)
	defer cancel()
	_, last := src.of.owed.through(position)
	_ = src.session.AwaitEvents(ctx, last) // If the lost event is the last, no other follows it.
	events, _ := src.of.owed.through(last)
	for _, e := range events {
		if ours, _ := src.session.Lookup(e.version); ours.Digest != 0 || src.of.suspects.add(e.key, e.version) {
			src.of.owed.settle(e.key, e.version)
		}
	}
}

func (src *Source) reread(ctx context.Context, some []suspect) (err error) {
	for _, s := range some {
		if s.finding, err = src.judge(ctx, s); err != nil {
			return err
		}
		s.read = time.Now()
		src.of.suspects.update(s)
	}
	return nil
}

// judge compares the cache with etcd. The peer's event only says where to look, since the peer may be the wrong one.
func (src *Source) judge(ctx context.Context, s suspect) (finding, error) {
	scope, name := src.Scope.Locate(s.key)
	cached, position, err := src.Cached(ctx, scope, name)
	// A cache that is below the event has been rebuilt since.
	if err != nil || cached.Version >= s.version || position < s.version {
		return agrees, err
	}
	stored, err := src.Stored(ctx, scope, name)
	switch {
	case wire.IsDenied(err) && cached.Version == 0 && !src.missed(s.version):
		return agrees, nil
	case wire.IsDenied(err):
		return unreadable, nil
	case err != nil:
		return undecided, err
	}
	// If the object is gone, the peer's event is taken for its delete.
	o := proof.Object{Scope: scope, Name: name, Stored: stored, Before: s.version, After: s.version}
	err = o.Compare(ctx, src)
	switch o.Outcome {
	case proof.Equal:
		return agrees, err
	case proof.Wrong:
		return lost, err
	}
	return undecided, err // It has been written again, and that event is still to come.
}

// missed reports whether this session's watch has passed a version without an event.
func (src *Source) missed(v versioner.Version) bool {
	if src.session == nil {
		return false
	}
	r, coverage := src.session.Lookup(v)
	return coverage == feed.Covered && r.Digest == 0
}

func (src *Source) keepCheckingEvents(ctx context.Context) {
	for async.Pause(ctx, compareEvery) {
		_ = src.CheckEvents(ctx) // The next check reads the same objects again.
	}
}
