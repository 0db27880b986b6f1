// Package diff compares each replica's cache with its etcd.
//
// No list is the truth, since a replica may serve any from its cache. Lists only show where to look:
// at the objects on which they disagree. The truth about those is a GET, which always goes to etcd.
package diff

import (
	"context"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// Target is one resource to compare.
type Target struct {
	wire.Scope
	Label string
	// Optional says that it was not named, and is left out if we may not list it or it has gone.
	Optional bool
}

func (t Target) mayBeUnbuilt() bool { return t.Optional && t.Custom }

// Job is what to compare.
type Job struct {
	Options  tier.DiffOptions
	Set      *replicas.Set
	Replicas []replicas.Replica
	Absent   []replicas.Absent
	Targets  []Target
	// Keys is the etcd tier, or nil.
	Keys tier.KeyLister
	// StoragePrefix is for the keys of the differences.
	StoragePrefix string
}

// Run returns the Scopes, Differences and Narrowed. What has not been compared when ctx ends is pending.
func (j Job) Run(ctx context.Context) (report tier.Comparison) {
	readers := make([]*reader, len(j.Replicas))
	for i, r := range j.Replicas {
		readers[i] = newReader(r, j.Options)
	}
	if slices.ContainsFunc(j.Targets, Target.mayBeUnbuilt) {
		_ = forEach(ctx, readers, func(ctx context.Context, r *reader) error {
			r.built, _ = ask(ctx, r, (*wire.Conn).Caches) // The lists that follow report a failure.
			return nil
		})
	}
	all := make([]*comparison, len(j.Targets))
	var done atomic.Int64
	var running errgroup.Group
	running.SetLimit(parallelism(j.Options))
	for i, target := range j.Targets {
		all[i] = j.newComparison(target, readers)
		running.Go(func() error {
			all[i].run(ctx)
			if j.Options.Progress != nil {
				j.Options.Progress(tier.DiffProgress{Tier: tier.APIServer, Done: done.Add(1), Total: int64(len(all))})
			}
			return nil
		})
	}
	_ = running.Wait() // None returns an error.

	narrow := func(about func(string) *cause.Cause, applies func(*comparison) bool) {
		var labels []string
		for _, c := range all {
			if applies(c) {
				labels = append(labels, c.Label)
			}
		}
		if len(labels) > 0 {
			report.Narrowed = append(report.Narrowed, about(cause.FirstFew(labels)))
		}
	}
	// If all are refused, that is the answer.
	if slices.ContainsFunc(all, func(c *comparison) bool { return !c.dispensable() }) {
		narrow(cause.LeftOutForRights, func(c *comparison) bool { return c.dispensable() && c.forbidden > 0 })
		all = slices.DeleteFunc(all, (*comparison).dispensable)
	}
	narrow(cause.MayNotGet, func(c *comparison) bool { return c.mayNotGet.Load() })
	narrow(cause.ListsAlone, func(c *comparison) bool { return c.sampled })
	if len(readers) == 1 {
		report.Narrowed = append(report.Narrowed, cause.NoSecondCache)
	}
	for _, c := range all {
		c.tally.AddTo(&report)
	}
	return report
}
