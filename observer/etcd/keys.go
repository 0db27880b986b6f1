package etcd

import (
	"context"

	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/diff"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/membership"
	"github.com/rvobserver/rvobserver/versioner"
)

// listsAtOnce bounds the load of listing hundreds of resources. Most take one small page.
const listsAtOnce = 32

// ListKeys is part of tier.KeyLister. Callers share the linearizable read that shows a voter to be current.
func (t *Tier) ListKeys(
	ctx context.Context, opts tier.DiffOptions, c tier.Claim, each func(string, versioner.Version),
) (broken <-chan struct{}, _ error) {
	s := t.storeOf(c)
	folder := resource.StorageKey(s.storagePrefix, c.Resolved, "", "")
	prefix := resource.StorageKey(s.storagePrefix, c.Resolved, c.Namespace, "")
	current := func(ctx context.Context) (*membership.Session, error) { return s.currentSession(ctx, prefix) }
	list := diff.Listing{Options: opts, Current: current, Slots: s.listing}
	return list.Run(ctx, prefix, func(key string, v versioner.Version) { each(key[len(folder):], v) })
}
