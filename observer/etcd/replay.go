package etcd

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// maxReplay bounds a watch into the past, which holds the member's write lock while it catches up.
	maxReplay = 10_000
	// restPerRevision leaves the member to its writes for several times as long as a replay held them up.
	restPerRevision = 20 * time.Microsecond
	// silentReplay is how long to wait for a replay that may rightly have nothing to show.
	silentReplay = 2 * time.Second
)

// stretch is what a replay showed from one version on.
type stretch struct {
	from versioner.Version
	// all holds each revision whole, or is nil if only the prefix could be watched.
	all, watched []feed.Revision
	// partial is a watch from exactly the compact revision, where old releases drop deletes.
	partial bool
}

// notShownError is why a replay cannot show a version, worded to follow "version 42".
type notShownError string

func (e notShownError) Error() string { return string(e) }

// replay is the direct watch: what the member, now at position, shows at v.
func (c *conn) replay(ctx context.Context, v, position versioner.Version) (*stretch, error) {
	r := &c.replays
	if last := r.last.Load(); last.covers(v) {
		return last, nil
	}
	if c.access == watchNothing {
		return nil, denied("permission denied: name the key, or %s", grantAll)
	}
	if position-v > maxReplay {
		return nil, notShownError("is more than 10,000 revisions old")
	}
	shared, leave := r.await(v)
	defer leave()
	select {
	case r.slot <- struct{}{}:
		defer func() { <-r.slot }()
	case shown := <-shared:
		return shown, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if last := r.last.Load(); last.covers(v) {
		return last, nil
	}
	// Starting at the oldest version wanted nearby answers a run of questions in any order.
	if oldest := r.oldestNear(v); oldest < v && c.access == watchAll {
		if shown, _ := c.replayFrom(ctx, oldest, position); shown.covers(v) {
			return shown, nil
		}
	}
	return c.replayFrom(ctx, v, position)
}

// replayFrom needs the slot.
func (c *conn) replayFrom(ctx context.Context, v, position versioner.Version) (*stretch, error) {
	r := &c.replays
	if v < r.compacted {
		return nil, notShownError("is compacted")
	}
	if !feed.Pause(ctx, time.Until(r.restUntil)) {
		return nil, ctx.Err()
	}
	defer func() { r.restUntil = time.Now().Add(time.Duration(position-v) * restPerRevision) }()

	token := c.token.Load()
	// Starting one early tells a complete revision from one that a compaction has cut into.
	shown, err := c.watchFrom(ctx, max(v-1, 1), v)
	if compacted, ok := errors.AsType[compactedError](err); ok {
		if r.compacted = compacted.at; compacted.at == v {
			shown, err = c.watchFrom(ctx, v, v)
		}
	}
	switch {
	case errors.As(err, new(compactedError)):
		return nil, notShownError("is compacted")
	case status.Code(err) == codes.ResourceExhausted:
		return nil, notShownError("has too much written after it to be replayed")
	case isForbidden(err) && c.renewed(ctx, token):
		return nil, errors.New("our token had expired")
	case err == nil && !shown.partial:
		r.share(shown)
	}
	return shown, forbidding(err, grantAll)
}

// watchFrom returns as soon as v, or something past it, has been shown.
func (c *conn) watchFrom(ctx context.Context, from, v versioner.Version) (*stretch, error) {
	shown, prefix, silence := &stretch{from: v, partial: from == v}, "", notShownError("")
	if c.access == watchPrefix {
		prefix, silence = c.cfg.WatchPrefix, "shows no change under --watch-prefix"
	}
	if shown.partial {
		silence = "is compacted"
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	w, err := c.openWatch(ctx)
	if err != nil {
		return nil, err
	}
	key, end := keysUnder(prefix)
	if _, err := w.create(key, end, from); err != nil {
		return nil, err
	}
	if silence != "" {
		defer time.AfterFunc(silentReplay, func() { cancel(silence) }).Stop()
	}
	for {
		resp, err := w.next()
		if err != nil {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		if n := len(resp.Events); n == 0 || resp.Events[n-1].Kv.GetModRevision() < int64(v) {
			continue
		}
		shown.watched = revisions(resp.Events, c.cfg.WatchPrefix)
		if c.cfg.WatchPrefix == "" {
			shown.all = shown.watched
		} else if prefix == "" {
			shown.all = revisions(resp.Events, "")
		}
		return shown, nil
	}
}

func (s *stretch) covers(v versioner.Version) bool {
	return s != nil && s.from <= v && v <= s.watched[len(s.watched)-1].Version
}

// at returns the widest view of v, and whether that is all there was.
func (s *stretch) at(v versioner.Version) (r feed.Revision, shown observer.Digests, whole bool) {
	find := func(revisions []feed.Revision) feed.Revision {
		if i := slices.IndexFunc(revisions, func(r feed.Revision) bool { return r.Version == v }); i >= 0 {
			return revisions[i]
		}
		return feed.Revision{Version: v}
	}
	r = find(s.watched)
	shown.Watched = max(r.Digest, feed.NotWritten)
	if s.all != nil {
		r = find(s.all)
		shown.Revision = max(r.Digest, feed.NotWritten)
	}
	if s.partial {
		return r, observer.Digests{}, false
	}
	return r, shown, s.all != nil
}
