package proof

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// narrowWatchGrace is how long a narrowed watch gets to show a version that may lie outside it.
const narrowWatchGrace = 50 * time.Millisecond

// Version waits until the member can read the claim's version, and then reports what happened there.
func Version(ctx context.Context, s *session, c Claim, voting bool, report feed.Report) {
	if !awaitPosition(ctx, s, c.Version, report) {
		return
	}
	if e, ok := FromHistory(s, c); ok {
		report(e)
		return
	}
	if voting {
		report(behindOrQueued(s, cause.VersionNotShown))
	} else if c.Key == "" {
		// A learner allows no watch, so its position is all that it can show.
		report(byPosition())
		return
	}
	Retry(ctx, report, func() error {
		e, err := findVersion(ctx, s, c)
		if err == nil {
			report(e)
		}
		return err
	})
}

// awaitPosition reports false if ctx or the session ends before the member can read v.
func awaitPosition(ctx context.Context, s *session, v versioner.Version, report feed.Report) bool {
	if s.Position() < v {
		report(behind(s, nil))
	}
	return s.AwaitPosition(ctx, v) == nil
}

// FromHistory answers from the standing watch. The member must be able to read the version.
func FromHistory(s *session, c Claim) (e tier.Evidence, ok bool) {
	prefix := s.Source.WatchPrefix()
	revision, coverage := s.Lookup(c.Version)
	if c.Expect == tier.ExpectReached {
		e, ok = byPosition(), true
	} else if coverage == feed.Covered {
		e, ok = revision.Judge(c.Expect, c.Key, "")
		ok = ok && (e.State == tier.StateObserved || strings.HasPrefix(c.Key, prefix))
	}
	if coverage == feed.Covered {
		e.Shown.Watched = max(revision.Digest, feed.NotWritten)
		if prefix == "" {
			e.Shown.Revision = e.Shown.Watched
		}
	}
	return e, ok
}

// findVersion finds out what happened at a version that the member can read, by the
// cheapest means that proves it: the watch's history, a read of the key, or a replay.
func findVersion(ctx context.Context, s *session, c Claim) (tier.Evidence, error) {
	if err := awaitWatch(ctx, s, c); err != nil {
		return tier.Evidence{}, err
	}
	if e, ok := FromHistory(s, c); ok {
		return e, nil
	}
	if c.Key == "" {
		return fromReplay(ctx, s, c)
	}
	read, sure, err := fromState(ctx, s, c)
	if sure || err != nil {
		return read, err
	}
	// Reads show only what a revision left. One that both wrote and deleted the key needs its events.
	replayed, err := fromReplay(ctx, s, c)
	if err == nil && replayed.State == tier.StateObserved {
		return replayed, nil
	}
	read.Shown.Revision, read.Shown.Watched = replayed.Shown.Revision, replayed.Shown.Watched
	return read, ctx.Err()
}

func awaitWatch(ctx context.Context, s *session, c Claim) error {
	switch scope := s.Scope(); {
	case c.Expect == tier.ExpectReached || !scope.Watching:
	case scope.Gapless:
		return s.AwaitEvents(ctx, c.Version)
	case c.Key == "":
		brief, cancel := context.WithTimeout(ctx, narrowWatchGrace)
		defer cancel()
		_ = s.AwaitEvents(brief, c.Version) // if it stays silent, a replay tells
	}
	return nil
}

func fromReplay(ctx context.Context, s *session, c Claim) (tier.Evidence, error) {
	replayed, err := s.Source.Replay(ctx, c.Version, s.Position())
	if gap, ok := errors.AsType[cause.Gap](err); ok {
		return expired(c, gap), nil
	} else if err != nil {
		return tier.Evidence{}, err
	}
	e, known := replayed.Revision.Judge(c.Expect, c.Key, "")
	whole := replayed.Gap == ""
	if e.State != tier.StateObserved && (!known || !whole) {
		e = expired(c, cmp.Or(replayed.Gap, cause.PrefixUnchanged))
	}
	if whole {
		replayed.Shown.Object = e.Shown.Object
	}
	e.Shown = replayed.Shown
	return e, nil
}

// fromState judges by the key as of the version. It is not sure where the events could say otherwise.
func fromState(ctx context.Context, s *session, c Claim) (e tier.Evidence, sure bool, err error) {
	kv, err := s.Source.Key(ctx, c.Key, c.Version, true)
	compacted := errors.Is(err, cause.Compacted)
	if compacted {
		kv, err = s.Source.Key(ctx, c.Key, 0, true)
	}
	if err != nil {
		return e, false, err
	}
	modRevision := versioner.Version(kv.GetModRevision())

	e = tier.Evidence{State: tier.StateMismatch, Cause: cause.NotTouched(c.Version)}
	happened, object := tier.EventType(""), feed.NotWritten
	switch {
	case modRevision == c.Version:
		happened, object, e.Cause = wire.TypeOf(kv), wire.DigestOf(kv), cause.IsWrite(c.Version)
	case compacted && (modRevision == 0 || modRevision > c.Version):
		return expired(c, cause.CompactedKey), true, nil
	case modRevision == 0:
		before, err := s.Source.Key(ctx, c.Key, c.Version-1, false)
		if errors.Is(err, cause.Compacted) {
			e = expired(c, cause.CompactedKey)
		} else if err != nil {
			return e, false, err
		} else if before != nil {
			happened, e.Cause = tier.Deleted, cause.IsDelete(c.Version)
		}
	}
	if happened != "" && c.Expect.Accepts(happened) {
		e = tier.Evidence{State: tier.StateObserved, Basis: tier.ByState, Event: happened}
	}
	e.Shown.Object = object
	untouched := modRevision != 0 && modRevision != c.Version
	return e, e.State == tier.StateObserved || compacted || untouched, nil
}

func expired(c Claim, gap cause.Gap) tier.Evidence {
	if c.Key != "" {
		return tier.Evidence{State: tier.StateExpired, Cause: cause.KeyExpired(c.Version, gap)}
	}
	return tier.Evidence{State: tier.StateExpired, Cause: cause.VersionExpired(c.Version, gap)}
}
