package apiserver

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/proof"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// observePolled is Observe without a watch. It asks again on each new connection.
func (m *member) observePolled(ctx context.Context, c tier.Claim, report func(tier.Evidence)) {
	// The objects of a manifest share one cache, whichever namespace it was opened in.
	// Reached may be proved by the lists of that namespace, so it shares none.
	key := cacheKey{host: m.host, scope: m.scope(c)}
	if c.Name != "" && c.Expect != tier.ExpectReached {
		key.scope, key.byName = wire.Scope{Resource: m.resource}, true
	}
	for ctx.Err() == nil {
		open := m.tier.useCache(key, m.scope(c))
		err := open.await(ctx)
		if err == nil {
			m.attemptOn(ctx, open.Polled, c, report)
			err = context.Cause(open.Context())
		}
		open.release()
		switch {
		case open.foundAhead():
			// Once etcd's counter has caught up, a new connection would not show it.
			report(wire.Explain(wire.ErrAhead).Evidence())
			return
		case ctx.Err() != nil:
		case wire.IsDenied(err) && open.scope != m.scope(c):
			key.scope = m.scope(c)
		case !reportAndPause(ctx, err, report):
			return
		}
	}
}

// attemptOn returns when the question or the cache's connection ends.
func (m *member) attemptOn(ctx context.Context, p *proof.Polled, c tier.Claim, report func(tier.Evidence)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.Context(), cancel)()
	p.Covers.Raise(m.covers)
	m.newAttempt(p.Cache, p, c, func(e tier.Evidence) {
		if e.Conditions.SessionLive = p; ctx.Err() == nil {
			report(e)
		}
	}).run(ctx)
}

// poll opens a replica's cache without a watch.
func (t *Tier) poll(ctx context.Context, host *replicas.Host, scope wire.Scope) (*proof.Polled, error) {
	c, err := proof.Open(ctx, host, scope, t.catalog, &t.group)
	if err != nil {
		return nil, err
	}
	return proof.Poll(c, func() time.Time {
		all := t.replicas.View().Replicas
		if i := slices.IndexFunc(all, func(r replicas.Replica) bool { return r.Host == host }); i >= 0 {
			return all[i].LastHeard
		}
		return time.Time{}
	}), nil
}

type cacheKey struct {
	host   *replicas.Host
	scope  wire.Scope
	byName bool
}

// openCaches holds the caches that questions are about at present, so that they share probes and audits.
type openCaches struct {
	mu    sync.Mutex
	byKey map[cacheKey]*openCache
}

type openCache struct {
	scope   wire.Scope
	release func()
	// users is guarded by the mutex of openCaches.
	users int
	// Polled and err are set once ready is closed.
	ready chan struct{}
	*proof.Polled
	err error
}

// useCache returns the cache of a key, and opens it if need be. The caller must release it.
func (t *Tier) useCache(key cacheKey, scope wire.Scope) *openCache {
	t.open.mu.Lock()
	defer t.open.mu.Unlock()
	o := t.open.byKey[key]
	if o == nil || async.Closed(o.ready) && (o.err != nil || o.Context().Err() != nil) {
		o = &openCache{scope: scope, ready: make(chan struct{})}
		stop := t.group.Go(func(ctx context.Context) { o.keep(ctx, t, key.host) })
		o.release = func() {
			t.open.mu.Lock()
			defer t.open.mu.Unlock()
			if o.users--; o.users == 0 {
				stop()
			}
			if o.users == 0 && t.open.byKey[key] == o {
				delete(t.open.byKey, key)
			}
		}
		t.open.byKey[key] = o
	}
	o.users++
	return o
}

func (o *openCache) keep(ctx context.Context, t *Tier, host *replicas.Host) {
	if o.Polled, o.err = t.poll(ctx, host, o.scope); o.err != nil {
		close(o.ready)
		return
	}
	defer o.Stop()
	position, err := o.Link.Position(ctx, o.scope, 0)
	if o.Notice(err); err == nil {
		err = o.Link.AwaitOneProcess(ctx)
	}
	o.Saw(position)
	o.err = err
	close(o.ready)
	if err == nil {
		o.KeepAuditing()
		<-ctx.Done()
	}
}

func (o *openCache) await(ctx context.Context) error {
	select {
	case <-o.ready:
		return o.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (o *openCache) foundAhead() bool {
	return async.Closed(o.ready) && o.err == nil && o.Ahead.Err() != nil
}
