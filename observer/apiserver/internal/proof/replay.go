package proof

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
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
	// maxReplayed bounds the events that a replay keeps, at some 10 MiB.
	maxReplayed = 50_000
)

// Replay returns what happened at v, in a scope or to one name in it. The error is io.EOF if the cache did not say.
func (c *Cache) Replay(ctx context.Context, cursor Cursor, s wire.Scope, name string, v versioner.Version) (feed.Revision, error) {
	if name == "" {
		return c.replays.ask(ctx, c, cursor, s, v)
	}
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

// replays are a cache's watches into the past that have no name. The replica encodes every
// later event for such a one, even after we have hung up, so all who ask about a scope share it.
type replays struct {
	group   *async.RunGroup
	mu      sync.Mutex
	byScope map[wire.Scope]*replay
}

// replay lasts for as long as somebody asks about its scope. The mutex of its replays guards it.
type replay struct {
	*replays
	cache  *Cache
	cursor Cursor
	scope  wire.Scope
	// wanted is in order of version. asked has room for one signal: it is no longer empty.
	wanted []*replayRequest
	asked  chan struct{}
	// The cache cannot serve a watch from below oldest. It has said so that many times, last with the error gone.
	oldest   versioner.Version
	refusals int
	gone     error
	// widen is set when a question has come for a version before the watch's start.
	widen bool

	// The rest is of the present watch, and nil or zero between two. Every event above after and up to through is in seen.
	after, through versioner.Version
	seen           []feed.Revision
	began          time.Time
	stop           context.CancelFunc
	linger         *time.Timer
}

type replayRequest struct {
	version versioner.Version
	// done is closed once the others are set.
	done     chan struct{}
	revision feed.Revision
	err      error
}

func (rs *replays) ask(ctx context.Context, c *Cache, cursor Cursor, s wire.Scope, v versioner.Version) (feed.Revision, error) {
	request := &replayRequest{version: v, done: make(chan struct{})}
	rs.mu.Lock()
	r := rs.byScope[s]
	if r == nil {
		r = &replay{replays: rs, cache: c, cursor: cursor, scope: s, asked: make(chan struct{}, 1)}
		rs.byScope[s] = r
		rs.group.Go(r.run)
	}
	i, _ := slices.BinarySearchFunc(r.wanted, v, func(w *replayRequest, v versioner.Version) int { return w.version.Compare(v) })
	r.wanted = slices.Insert(r.wanted, i, request)
	if r.stop != nil && r.oldest < v && v <= r.after {
		r.widen = true
		r.stop()
	}
	r.answer()
	async.Signal(r.asked)
	rs.mu.Unlock()

	select {
	case <-request.done:
		return request.revision, request.err
	case <-ctx.Done():
		rs.mu.Lock()
		defer rs.mu.Unlock()
		r.wanted = slices.DeleteFunc(r.wanted, func(w *replayRequest) bool { return w == request })
		r.answer()
		return feed.Revision{}, ctx.Err()
	}
}

func (r *replay) run(ctx context.Context) {
	for async.Pause(ctx, gatherFor) {
		watchCtx, stop := context.WithCancel(r.cursor.Context())
		after, ok := r.begin(stop)
		if !ok {
			stop()
			return
		}
		err := r.watch(watchCtx, after)
		if watchCtx.Err() != nil {
			err = context.Cause(r.cursor.Context()) // Nil if we stopped it ourselves.
		}
		stop()
		r.end(after, err)
	}
}

// begin returns where the next watch starts, or ends the replay if nobody waits.
func (r *replay) begin(stop context.CancelFunc) (after versioner.Version, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.wanted) == 0 {
		delete(r.byScope, r.scope)
		return 0, false
	}
	after = r.wanted[0].version - 1
	if position := r.cursor.Position(); r.widen && position > after && !r.scope.Uncached() {
		// Under writes the start of the history moves, so each further refusal keeps the watch further from it.
		floor := r.oldest + (after-r.oldest)*versioner.Version(min(max(r.refusals-1, 0), marginPart))/marginPart
		after = min(after, max(after-min(after, (position-after)/marginPart), floor, 1))
	}
	r.after, r.through, r.began, r.stop = after, after, time.Now(), stop
	return after, true
}

// watch reads only while somebody waits for more.
func (r *replay) watch(ctx context.Context, after versioner.Version) error {
	c := r.cache
	release, err := c.acquire(ctx, c.Link.Replays, c.ownReplay)
	if err != nil {
		return err
	}
	defer release()
	events, err := c.Link.Watch(ctx, r.scope, "", after, replayLasts)
	if err != nil {
		return err
	}
	defer events.Close()
	for {
		next, err := events.Next()
		if err != nil {
			return err
		}
		for waiting := r.add(next); !waiting; waiting = r.add(feed.Revision{}) {
			select {
			case <-r.asked:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

// add takes in an event or a bookmark, and reports whether anybody still waits.
func (r *replay) add(next feed.Revision) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if next.Version > r.through {
		if len(r.seen) >= maxReplayed {
			r.after, r.seen = r.seen[maxReplayed/4-1].Version, slices.Delete(r.seen, 0, maxReplayed/4)
		}
		r.through, r.seen = next.Version, append(r.seen, next)
		r.answer()
	}
	return len(r.wanted) > 0
}

// end forgets a watch that began after a version, and passes its error on to those whom it concerns.
func (r *replay) end(after versioner.Version, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.linger != nil {
		r.linger.Stop()
	}
	r.after, r.through, r.seen, r.stop, r.linger = 0, 0, nil, nil, nil
	if status := wire.StatusOf(err); status.Code == http.StatusGone {
		r.oldest, r.gone = max(r.oldest, status.Oldest, after+1), err
		r.refusals++
		r.answer()
	} else if err != nil {
		for _, w := range r.wanted {
			w.err = err
			close(w.done)
		}
		r.wanted = nil
	}
}

// answer ends the requests that can be answered, and has the watch end a moment after the last. The caller holds the mutex.
func (r *replay) answer() {
	n := 0
	for _, w := range r.wanted {
		if r.after < w.version && w.version <= r.through {
			w.revision.Version = w.version
			if i, found := slices.BinarySearchFunc(r.seen, w.version, func(e feed.Revision, v versioner.Version) int { return e.Version.Compare(v) }); found {
				w.revision = r.seen[i]
			}
		} else if w.version <= r.oldest {
			w.err = r.gone
		} else {
			break
		}
		close(w.done)
		n++
	}
	r.wanted = slices.Delete(r.wanted, 0, n)
	if r.linger != nil {
		r.linger.Stop()
		r.linger = nil
	}
	if len(r.wanted) == 0 && r.stop != nil {
		r.linger = time.AfterFunc(min(lingerFor, time.Until(r.began.Add(replayLasts))), r.stop)
	}
}
