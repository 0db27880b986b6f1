// Package diff compares the members of one etcd cluster, key by key, in pages.
package diff

import (
	"context"
	"errors"
	"slices"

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
	// Prefixes do not overlap. With none, all keys are compared.
	Prefixes []string
	// Wanted, if set, picks among their keys.
	Wanted func(key string) bool
}

// comparison is one attempt at a Job, over unbroken sessions.
type comparison struct {
	Job
	tally compare.Tally
	// readers is replaced and never changed. It only shrinks.
	readers []*reader
	// target is the revision that every sound member is paged at.
	target   versioner.Version
	progress tier.DiffProgress
}

// Run compares until ctx ends. It starts over when a member reconnects or the membership changes,
// since what was read before may be gone by then. If time runs out, it returns the attempt that found most.
func (j Job) Run(ctx context.Context) compare.Tally {
	var best *comparison
	for {
		c := &comparison{Job: j, tally: compare.Tally{Limit: j.Options.Limit}, progress: tier.DiffProgress{Tier: tier.Etcd}}
		c.tally.Tier = tier.Etcd
		if c.attempt(ctx) {
			return c.tally
		}
		if best == nil || c.tally.Differences >= best.tally.Differences {
			best = c
		}
		if ctx.Err() != nil {
			return best.tally
		}
	}
}

// attempt reports whether nothing has broken that the findings rest on.
func (c *comparison) attempt(ctx context.Context) bool {
	roster := c.Cluster.Roster()
	ctx, cancel := roster.WhileCurrent(ctx)
	defer cancel()
	c.tally.Narrowed = slices.Clone(roster.Narrowed)
	c.connect(ctx, roster)
	for _, r := range c.readers {
		defer context.AfterFunc(r.Context(), cancel)()
	}
	err := c.compareAll(ctx)
	if async.Closed(roster.Changed) || slices.ContainsFunc(c.readers, func(r *reader) bool { return r.Context().Err() != nil }) {
		return false
	}
	for _, r := range c.readers {
		c.tally.Broken = append(c.tally.Broken, r.Context().Done())
	}
	switch {
	case err == nil:
		c.blameShortfall()
		if len(c.tally.Members) == 1 {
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

func (c *comparison) compareAll(ctx context.Context) error {
	voters := c.voters()
	if len(voters) == 0 {
		return errNobodyLeft
	}
	prefixes := c.Prefixes
	if src := voters[0].Source; len(prefixes) == 0 && src.Access == wire.WatchPrefix {
		prefixes = []string{src.WatchPrefix()}
		c.tally.Narrowed = append(c.tally.Narrowed, cause.OnlyWatchPrefix)
	}
	if len(prefixes) == 0 {
		prefixes = []string{""}
	}
	if err := c.pin(ctx, wire.SpanUnder(prefixes[0]).From); err != nil {
		return err
	}
	if c.tally.ByHash = prefixes[0] == "" && !c.Options.Gentle && c.hashesAgree(ctx); c.tally.ByHash {
		return nil
	}
	for _, prefix := range prefixes {
		if err := c.compareUnder(ctx, prefix); err != nil {
			return err
		}
	}
	return nil
}

// hashesAgree is false on any doubt, as when the user is not root. The pages decide then.
func (c *comparison) hashesAgree(ctx context.Context) bool {
	if slices.ContainsFunc(c.readers, func(r *reader) bool { return !r.voting || r.at != c.target }) {
		return false
	}
	hashes := async.Map(c.readers, func(r *reader) wire.Hash {
		hash, err := r.Source.Hash(ctx, r.at, false)
		if err == nil && r.at > 1 {
			// For the revision that it has compacted at, a member may give a hash that it stored back then.
			_, err = r.Source.LocalPage(ctx, wire.Span{From: "\x00", Limit: 1}, r.at-1)
		}
		if err != nil {
			return wire.Hash{}
		}
		return hash
	})
	return hashes[0].At != 0 && len(slices.Compact(hashes)) == 1
}

func (c *comparison) compareUnder(ctx context.Context, prefix string) error {
	size := fullPages
	if c.Options.Gentle {
		size = gentlePages
	}
	for cur, first := newCursor(prefix, size), true; !cur.done; {
		got, err := c.pinned(ctx, cur.span())
		if errors.Is(err, wire.ErrPageTooLarge) {
			cur.limit = lower(cur.limit)
			continue
		} else if err != nil {
			return err
		}
		shortest := c.shortest(got)
		suspects := c.suspects(got, shortest)
		if err := c.confirm(ctx, suspects, cur.limit); err != nil {
			return err
		}
		c.count(shortest, suspects, first)
		cur.advance(shortest)
		first = false
	}
	return nil
}

func lower(limit int64) int64 { return max(limit/8, 1) }

// count takes a page into the tally and the progress. The first of a prefix has counted all of its keys.
func (c *comparison) count(p wire.Page, suspects []string, first bool) {
	for _, e := range p.Entries {
		if c.wants(e.Key) {
			c.tally.Compared++
		}
	}
	for _, key := range suspects {
		if p.Find(key).Key == "" {
			c.tally.Compared++
		}
	}
	if first {
		c.progress.Total += p.Count
	}
	if c.progress.Done += int64(len(p.Entries)); c.Options.Progress != nil {
		c.Options.Progress(c.progress)
	}
}

func (c *comparison) wants(key string) bool { return c.Wanted == nil || c.Wanted(key) }

// blameShortfall accounts for the members that have lost writes, if no key shows that. Under a prefix that the caller chose, that is only a warning.
func (c *comparison) blameShortfall() {
	for _, r := range c.readers {
		switch {
		case r.at == c.target || c.tally.Members[r.index].State == tier.StateDiverged:
		case len(c.Prefixes) > 0:
			c.tally.Warnings = append(c.tally.Warnings, cause.HasDiverged(c.tally.Members[r.index].Name))
		default:
			c.tally.Mark(r.index, tier.StateDiverged, cause.WritesLost(r.at, c.target))
		}
	}
}
