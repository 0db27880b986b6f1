package apiserver

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
)

const (
	// eventLag is how long the standing watch is given to show what a probe has seen.
	eventLag = 100 * time.Millisecond
	// stuckAfter is how long a cache may lack a write before we look for a cause.
	stuckAfter = 500 * time.Millisecond
	// longestUncachedReplay bounds a watch that etcd must serve, since it stalls writes meanwhile.
	longestUncachedReplay = 10_000
)

// observeVersion finds out what happened at the claim's version: from the standing
// watch, else from the object as the cache holds it, else from the cache's history.
func (a *attempt) observeVersion(ctx context.Context) error {
	v := a.claim.Version
	if err := a.awaitWrite(ctx); err != nil {
		return err
	}
	a.justRead = justRead(a.claim)
	if r, ok := a.fromWatch(ctx); ok {
		return a.concludeFromWatch(ctx, a.judgeEvent(ctx, r))
	}

	a.awaiting(cause.WriteNotShown(a.scope.String()))
	if a.claim.Name != "" {
		m, position, err := a.cache.Cached(ctx, a.scope, a.claim.Name)
		if err != nil {
			return err
		}
		a.cursor.Saw(position)
		// An object that has stood since v or before shows what v did to it. A newer or absent one does not.
		if position >= v && m.Version != 0 && m.Version <= v {
			a.shown = m.Revision(tier.Modified)
			return a.conclude(ctx, a.divergedIfMissed(ctx, judgeState(m, a.scope, a.claim)))
		}
		// A replay cannot show a missed create: on a quiet resource it ends with neither an event nor a bookmark.
		if position >= v && m.Version == 0 && a.claim.Expect != tier.ExpectDelete && a.missedWrite(ctx) {
			return a.conclude(ctx, missedEvent())
		}
	}
	for {
		if a.scope.Uncached() && a.cursor.Position()-v > longestUncachedReplay {
			return a.conclude(ctx, expired(a.claim))
		}
		r, err := a.replay(ctx)
		switch {
		case err == nil:
			return a.conclude(ctx, a.judgeEvent(ctx, r))
		case wire.StatusOf(err).Code == http.StatusGone:
			return a.conclude(ctx, expired(a.claim))
		case !errors.Is(err, io.EOF) || !async.Pause(ctx, retryPause):
			return err
		}
	}
}

func (a *attempt) replay(ctx context.Context) (feed.Revision, error) {
	if a.claim.Name != "" {
		return a.cache.ReplayObject(ctx, a.scope, a.claim.Name, a.claim.Version)
	}
	return a.cache.Replay(ctx, a.cursor, a.scope, a.claim.Version)
}

// fromWatch returns what the standing watch showed at the claim's version, if it reaches there.
func (a *attempt) fromWatch(ctx context.Context) (_ feed.Revision, ok bool) {
	if a.watch == nil {
		return feed.Revision{}, false
	}
	if _, coverage := a.watch.Lookup(a.claim.Version); coverage == feed.NotYet {
		ctx, cancel := context.WithTimeout(ctx, eventLag)
		defer cancel()
		_ = a.watch.AwaitEvents(ctx, a.claim.Version) // Another resource's version has no event.
	}
	r, coverage := a.watch.Lookup(a.claim.Version)
	return r, coverage == feed.Covered
}

// awaitWrite returns once the cache has reached the claim's version. A cache that is stuck at an object which
// it cannot read does not say so, but a read of that object does.
func (a *attempt) awaitWrite(ctx context.Context) error {
	if a.claim.Name != "" && a.cursor.Position() < a.claim.Version {
		var asking sync.WaitGroup
		defer asking.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		asking.Go(func() {
			if !async.Pause(ctx, stuckAfter) {
				return
			}
			if why := a.cache.Outage(ctx, a.scope, a.claim.Name); why != nil {
				a.behind(why)
			}
		})
	}
	return a.awaitPosition(ctx, a.claim.Version)
}

func (a *attempt) observeReached(ctx context.Context) error {
	if a.cursor.Position() >= a.claim.Version {
		return a.concludeFromWatch(ctx, byPosition())
	}
	e, _, err := a.catchUp(ctx, a.claim.Version)
	if err != nil {
		return err
	}
	return a.conclude(ctx, e)
}

func (a *attempt) judgeEvent(ctx context.Context, r feed.Revision) tier.Evidence {
	a.shown = r
	_, a.written, _ = strings.Cut(r.FirstKey(), "/")
	return a.divergedIfMissed(ctx, judge(r, a.scope, a.claim))
}

// divergedIfMissed tells a version that did not write the named object from one that the cache has missed.
// Left to the count, two replicas would tie, and the sound one be blamed too.
func (a *attempt) divergedIfMissed(ctx context.Context, e tier.Evidence) tier.Evidence {
	if e.Cause.ReasonOr("") == string(cause.OtherWrite) && a.claim.Name != "" && a.missedWrite(ctx) {
		return missedEvent()
	}
	return e
}

func missedEvent() tier.Evidence {
	return tier.Evidence{State: tier.StateDiverged, Cause: cause.MissedEvent}
}

// judge compares a claim with all that a watch of its scope, or of more, showed at its version.
func judge(r feed.Revision, s wire.Scope, c tier.Claim) tier.Evidence {
	if c.Name != "" {
		e, _ := r.Judge(c.Expect, wire.ObjectKey(s.Namespace, c.Name), c.UID)
		return e
	}
	if r.Digest == 0 || s.Namespace != "" && !strings.HasPrefix(r.FirstKey(), wire.ObjectKey(s.Namespace, "")) {
		shown := tier.Digests{Revision: feed.NotWritten}
		return tier.Evidence{State: tier.StateMismatch, Cause: cause.ScopeUnchanged(r.Version, s), Shown: shown}
	}
	e, _ := r.Judge(c.Expect, "", "")
	e.Shown.Revision = r.Digest
	return e
}

// judgeState goes through judge, so that state and event give the same digests.
func judgeState(m wire.Metadata, s wire.Scope, c tier.Claim) tier.Evidence {
	if m.Version < c.Version {
		return judge(feed.Revision{Version: c.Version}, s, c)
	}
	e := judge(m.Revision(tier.Modified), s, c)
	e.Basis, e.Event = tier.ByState, ""
	return e
}

func expired(c tier.Claim) tier.Evidence {
	if c.Name != "" {
		return tier.Evidence{State: tier.StateExpired, Cause: cause.ObjectExpired(c.Version)}
	}
	return tier.Evidence{State: tier.StateExpired, Cause: cause.CacheExpired(c.Version)}
}
