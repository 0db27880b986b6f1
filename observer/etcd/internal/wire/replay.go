package wire

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// maxReplay bounds a watch into the past, which holds the member's write lock while it catches up.
	maxReplay = 10_000
	// restPerRevision leaves the member to its writes for several times as long as a replay held them up.
	restPerRevision = 20 * time.Microsecond
	// silentReplay is how long to wait for a replay that may rightly have nothing to show.
	silentReplay = 2 * time.Second
	// near is how far apart two versions may be for one message of etcd, of 1,000 revisions, to show both.
	near = 990
)

// replay is what a watch into the past showed.
type replay struct {
	// watched has the changes under the watch prefix. all has every change, or is nil if we may not watch all keys.
	watched, all *feed.History
	// partial is a watch from exactly the compact revision, where old releases drop deletes.
	partial bool
}

// Replayed is what a replay showed at one version.
type Replayed struct {
	// Revision is the widest view of it.
	Revision feed.Revision
	Shown    tier.Digests
	// Gap is empty if that view is all there was, and otherwise says what it may lack.
	Gap cause.Gap
}

// Replay watches the past of a member that is now at position. If it cannot show v, the error is a cause.Gap.
func (c *Conn) Replay(ctx context.Context, v, position versioner.Version) (Replayed, error) {
	shown, err := c.replayOf(ctx, v, position)
	if err != nil {
		return Replayed{}, err
	}
	return shown.at(v), nil
}

// replayOf returns a replay that covers v: the last one, one that is made for others meanwhile, or else a new one.
func (c *Conn) replayOf(ctx context.Context, v, position versioner.Version) (*replay, error) {
	r := &c.replays
	if last := r.last.Load(); last.covers(v) {
		return last, nil
	}
	if c.Access == WatchNothing {
		return nil, Denied(cause.GrantOrName)
	}
	if position-v > maxReplay {
		return nil, cause.TooFarBack
	}
	shared, leave := r.await(v)
	defer leave()
	if len(r.turn) > 0 {
		c.Backlog.Add(1)
		defer c.Backlog.Leave(ctx)
	}
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case shown := <-shared:
		return shown, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if last := r.last.Load(); last.covers(v) {
		return last, nil
	}
	// Starting at the oldest version wanted nearby answers a run of questions in any order.
	if oldest := r.oldestNear(v); oldest < v && c.Access == WatchAll {
		if shown, _ := c.replayFrom(ctx, oldest, position); shown.covers(v) {
			return shown, nil
		}
	}
	return c.replayFrom(ctx, v, position)
}

// replayFrom makes one replay. The caller holds the turn.
func (c *Conn) replayFrom(ctx context.Context, v, position versioner.Version) (*replay, error) {
	r := &c.replays
	if v < r.compacted {
		return nil, cause.Compacted
	}
	if !async.Pause(ctx, time.Until(r.restUntil)) {
		return nil, ctx.Err()
	}
	defer func() { r.restUntil = time.Now().Add(time.Duration(position-v) * restPerRevision) }()

	token := c.token.Load()
	// Starting one early tells a complete revision from one that a compaction has cut into.
	shown, err := c.watchFrom(ctx, max(v-1, 1), v)
	if compacted, ok := errors.AsType[compactedError](err); ok {
		r.compacted = compacted.at
		if compacted.at == v {
			shown, err = c.watchFrom(ctx, v, v)
		}
	}
	switch {
	case errors.As(err, new(compactedError)):
		return nil, cause.Compacted
	case status.Code(err) == codes.ResourceExhausted:
		return nil, cause.TooMuchSince
	case IsForbidden(err) && c.renewed(ctx, token):
		return nil, cause.TokenExpired
	case err == nil && !shown.partial:
		r.share(shown)
	}
	return shown, forbidding(err, cause.GrantAll)
}

// watchFrom returns as soon as v, or something past it, has been shown.
func (c *Conn) watchFrom(ctx context.Context, from, v versioner.Version) (*replay, error) {
	shown, prefix, silence := &replay{partial: from == v}, "", cause.Gap("")
	if c.Access == WatchPrefix {
		prefix, silence = c.cfg.WatchPrefix, cause.PrefixSilent
	}
	if shown.partial {
		silence = cause.Compacted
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
		shown.watched = historyFrom(v, revisions(resp.Events, c.cfg.WatchPrefix))
		if c.cfg.WatchPrefix == "" {
			shown.all = shown.watched
		} else if prefix == "" {
			shown.all = historyFrom(v, revisions(resp.Events, ""))
		}
		return shown, nil
	}
}

// historyFrom needs no limit, since the revisions are those of one message.
func historyFrom(v versioner.Version, revisions []feed.Revision) *feed.History {
	history := feed.NewHistory(v-1, math.MaxInt)
	for _, r := range revisions {
		history.Add(r)
	}
	return history
}

func (s *replay) covers(v versioner.Version) bool {
	if s == nil {
		return false
	}
	_, coverage := s.watched.Lookup(v)
	return coverage == feed.Covered
}

func (s *replay) at(v versioner.Version) Replayed {
	r := Replayed{Gap: cause.PrefixUnchanged}
	r.Revision, _ = s.watched.Lookup(v)
	r.Shown.Watched = max(r.Revision.Digest, feed.NotWritten)
	if s.all != nil {
		r.Revision, _ = s.all.Lookup(v)
		r.Shown.Revision, r.Gap = max(r.Revision.Digest, feed.NotWritten), ""
	}
	if s.partial {
		r.Shown, r.Gap = tier.Digests{}, cause.Compacted
	}
	return r
}

// replays are the short-lived watches of one member, made one at a time and shared.
type replays struct {
	// turn has room for the one that is being made. It is no semaphore, since its waiters also wait for a share.
	turn chan struct{}
	// restUntil and compacted, the highest compact revision seen, are guarded by turn.
	restUntil time.Time
	compacted versioner.Version
	// last is kept because questions come in runs.
	last atomic.Pointer[replay]

	mu      sync.Mutex
	waiting map[chan *replay]versioner.Version
}

// await returns a channel that gets the first replay to cover v.
func (r *replays) await(v versioner.Version) (shared <-chan *replay, leave func()) {
	c := make(chan *replay, 1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting[c] = v
	return c, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.waiting, c)
	}
}

func (r *replays) share(shown *replay) {
	r.last.Store(shown)
	r.mu.Lock()
	defer r.mu.Unlock()
	for c, v := range r.waiting {
		if shown.covers(v) {
			c <- shown
			delete(r.waiting, c)
		}
	}
}

// oldestNear returns the oldest awaited version whose replay should show v too. The caller holds the turn.
func (r *replays) oldestNear(v versioner.Version) versioner.Version {
	r.mu.Lock()
	defer r.mu.Unlock()
	oldest := v
	for _, other := range r.waiting {
		if other >= v-near && other > r.compacted {
			oldest = min(oldest, other)
		}
	}
	return oldest
}
