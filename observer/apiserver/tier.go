package apiserver

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/time/rate"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/catalog"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/watches"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

// Tier is the replicas of one cluster.
type Tier struct {
	group    async.RunGroup
	replicas *replicas.Set
	catalog  *catalog.Catalog
	routes   routes
	// pool is nil with Config.Direct. There, and beside a sample, questions share the caches in open instead.
	pool          *watches.Pool
	open          openCaches
	storagePrefix string
	etcdServers   []tier.EtcdServers
	// deletions paces the reads of objects that are being deleted.
	deletions *async.Pacer
	// sweeps spaces out the searches for abandoned canaries.
	sweeps *rate.Limiter
}

var _ tier.APIServerBackend = (*Tier)(nil)

// Name returns tier.APIServer.
func (t *Tier) Name() tier.Name { return tier.APIServer }

// Run keeps the connections until ctx ends, and returns once they are closed. Call it once.
func (t *Tier) Run(ctx context.Context) { t.group.Run(ctx) }

// Resolve says what a claim's resource means to this cluster. Known names are answered from memory.
func (t *Tier) Resolve(ctx context.Context, c tier.Claim) (tier.Claim, error) {
	return t.catalog.Resolve(ctx, c)
}

// watches reports whether questions are answered from standing watches.
func (t *Tier) watches(view *replicas.View) bool { return t.pool != nil && view.Uncounted == nil }

// Current reads an object from etcd, through whichever replica answers first.
func (t *Tier) Current(ctx context.Context, c tier.Claim) (versioner.Version, string, error) {
	if c.Resolved.Plural == "" || c.Name == "" {
		return 0, "", errors.New("apiserver: the claim names no resolved object")
	}
	if view := t.replicas.View(); t.watches(view) && c.Resolved.Version != "" {
		_, _ = t.pool.Select(view, c) // The replicas are asked next, so their sessions may as well begin.
	}
	m, err := t.readStored(ctx, c)
	return m.Version, m.UID, err
}

func (t *Tier) readStored(ctx context.Context, c tier.Claim) (wire.Metadata, error) {
	read := func(conn *wire.Conn, ctx context.Context) (wire.Metadata, error) {
		return conn.Stored(ctx, wire.Scope{Resource: c.Resolved}.Within(c.Namespace), c.Name)
	}
	return replicas.Retry(ctx, t.replicas, read)
}

// WasStored reports whether etcd's history has the claim's write, or any replica's has a later delete of the object.
func (t *Tier) WasStored(ctx context.Context, c tier.Claim) bool {
	scope := wire.Scope{Resource: c.Resolved}.Within(c.Namespace)
	_, err := replicas.AskAny(ctx, t.replicas, func(conn *wire.Conn, ctx context.Context) (struct{}, error) {
		m, _ := conn.StoredAt(ctx, scope, c.Name, c.Version) // After a failure, only the cache can tell.
		if m.Version == c.Version && (c.UID == "" || c.UID == m.UID) {
			return struct{}{}, nil
		}
		return struct{}{}, conn.FindDelete(ctx, scope, c.Name, c.UID, c.Version)
	})
	return err == nil
}

// Expand returns the resources that a category or "*" stands for, and the clauses that name those left out.
// It returns none for any other spelling, or if ctx ends before the replicas have listed them.
func (t *Tier) Expand(ctx context.Context, spelling string) (resources []string, narrowed []*cause.Cause) {
	c, err := t.Resolve(ctx, tier.Claim{Latest: true, Resource: spelling})
	if err != nil || c.Resolved.Plural != "" || t.pool == nil && catalog.IsEvery(spelling) {
		return nil, nil
	}
	// The probe that follows reports any failure.
	selected, _ := awaitKnown(ctx, t, func(view *replicas.View) (selection, *cause.Cause, error) {
		s, err := t.selectFor(view, c)
		return s, s.wait, err
	})
	for _, r := range selected.resources {
		resources = append(resources, r.label)
	}
	return resources, selected.narrowed
}

// awaitKnown asks until there are replicas, and no reason to wait.
func awaitKnown[T any](ctx context.Context, t *Tier, ask func(*replicas.View) (_ T, wait *cause.Cause, _ error)) (none T, _ error) {
	for {
		tick, view := t.catalog.Tick(), t.replicas.View()
		answer, wait, err := ask(view)
		if err != nil || wait == nil && len(view.Replicas)+len(view.Routes) > 0 {
			return answer, err
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return none, cmp.Or(wait, cause.ReplicasUnknown)
		}
	}
}
