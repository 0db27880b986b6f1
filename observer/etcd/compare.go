package etcd

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/diff"
	"github.com/rvobserver/rvobserver/observer/internal/compare"
)

// Compare compares the members of each cluster that holds any of the keys asked about.
func (t *Tier) Compare(ctx context.Context, opts tier.DiffOptions, within []tier.Claim) (r tier.Comparison, _ error) {
	var done int64
	for _, name := range slices.Sorted(maps.Keys(t.stores)) {
		s := t.stores[name]
		job := diff.Job{Options: opts, Cluster: s.Cluster, Turn: s.comparing, Done: done}
		var some bool
		if job.Prefixes, some = t.prefixesIn(s, opts, within); !some {
			continue
		}
		if opts.Namespace != "" && len(within) == 0 {
			job.Wanted = func(key string) bool { return resource.ObjectAt(s.storagePrefix, key).Namespace == opts.Namespace }
		}
		var tally compare.Tally
		tally, done = job.Run(ctx)
		tally.Resource = name
		slices.SortFunc(tally.Listed, func(a, b tier.Difference) int { return strings.Compare(string(a.Key), string(b.Key)) })
		for i := range tally.Listed {
			d := &tally.Listed[i]
			object := resource.ObjectAt(s.storagePrefix, string(d.Key))
			d.Resource, d.Namespace, d.Name = object.Resource, object.Namespace, object.Name
		}
		tally.AddTo(&r)
	}
	if len(r.Scopes) == 0 {
		return r, tier.Invalidf("prefix", "%s", cause.PrefixExcludes)
	}
	return r, nil
}

// prefixesIn returns what to compare in one cluster, and false if that is nothing. No prefixes stand for all keys.
func (t *Tier) prefixesIn(s *store, opts tier.DiffOptions, within []tier.Claim) (prefixes []string, some bool) {
	var objects []string
	for _, c := range within {
		if t.storeOf(c) == s {
			objects = append(objects, resource.StorageKey(s.storagePrefix, c.Resolved, c.Namespace, ""))
		}
	}
	switch {
	case len(within) > 0:
	case opts.Namespace != "":
		objects = []string{resource.StorageRoot(s.storagePrefix)}
	case opts.Prefix == "":
		return nil, true
	default:
		objects = []string{""}
	}
	for _, prefix := range objects {
		if strings.HasPrefix(prefix, opts.Prefix) {
			prefixes = append(prefixes, prefix)
		} else if strings.HasPrefix(opts.Prefix, prefix) {
			prefixes = append(prefixes, opts.Prefix)
		}
	}
	slices.Sort(prefixes)
	return slices.Compact(prefixes), len(prefixes) > 0
}
