package apiserver

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// eventLag is how long the standing watch is given to show what a probe has seen.
	eventLag = 100 * time.Millisecond
	// replayLasts is the shortest watch that gets a bookmark.
	replayLasts = 3 * time.Second
	// longestUncachedReplay bounds a watch that etcd must serve, since it stalls writes meanwhile.
	longestUncachedReplay = 10_000
)

// written finds out what happened at the claim's version: from the standing
// watch, else from the object as the cache holds it, else from the cache's history.
func (a *asking) written(ctx context.Context) error {
	v := a.claim.Version
	if err := a.awaitPosition(ctx, v); err != nil {
		return err
	}
	if _, coverage := a.session.Lookup(v); coverage == feed.NotYet {
		lagCtx, cancel := context.WithTimeout(ctx, eventLag)
		_ = a.session.AwaitEvents(lagCtx, v) // Another resource's version has no event.
		cancel()
	}
	if r, coverage := a.session.Lookup(v); coverage == feed.Covered {
		return a.concludeFromWatch(ctx, judge(r, a.scope, a.claim))
	}

	a.awaiting("it is past that version, but has not shown a write of " + a.scope.String() + " there")
	if a.claim.Name != "" {
		m, position, err := a.src.cached(ctx, a.scope, a.claim.Name)
		if err != nil {
			return err
		}
		// An object that has stood since v or before shows what v did to it. A newer or absent one does not.
		if position >= v && m.Version != 0 && m.Version <= v {
			return a.conclude(ctx, judgeState(m, a.scope, a.claim))
		}
	}
	for {
		r, err := a.replay(ctx, v)
		switch {
		case err == nil:
			return a.conclude(ctx, judge(r, a.scope, a.claim))
		case statusOf(err).code == http.StatusGone:
			return a.conclude(ctx, expired(a.claim))
		case !errors.Is(err, io.EOF) || !feed.Pause(ctx, hedgeAfter):
			return err
		}
	}
}

// replay watches from the version before v until it has seen v, or something past it.
func (a *asking) replay(ctx context.Context, v versioner.Version) (feed.Revision, error) {
	if !a.scope.Custom && a.scope.Plural == "events" && a.session.Position()-v > longestUncachedReplay {
		return feed.Revision{}, &statusError{code: http.StatusGone}
	}
	if err := a.src.replays.take(ctx); err != nil {
		return feed.Revision{}, err
	}
	defer a.src.replays.free()
	events, err := a.src.conn.watch(ctx, a.scope, a.claim.Name, v-1, replayLasts)
	if err != nil {
		return feed.Revision{}, err
	}
	defer events.close()
	for {
		switch r, err := events.next(); {
		case err != nil, r.Version == v:
			return r, err
		case r.Version > v:
			return feed.Revision{Version: v}, nil
		}
	}
}

// judge holds a claim against all that a watch of its scope, or of more, showed at its version.
func judge(r feed.Revision, s scope, c observer.Claim) observer.Evidence {
	if c.Name != "" {
		e, _ := r.Judge(c.Expect, objectKey(s.namespace, c.Name), c.UID)
		return e
	}
	if r.Digest == 0 || s.namespace != "" && !strings.HasPrefix(r.FirstKey(), objectKey(s.namespace, "")) {
		where := s.String()
		if s.namespace != "" {
			where += " in namespace " + s.namespace
		}
		return observer.Evidence{State: observer.StateMismatch, Message: "version " + r.Version.String() + " did not change " + where +
			"; for the version of a list, use --expect reached (expect=reached)"}
	}
	e, _ := r.Judge(c.Expect, "", "")
	e.Shown.Revision = r.Digest
	return e
}

// judgeState goes through judge, so that state and event give the same digests.
func judgeState(m metadata, s scope, c observer.Claim) observer.Evidence {
	if m.Version < c.Version {
		return judge(feed.Revision{Version: c.Version}, s, c)
	}
	e := judge(m.revision(observer.Modified), s, c)
	e.Basis, e.Event = observer.ByState, ""
	return e
}

func expired(c observer.Claim) observer.Evidence {
	instead := "name the object with --name, or use --expect reached (expect=reached)"
	if c.Name != "" {
		instead = "ask for latest with that name, or use --expect reached (expect=reached)"
	}
	return observer.Evidence{State: observer.StateExpired, Message: "its cache is past version " + c.Version.String() +
		" and no longer has the history of it; " + instead}
}
