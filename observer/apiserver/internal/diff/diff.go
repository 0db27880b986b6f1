// Package diff compares each replica's cache with its etcd.
//
// No list is the truth, since each is of another moment and a replica may serve any from its cache. The replicas' lists
// and etcd's keys only show where to look. The truth about such a suspect is a GET, which always goes to etcd.
package diff

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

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

// Job is what to compare.
type Job struct {
	Options  tier.DiffOptions
	Replicas []replicas.Replica
	Absent   []replicas.Absent
	Targets  []Target
	// Keys is the etcd tier, or nil.
	Keys tier.KeyLister
	// StoragePrefix is for the keys of the differences.
	StoragePrefix string
}

// run is what the comparisons of a job's resources share.
type run struct {
	Job
	// done counts resources, and objects the reads of objects.
	done, objects atomic.Int64
	// keysDown says that the etcd tier has kept one resource waiting in vain, and spares the others that.
	keysDown atomic.Bool
	// keysUnread says that it has failed for any.
	keysUnread atomic.Bool
}

// Run returns the Scopes, Differences and Narrowed. What has not been compared when ctx ends is pending.
func (j Job) Run(ctx context.Context) (report tier.Comparison) {
	j.Options.AskedAt = cmp.Or(j.Options.AskedAt, time.Now())
	r := &run{Job: j}
	readers := make([]*reader, len(j.Replicas))
	for i, replica := range j.Replicas {
		if readers[i] = newReader(replica, j.Options); !readers[i].stopping {
			report.Broken = append(report.Broken, replica.Interrupted())
		}
	}
	all := make([]*comparison, len(j.Targets))
	for i, target := range j.Targets {
		all[i] = r.newComparison(target, readers)
	}
	if r.readsAll() {
		r.each(all, func(c *comparison) {
			c.findSuspects(ctx)
			c.conclude(ctx)
			r.advance(1, 0)
		})
	} else {
		// The sample is shared out once it is known what each resource has.
		r.each(all, func(c *comparison) {
			c.findSuspects(ctx)
			r.advance(1, 0)
		})
		if agreed := shareSample(all); agreed > sampleSize {
			report.Narrowed = append(report.Narrowed, cause.ListsAlone(sampleSize, agreed))
		}
		r.each(all, func(c *comparison) { c.conclude(ctx) })
	}

	if r.keysUnread.Load() {
		report.Narrowed = append(report.Narrowed, cause.KeysUnread)
	}
	// If all are refused, that is the answer.
	someLeft := slices.ContainsFunc(all, func(c *comparison) bool { return !c.dispensable() })
	var forbidden []string
	for _, c := range all {
		if !someLeft || !c.dispensable() {
			c.tally.AddTo(&report)
		} else if c.forbidden > 0 {
			forbidden = append(forbidden, c.Label)
		}
	}
	if len(forbidden) > 0 {
		report.Narrowed = append(report.Narrowed, cause.LeftOutForRights(cause.FirstFew(forbidden)))
	}
	return report
}

func (r *run) readsAll() bool { return r.Options.Depth == tier.Everything }

func (r *run) each(all []*comparison, do func(*comparison)) {
	var running errgroup.Group
	running.SetLimit(parallelism(r.Options))
	for _, c := range all {
		running.Go(func() error {
			do(c)
			return nil
		})
	}
	_ = running.Wait() // None returns an error.
}

// advance reports progress, which is also what moves the deadline.
func (r *run) advance(resources, objects int64) {
	if r.Options.Progress != nil {
		r.Options.Progress(tier.DiffProgress{
			Tier: tier.APIServer, Total: int64(len(r.Targets)),
			Done: r.done.Add(resources), Objects: r.objects.Add(objects),
		})
	}
}
