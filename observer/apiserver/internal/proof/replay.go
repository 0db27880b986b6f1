package proof

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// replayLasts is the shortest watch that gets a bookmark.
	replayLasts = 3 * time.Second
	// gatherFor lets questions that come together share one watch, and lingerFor those that follow one another.
	gatherFor, lingerFor = 10 * time.Millisecond, 250 * time.Millisecond
	// A watch that replaces one which began too late goes back further than asked, by this part of the way.
	marginPart = 4
	// replayBytes is some 50,000 events.
	replayBytes = 10 << 20
)

// ReplayObject returns what happened to one name at v. The error is io.EOF if the cache did not say.
func (c *Cache) ReplayObject(ctx context.Context, s wire.Scope, name string, v versioner.Version) (feed.Revision, error) {
	release, err := c.acquire(ctx, c.Link.Replays, c.ownReplay)
	if err != nil {
		return feed.Revision{}, err
	}
	defer release()
	events, err := c.Link.Watch(ctx, s, name, v-1, replayLasts)
	if err != nil {
		return feed.Revision{}, err
	}
	defer events.Close()
	for {
		switch r, err := events.Next(); {
		case err != nil, r.Version == v:
			return r, err
		case r.Version > v:
			return feed.Revision{Version: v}, nil
		}
	}
}

// ReplayDelete reports whether the cache's history has a delete of the object after v.
func (c *Cache) ReplayDelete(ctx context.Context, s wire.Scope, name, uid string, v versioner.Version) (bool, error) {
	release, err := c.acquire(ctx, c.Link.Replays, c.ownReplay)
	if err != nil {
		return false, err
	}
	defer release()
	err = c.Link.FindDelete(ctx, s, name, uid, v)
	if errors.Is(err, io.EOF) || wire.StatusOf(err).Code == http.StatusGone {
		return false, nil
	}
	return err == nil, err
}

// Replay is ReplayObject for a whole scope. The replica encodes every later event
// for such a watch, even after we have hung up, so all who ask about a scope share it.
func (c *Cache) Replay(ctx context.Context, cursor Cursor, s wire.Scope, v versioner.Version) (feed.Revision, error) {
	for refusals := 0; ; refusals++ {
		// Under writes the start of the history moves, so after a second refusal there is no margin.
		r, err := c.joinReplay(cursor, s, v, refusals == 1)
		if err != nil {
			return feed.Revision{}, err
		}
		revision, err := r.await(ctx, v)
		c.leaveReplay(r)
		// A refusal may be for the margin, or for another's version.
		if wire.StatusOf(err).Code != http.StatusGone || ctx.Err() != nil {
			return revision, err
		}
	}
}

// replays are a cache's shared watches into the past.
type replays struct {
	group *async.RunGroup

	mu sync.Mutex
	// newest has the replay of each scope that questions join.
	newest map[wire.Scope]*replay
	// The cache cannot serve a watch from below oldest, as it has said with the error gone.
	oldest versioner.Version
	gone   error
}

// replay is one watch into the past.
type replay struct {
	scope wire.Scope
	ctx   context.Context
	end   context.CancelCauseFunc
	// It has read as far as through, and reads on only while that is below wanted.
	wanted, through tier.Target

	// The mutex of replays guards the rest. Until the watch begins, history is nil and after may still go down.
	after   versioner.Version
	margin  bool
	history *feed.History
	began   time.Time
	waiting int
	linger  *time.Timer
}

func (c *Cache) joinReplay(cursor Cursor, s wire.Scope, v versioner.Version, margin bool) (*replay, error) {
	rs := &c.replays
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if v <= rs.oldest {
		return nil, rs.gone
	}
	r := rs.newest[s]
	if r != nil && r.history != nil {
		if _, coverage := r.history.Lookup(v); coverage == feed.TooOld {
			r, margin = nil, true
		} else if r.ctx.Err() != nil || time.Since(r.began) > replayLasts {
			r = nil
		}
	}
	if r == nil {
		r = c.startReplay(cursor, s, v-1)
	}
	if r.history == nil {
		r.after, r.margin = min(r.after, v-1), r.margin || margin
	}
	r.waiting++
	r.linger.Stop()
	return r, nil
}

func (c *Cache) leaveReplay(r *replay) {
	c.replays.mu.Lock()
	defer c.replays.mu.Unlock()
	if r.waiting--; r.waiting == 0 {
		r.linger.Reset(lingerFor)
	}
}

// startReplay needs the mutex of replays.
func (c *Cache) startReplay(cursor Cursor, s wire.Scope, after versioner.Version) *replay {
	rs, r := &c.replays, &replay{scope: s, after: after}
	r.ctx, r.end = context.WithCancelCause(cursor.Context())
	r.linger = time.AfterFunc(lingerFor, func() { r.end(io.EOF) })
	rs.newest[s] = r
	rs.group.Go(func(ctx context.Context) {
		defer context.AfterFunc(ctx, func() { r.end(io.EOF) })()
		err := c.readReplay(cursor, r)
		rs.mu.Lock()
		defer rs.mu.Unlock()
		if status := wire.StatusOf(err); status.Code == http.StatusGone {
			rs.oldest, rs.gone = max(rs.oldest, status.Oldest, r.after+1), err
		}
		if rs.newest[s] == r {
			delete(rs.newest, s)
		}
		r.end(err)
	})
	return r
}

// readReplay returns why the watch has ended.
func (c *Cache) readReplay(cursor Cursor, r *replay) error {
	async.Pause(r.ctx, gatherFor)
	release, err := c.acquire(r.ctx, c.Link.Replays, c.ownReplay)
	if err != nil {
		return err
	}
	defer release()

	position := cursor.Position()
	c.replays.mu.Lock()
	if r.margin && position > r.after && !r.scope.Uncached() {
		margin := min(r.after, (position-r.after)/marginPart)
		r.after = min(r.after, max(r.after-margin, c.replays.oldest, 1))
	}
	r.history, r.began = feed.NewHistory(r.after, replayBytes), time.Now()
	c.replays.mu.Unlock()

	events, err := c.Link.Watch(r.ctx, r.scope, "", r.after, replayLasts)
	if err != nil {
		return err
	}
	defer events.Close()
	for r.wanted.AwaitAbove(r.ctx, r.through.Version()) == nil {
		next, err := events.Next()
		if err != nil {
			return err
		}
		r.history.Add(next)
		r.through.Raise(next.Version)
	}
	return io.EOF
}

func (r *replay) await(ctx context.Context, v versioner.Version) (feed.Revision, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	r.wanted.Raise(v)
	if err := r.through.AwaitAbove(ctx, v-1); err != nil {
		return feed.Revision{}, cmp.Or(context.Cause(r.ctx), err)
	}
	if revision, coverage := r.history.Lookup(v); coverage == feed.Covered {
		return revision, nil
	}
	return feed.Revision{}, io.EOF // It has been dropped for later ones.
}
