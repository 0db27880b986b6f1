package etcd

import (
	"context"

	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/diff"
	"github.com/rvobserver/rvobserver/versioner"
)

// ListKeys is part of tier.KeyLister.
func (t *Tier) ListKeys(ctx context.Context, opts tier.DiffOptions, c tier.Claim, each func(string, versioner.Version)) error {
	s := t.storeOf(c)
	folder := resource.StorageKey(s.storagePrefix, c.Resolved, "", "")
	prefix := resource.StorageKey(s.storagePrefix, c.Resolved, c.Namespace, "")
	return diff.ListKeys(ctx, s.Cluster, opts, prefix, func(key string, v versioner.Version) { each(key[len(folder):], v) })
}
