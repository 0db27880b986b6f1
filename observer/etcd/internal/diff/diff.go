// Package diff compares the members of one etcd cluster: by their hashes where that does no harm, and else in pages.
package diff

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/membership"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/compare"
	"github.com/rvobserver/rvobserver/versioner"
)

// Job is what to compare.
type Job struct {
	Options tier.DiffOptions
	Cluster *membership.Cluster
	// Turn is held while the members are hashed or paged, so that they get one comparison at a time.
	Turn *compare.Turn
	// Prefixes are sorted and do not overlap. With none, all keys are compared.
	Prefixes []string
	// Wanted, if set, picks among their keys.
	Wanted func(key string) bool
	// Done is the progress of earlier work, which this job adds to.
	Done int64
}

// comparison is one attempt at a Job, over unbroken sessions.
type comparison struct {
	Job
	tally compare.Tally
	// readers is replaced and never changed. It only shrinks.
	readers []*reader
	// awaitAll gives every member the full patience, and hurried says that one was left out for want of that.
	awaitAll, hurried bool
	hasTurn           bool
	// target is the revision that every sound member is compared at.
	target versioner.Version
	// paged counts the bytes of one member's pages.
	paged    int64
	progress tier.DiffProgress
	// background holds the requests that go out beside others, to save a round trip.
	background sync.WaitGroup
}

// Run compares until ctx ends, and returns the findings and how far the progress has got. It starts over when a
// member reconnects or the membership changes, since what was read before may be gone by then.
// If time runs out, it returns the attempt that found most.
func (j Job) Run(ctx context.Context) (_ compare.Tally, done int64) {
	var best *comparison
	for awaitAll := false; ; {
		c := &comparison{Job: j, awaitAll: awaitAll}
		c.tally.Tier, c.tally.Limit = tier.Etcd, j.Options.Limit
		c.progress = tier.DiffProgress{Tier: tier.Etcd, Done: j.Done, Total: j.Done}
		if c.attempt(ctx) {
			if awaitAll || !c.hurried || !c.tied() {
				return c.tally, c.progress.Done
			}
			// A tie blames a sound member too, so the slow one is worth waiting for.
			awaitAll, j.Done = true, c.progress.Done
		}
		if best == nil || c.tally.Differences >= best.tally.Differences {
			best = c
		}
		if ctx.Err() != nil {
			return best.tally, best.progress.Done
		}
	}
}

func (c *comparison) tied() bool {
	return slices.ContainsFunc(c.tally.Members, func(m tier.MemberReport) bool { return m.Cause == cause.KeysTied })
}

// attempt reports whether nothing has broken that the findings rest on.
func (c *comparison) attempt(ctx context.Context) bool {
	defer c.background.Wait()
	roster := c.Cluster.Roster()
	ctx, cancel := roster.WhileCurrent(ctx)
	defer cancel()
	c.tally.Narrowed = slices.Clone(roster.Narrowed)
	c.connect(ctx, roster)
	for _, r := range c.readers {
		r.unlink = context.AfterFunc(r.Context(), cancel)
		defer r.unlink()
	}
	err := c.compareAll(ctx)
	broken := func(r *reader) bool { return r.Context().Err() != nil }
	if async.Closed(roster.Changed) || slices.ContainsFunc(c.readers, broken) {
		return false
	}
	for _, r := range c.readers {
		c.tally.Broken = append(c.tally.Broken, r.Context().Done())
	}
	switch {
	case err == nil:
		if len(c.tally.Members) == 1 && (c.Options.Among == nil || roster.Voters == 1) {
			c.tally.Narrowed = append(c.tally.Narrowed, cause.NobodyToCompareWith)
		}
		c.tally.Finish()
	case errors.Is(err, errNobodyLeft):
		for _, r := range c.readers {
			c.tally.Mark(r.index, tier.StateBehind, cause.NobodyCurrent)
		}
	default:
		return false
	}
	return true
}

// forQuestion reports whether only the verdict matters, and the members show by other means that they are current.
func (c *comparison) forQuestion() bool { return c.Options.Depth != tier.Everything }

func (c *comparison) compareAll(ctx context.Context) error {
	voters := c.voters()
	if len(voters) == 0 {
		return errNobodyLeft
	}
	if c.alone() {
		return nil
	}
	prefixes := c.Prefixes
	if src := voters[0].Source; len(prefixes) == 0 && src.Access == wire.WatchPrefix {
		prefixes = []string{src.WatchPrefix()}
		c.tally.Narrowed = append(c.tally.Narrowed, cause.OnlyWatchPrefix)
	}
	if len(prefixes) == 0 {
		prefixes = []string{""}
	}
	c.askSizes(ctx)
	current, err := c.present(ctx, oneKey(wire.SpanUnder(prefixes[0]).From))
	if err != nil || c.alone() {
		return err
	}
	if err := c.takeTurn(ctx); err != nil {
		return err
	}
	defer c.endTurn()
	whyNoHash := c.compareHashes(ctx, current)
	if c.tally.ByHash {
		return nil
	}
	keysOnly := c.Options.Depth == tier.Versions && whyNoHash != nil
	if keysOnly {
		c.tally.Narrowed = append(c.tally.Narrowed, whyNoHash)
	}
	return c.comparePages(ctx, current, prefixes, keysOnly)
}

func (c *comparison) takeTurn(ctx context.Context) error {
	err := c.Turn.Take(ctx, func(tier.DiffProgress) {
		c.progress.Objects++
		c.advance(0)
	})
	c.hasTurn = err == nil
	return err
}

func (c *comparison) endTurn() {
	if c.hasTurn {
		c.hasTurn = false
		c.Turn.Release()
	}
}

// alone reports whether there is nothing to read, since no other member could contradict it.
func (c *comparison) alone() bool { return c.forQuestion() && len(c.readers) == 1 }

// advance adds work to the progress, and shows that.
func (c *comparison) advance(keys int64) {
	if c.progress.Done += keys; c.Options.Progress != nil {
		c.Options.Progress(c.progress)
	}
	if c.hasTurn {
		c.Turn.Advance(c.progress)
	}
}

// inBackground starts f, and returns a function that waits for its result.
func (c *comparison) inBackground(f func() int64) func() int64 {
	var result int64
	done := make(chan struct{})
	c.background.Go(func() {
		defer close(done)
		result = f()
	})
	return func() int64 {
		<-done
		return result
	}
}
