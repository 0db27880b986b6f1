package watches

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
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
	// rereadEvery is how often an object that was found wrong is read again.
	rereadEvery = 2 * time.Second
	// At maxSuspects the comparison of watches pauses. One check reads at most readsPerCheck of them.
	maxSuspects, readsPerCheck = 64, 8
)

// suspects are the objects with an event that another replica's watch showed, and this one's did not.
// A cache can miss an event and move on, and a new connection does not repair that, so they outlive sessions.
type suspects struct {
	// count spares each event and each question the lock.
	count atomic.Int64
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
	if ss.count.Load() == 0 {
		return nil
	}
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return slices.Collect(maps.Values(ss.byKey))
}

// put adds or updates a suspect, or removes one that agrees. Unless add is set, it must be there already.
func (ss *suspects) put(s suspect, add bool) {
	if !add && ss.count.Load() == 0 {
		return
	}
	ss.mu.Lock()
	defer ss.mu.Unlock()
	old, known := ss.byKey[s.key]
	switch {
	case known && s.version < old.version:
	case s.finding == agrees:
		delete(ss.byKey, s.key)
	case known || add:
		s.finding = cmp.Or(s.finding, old.finding)
		ss.byKey[s.key] = s
	}
	ss.count.Store(int64(len(ss.byKey)))
}

// Lost says how the cache is known to have lost an event in a namespace, or in any if that is empty. It is nil if it is not.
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

// peers yields the same watch's sessions on the other replicas, but for those known to be of another history.
func (src *Source) peers(yield func(*Session) bool) {
	for _, rw := range src.of.Watch.all() {
		peer := rw.Feed.Session()
		if rw != src.of && peer != nil && peer.Source.Ahead.Err() == nil && !peer.Source.Link.OtherCluster.Raised() && !yield(peer) {
			return
		}
	}
}

// PeersEvent returns the version of the last event that another replica's watch has shown, or zero.
func (src *Source) PeersEvent() (v versioner.Version) {
	for peer := range src.peers {
		if last := peer.Source.lastEvent.Load(); last != nil {
			v = max(v, last.Version)
		}
	}
	return v
}

// CheckEvents compares the watch with the other replicas', and brings ReplicaWatch.Lost up to date.
func (src *Source) CheckEvents(ctx context.Context) error {
	_, err := src.checks.Do(ctx, src.session.Context(), struct{}{}, src.checkEvents)
	return err
}

// eventChecker returns the read behind CheckEvents.
func (src *Source) eventChecker() func(context.Context) (struct{}, error) {
	// compared is how far each peer's watch has been compared with ours.
	var compared map[*Session]versioner.Version
	// due is the cache's position of a moment ago. By now its watch should have shown every event up to there.
	var due, nextDue versioner.Version
	var moved time.Time
	return func(ctx context.Context) (struct{}, error) {
		if time.Since(moved) >= compareEvery {
			due, nextDue, moved = nextDue, src.session.Position(), time.Now()
		}
		next := map[*Session]versioner.Version{}
		for peer := range src.peers {
			next[peer] = src.compareWith(peer, max(compared[peer], src.start), due)
		}
		compared = next

		unread := slices.DeleteFunc(src.of.suspects.all(), func(s suspect) bool { return s.finding != undecided && time.Since(s.read) < rereadEvery })
		slices.SortFunc(unread, func(a, b suspect) int { return a.read.Compare(b.read) })
		return struct{}{}, src.reread(ctx, unread[:min(len(unread), readsPerCheck)])
	}
}

// compareWith makes a suspect of each event after a version that the peer showed and we have passed without.
// It returns how far it got.
func (src *Source) compareWith(peer *Session, after, due versioner.Version) versioner.Version {
	for _, theirs := range peer.Since(after) {
		ours, coverage := src.session.Lookup(theirs.Version)
		if coverage == feed.NotYet && theirs.Version > due || src.of.suspects.count.Load() >= maxSuspects {
			break
		}
		if coverage != feed.TooOld && ours.Digest == 0 {
			src.of.suspects.put(suspect{key: theirs.FirstKey(), version: theirs.Version}, true)
		}
		after = theirs.Version
	}
	return after
}

func (src *Source) reread(ctx context.Context, some []suspect) (err error) {
	for _, s := range some {
		if s.finding, err = src.judge(ctx, s); err != nil {
			return err
		}
		s.read = time.Now()
		src.of.suspects.put(s, false)
	}
	return nil
}

// judge compares the cache with etcd. The peer's event only says where to look, since the peer may be the wrong one.
func (src *Source) judge(ctx context.Context, s suspect) (finding, error) {
	scope, name := src.Scope.Locate(s.key)
	cached, position, err := src.Cached(ctx, scope, name)
	// A cache that stands below the event has been rebuilt since.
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
