package etcd

import (
	"cmp"
	"context"
	"errors"
	"slices"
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

// observeVersion waits until the member can read the version, and then reports what happened there.
func observeVersion(ctx context.Context, s *session, c claim, voting bool, report func(tier.Evidence)) {
	if s.Position() < c.version {
		report(behind(s, nil))
		if s.AwaitPosition(ctx, c.version) != nil {
			return
		}
	}
	if e, ok := fromHistory(s, c); ok {
		report(e)
		return
	}
	if voting {
		report(inTurn(s, cause.VersionNotShown))
	} else if c.key == "" {
		// A learner allows no watch, so its position is all that it can show.
		report(byPosition())
		return
	}
	retry(ctx, report, func() error {
		e, err := findVersion(ctx, s, c)
		if err == nil {
			report(e)
		}
		return err
	})
}

// fromHistory answers from the standing watch. The member must be able to read the version.
func fromHistory(s *session, c claim) (e tier.Evidence, ok bool) {
	prefix := s.Source.WatchPrefix()
	revision, coverage := s.Lookup(c.version)
	if c.expect == tier.ExpectReached {
		e, ok = byPosition(), true
	} else if coverage == feed.Covered {
		e, ok = revision.Judge(c.expect, c.key, "")
		ok = ok && (e.State == tier.StateObserved || strings.HasPrefix(c.key, prefix))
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
// cheapest means that proves it: the feed, a read of the key, or a replay.
func findVersion(ctx context.Context, s *session, c claim) (tier.Evidence, error) {
	if err := awaitFeed(ctx, s, c); err != nil {
		return tier.Evidence{}, err
	}
	if e, ok := fromHistory(s, c); ok {
		return e, nil
	}
	if c.key == "" {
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

func awaitFeed(ctx context.Context, s *session, c claim) error {
	switch scope := s.Scope(); {
	case c.expect == tier.ExpectReached || !scope.Watching:
	case scope.Gapless:
		return s.AwaitEvents(ctx, c.version)
	case c.key == "":
		brief, cancel := context.WithTimeout(ctx, narrowWatchGrace)
		defer cancel()
		_ = s.AwaitEvents(brief, c.version) // if it stays silent, a replay tells
	}
	return nil
}

func fromReplay(ctx context.Context, s *session, c claim) (tier.Evidence, error) {
	replayed, err := s.Source.Replay(ctx, c.version, s.Position())
	if gap, ok := errors.AsType[cause.Gap](err); ok {
		return expired(c, gap), nil
	} else if err != nil {
		return tier.Evidence{}, err
	}
	e, known := replayed.Revision.Judge(c.expect, c.key, "")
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
func fromState(ctx context.Context, s *session, c claim) (e tier.Evidence, sure bool, err error) {
	kv, err := s.Source.Key(ctx, c.key, c.version, true)
	compacted := errors.Is(err, cause.Compacted)
	if compacted {
		kv, err = s.Source.Key(ctx, c.key, 0, true)
	}
	if err != nil {
		return e, false, err
	}
	modRevision := versioner.Version(kv.GetModRevision())

	e = tier.Evidence{State: tier.StateMismatch, Cause: cause.NotTouched(c.version)}
	happened, object := tier.EventType(""), feed.NotWritten
	switch {
	case modRevision == c.version:
		happened, object, e.Cause = wire.TypeOf(kv), wire.DigestOf(kv), cause.IsWrite(c.version)
	case compacted && (modRevision == 0 || modRevision > c.version):
		return expired(c, cause.CompactedKey), true, nil
	case modRevision == 0:
		before, err := s.Source.Key(ctx, c.key, c.version-1, false)
		if errors.Is(err, cause.Compacted) {
			e = expired(c, cause.CompactedKey)
		} else if err != nil {
			return e, false, err
		} else if before != nil {
			happened, e.Cause = tier.Deleted, cause.IsDelete(c.version)
		}
	}
	if happened != "" && c.expect.Accepts(happened) {
		e = tier.Evidence{State: tier.StateObserved, Basis: tier.ByState, Event: happened}
	}
	e.Shown.Object = object
	return e, e.State == tier.StateObserved || compacted || modRevision != 0 && modRevision != c.version, nil
}

func expired(c claim, gap cause.Gap) tier.Evidence {
	if c.key != "" {
		return tier.Evidence{State: tier.StateExpired, Cause: cause.KeyExpired(c.version, gap)}
	}
	return tier.Evidence{State: tier.StateExpired, Cause: cause.VersionExpired(c.version, gap)}
}

// KeysAt returns the keys that any connected member of the main cluster still shows changed at a version.
// It reports false if there were too many to remember.
func (t *Tier) KeysAt(ctx context.Context, v versioner.Version) (keys []string, all bool, _ error) {
	for _, m := range t.stores[""].Roster().Listed {
		s, _ := m.Session()
		if s == nil || s.Position() < v {
			continue
		}
		revision, coverage := s.Lookup(v)
		if coverage != feed.Covered {
			replayed, err := s.Source.Replay(ctx, v, s.Position())
			if _, tooOld := errors.AsType[cause.Gap](err); err != nil && !tooOld && m.Voting {
				return nil, false, err
			}
			revision = replayed.Revision
		}
		shown, all := revision.Keys()
		if !all {
			return nil, false, nil
		}
		keys = append(keys, shown...)
	}
	slices.Sort(keys)
	return slices.Compact(keys), true, nil
}
