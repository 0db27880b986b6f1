package apiserver

import (
	"context"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// advanceWithin is how long a quiet cache gets to reach a version.
	// From Kubernetes 1.31, a blocked read makes it ask etcd for a progress notification.
	advanceWithin = 300 * time.Millisecond
	// blockedAfter is a little under the 3 s for which a consistent read waits for a stale cache.
	blockedAfter = 2500 * time.Millisecond
)

// advance reports whether the cache reaches v within advanceWithin.
func (a *attempt) advance(ctx context.Context, v versioner.Version) bool {
	ctx, cancel := context.WithTimeout(ctx, advanceWithin)
	defer cancel()
	return a.awaitPosition(ctx, v) == nil
}

// catchUp returns once the cache has reached v, or holds just what etcd held at v or later.
func (a *attempt) catchUp(ctx context.Context, v versioner.Version) (tier.Evidence, versioner.Version, error) {
	if a.advance(ctx, v) {
		return byPosition(), a.cursor.Position(), nil
	}
	// The comparison may take long, and is of no use once the cache has got there.
	compareCtx, cancel := context.WithCancel(ctx)
	arrived := make(chan error, 1)
	go func() {
		defer cancel()
		arrived <- a.cursor.AwaitPosition(compareCtx, v)
	}()
	currentTo, err := a.compareLists(compareCtx, v)
	cancel()
	if <-arrived == nil {
		return byPosition(), a.cursor.Position(), nil
	}
	e := byPosition()
	e.Cause = cause.QuietCache
	return e, currentTo, err
}

// compareLists waits until the cache equals a consistent list of v or later, and returns that one's version.
func (a *attempt) compareLists(ctx context.Context, v versioner.Version) (versioner.Version, error) {
	if err := a.awaitQuiet(ctx, v); err != nil {
		return 0, err
	}
	reference, err := a.round.storedDigest(ctx, a.cache, v)
	if err != nil {
		return 0, err
	}
	if reference.Version < v {
		return 0, wire.Behind(cause.EtcdBehind(reference.Version))
	}
	for {
		cached, err := a.cache.CachedDigest(ctx)
		if err != nil || cached.Sum == reference.Sum {
			return reference.Version, err
		}
		if err := a.cursor.AwaitPosition(ctx, cached.Version+1); err != nil {
			return 0, err
		}
		// A cache that is catching up moves with every event.
		async.Pause(ctx, advanceWithin)
	}
}

// awaitQuiet returns once the cache is known to be below v only because its server cannot advance a quiet one.
// Nothing else is worth a list from etcd, which would hit a cluster hardest when a cache is stale.
func (a *attempt) awaitQuiet(ctx context.Context, v versioner.Version) error {
	for {
		start, event := time.Now(), versioner.Version(0)
		if a.watch != nil {
			event = a.watch.Source.PeersEvent()
		}
		stored, err := a.cursor.Latest(ctx)
		if err != nil {
			return err
		}
		// A server that can advance its caches has either advanced this one by now, or blocked on it.
		if stored >= v && time.Since(start) < blockedAfter {
			if err := a.cache.Confirm(ctx, a.cursor); err != nil {
				return err
			}
			// A peer's event that this cache lacks shows it stale, unless its etcd lacks that too.
			if position := a.cursor.Position(); position < v && (event <= position || event > stored) {
				return nil
			}
			if err := a.cursor.AwaitPosition(ctx, min(event, v)); err != nil {
				return err
			}
		}
		if !async.Pause(ctx, advanceWithin) {
			return ctx.Err()
		}
	}
}
