package etcd

import (
	"context"
	"errors"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// narrowWatchGrace is how long a narrowed watch gets to show a version that may lie outside it.
const narrowWatchGrace = 50 * time.Millisecond

// want is a claim in etcd's terms.
type want struct {
	version versioner.Version
	expect  observer.Expect
	key     string
}

// watched reports whether the standing watch would have shown what is wanted.
func (w want) watched(prefix string) bool { return strings.HasPrefix(w.key, prefix) }

// recall answers from the feed's history. The member must be able to read the version.
func recall(s *session, w want) (e observer.Evidence, ok bool) {
	prefix := s.Source.cfg.WatchPrefix
	revision, coverage := s.Lookup(w.version)
	if w.expect == observer.ExpectReached {
		e, ok = observer.Evidence{State: observer.StateObserved, Basis: observer.ByPosition}, true
	} else if coverage == feed.Covered {
		e, ok = revision.Judge(w.expect, w.key, "")
		ok = ok && (e.State == observer.StateObserved || w.watched(prefix))
	}
	if coverage == feed.Covered {
		if e.Shown.Watched = max(revision.Digest, feed.NotWritten); prefix == "" {
			e.Shown.Revision = e.Shown.Watched
		}
	}
	return e, ok
}

// show finds out what happened at a version that the member can read, by the
// cheapest means that proves it: the feed, a read of the key, or a replay.
func show(ctx context.Context, s *session, w want) (observer.Evidence, error) {
	if err := awaitFeed(ctx, s, w); err != nil {
		return observer.Evidence{}, err
	}
	if e, ok := recall(s, w); ok {
		return e, nil
	}
	if w.key == "" {
		return byReplay(ctx, s, w)
	}
	read, sure, err := s.Source.byRead(ctx, w)
	if sure || err != nil {
		return read, err
	}
	// Reads show only what a revision left. One that both wrote and deleted the key needs its events.
	replayed, err := byReplay(ctx, s, w)
	if err == nil && replayed.State == observer.StateObserved {
		return replayed, nil
	}
	read.Shown.Revision, read.Shown.Watched = replayed.Shown.Revision, replayed.Shown.Watched
	return read, ctx.Err()
}

func awaitFeed(ctx context.Context, s *session, w want) error {
	switch scope := s.Scope(); {
	case w.expect == observer.ExpectReached || !scope.Watching:
	case scope.Gapless:
		return s.AwaitEvents(ctx, w.version)
	case w.key == "":
		brief, cancel := context.WithTimeout(ctx, narrowWatchGrace)
		defer cancel()
		_ = s.AwaitEvents(brief, w.version) // if it stays silent, a replay tells
	}
	return nil
}

func byReplay(ctx context.Context, s *session, w want) (observer.Evidence, error) {
	shown, err := s.Source.replay(ctx, w.version, s.Position())
	if errors.As(err, new(notShownError)) {
		return expired(w, err.Error()), nil
	} else if err != nil {
		return observer.Evidence{}, err
	}
	revision, digests, whole := shown.at(w.version)
	e, known := revision.Judge(w.expect, w.key, "")
	switch {
	case e.State == observer.StateObserved || known && whole:
	case shown.partial:
		e = expired(w, "is compacted")
	default:
		e = expired(w, "shows no such change under --watch-prefix")
	}
	if whole {
		digests.Object = e.Shown.Object
	}
	e.Shown = digests
	return e, nil
}

// byRead judges by the key as of the version. It is not sure where the events could say otherwise.
func (c *conn) byRead(ctx context.Context, w want) (e observer.Evidence, sure bool, err error) {
	read := func(at versioner.Version, keysOnly bool) (*pb.RangeResponse, error) {
		return c.key(ctx, &pb.RangeRequest{Key: []byte(w.key), Revision: int64(at), Serializable: true, KeysOnly: keysOnly})
	}
	resp, err := read(w.version, false)
	compacted := errors.Is(err, errCompacted)
	if compacted {
		resp, err = read(0, false)
	}
	if err != nil {
		return e, false, err
	}
	var stands versioner.Version
	if len(resp.Kvs) > 0 {
		stands = versioner.Version(resp.Kvs[0].ModRevision)
	}

	e = observer.Evidence{State: observer.StateMismatch, Message: feed.NotTouched(w.version)}
	happened, object := observer.EventType(""), feed.NotWritten
	switch {
	case stands == w.version:
		happened, object, e.Message = typeOf(resp.Kvs[0]), digestOf(resp.Kvs[0]), feed.IsWrite(w.version)
	case compacted && (stands == 0 || stands > w.version):
		return expired(w, "is compacted, and the key does not stand at it"), true, nil
	case stands == 0:
		before, err := read(w.version-1, true)
		if errors.Is(err, errCompacted) {
			e = expired(w, "is compacted, and the key does not stand at it")
		} else if err != nil {
			return e, false, err
		} else if len(before.Kvs) > 0 {
			happened, e.Message = observer.Deleted, feed.IsDelete(w.version)
		}
	}
	if happened != "" && w.expect.Accepts(happened) {
		e = observer.Evidence{State: observer.StateObserved, Basis: observer.ByState, Event: happened}
	}
	e.Shown.Object = object
	return e, e.State == observer.StateObserved || compacted || stands != 0 && stands != w.version, nil
}

func expired(w want, why string) observer.Evidence {
	how := "name the key with --etcd-key (key=), or ask with --expect reached (expect=reached)"
	if w.key != "" {
		how = "ask with --expect reached (expect=reached), or for latest"
	}
	return observer.Evidence{State: observer.StateExpired, Message: "version " + w.version.String() + " " + why + "; " + how}
}
