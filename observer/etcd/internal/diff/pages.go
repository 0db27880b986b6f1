package diff

import (
	"context"
	"errors"
	"slices"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/membership"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/compare"
	"github.com/rvobserver/rvobserver/versioner"
)

// pages holds what each reader returned for one span.
type pages map[*reader]wire.Page

func (p pages) highest() (v versioner.Version) {
	for _, page := range p {
		v = max(v, page.Revision)
	}
	return v
}

func oneKey(key string) wire.Span { return wire.Span{From: key, Limit: 1} }

// comparePages compares key by key. What differs is read again, with its value, before anybody is blamed.
func (c *comparison) comparePages(ctx context.Context, current pages, prefixes []string, keysOnly bool) error {
	if err := c.pinAfter(ctx, current, wire.SpanUnder(prefixes[0]).From); err != nil {
		return err
	}
	for _, prefix := range prefixes {
		if err := c.compareUnder(ctx, newCursor(prefix, keysOnly, c.Options.Gentle)); err != nil {
			return err
		}
	}
	c.blameShortfall(ctx)
	return ctx.Err()
}

func (c *comparison) compareUnder(ctx context.Context, cur *cursor) error {
	for first := true; !cur.done; {
		if err := c.giveWay(ctx); err != nil {
			return err
		}
		most := int64(manyKeys)
		for _, r := range c.readers {
			most = min(most, cur.mostKeys(r.Source.Conn, r.size()-c.paged))
		}
		span := cur.span(most)
		got, err := c.page(ctx, span)
		if errors.Is(err, wire.ErrPageTooLarge) {
			cur.shrink(span)
			continue
		} else if err != nil {
			return err
		}
		shortest := c.shortest(got)
		if first { // It has counted all the keys of the prefix.
			c.progress.Total, first = c.progress.Total+shortest.Count, false
		}
		suspects := c.suspects(got, shortest)
		if err := c.confirm(ctx, got, suspects, min(span.Limit, valueKeys)); err != nil {
			return err
		}
		c.count(shortest, suspects)
		cur.advance(span, shortest)
	}
	return nil
}

// giveWay has a gentle comparison, which may take hours, spend its rest without the turn.
func (c *comparison) giveWay(ctx context.Context) error {
	if !c.Options.Gentle {
		return nil
	}
	c.endTurn()
	rest(ctx, c.readers)
	return c.takeTurn(ctx)
}

// count takes a page into the tally and the progress.
func (c *comparison) count(p wire.Page, suspects []string) {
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
	c.paged += p.Bytes
	c.advance(int64(len(p.Entries)))
}

func (c *comparison) wants(key string) bool { return c.Wanted == nil || c.Wanted(key) }

// page reads a span as it was pinned or, after a compaction, as it stands. Writes then make more suspects,
// but compactions cannot hold it up, however often they come.
func (c *comparison) page(ctx context.Context, s wire.Span) (pages, error) {
	got, err := c.pinned(ctx, s)
	if !errors.Is(err, cause.Compacted) {
		return got, err
	}
	if got, err = c.present(ctx, s); err != nil {
		return nil, err
	}
	return got, c.pinAfter(ctx, got, s.From)
}

// pinned reads a span as of each reader's revision.
func (c *comparison) pinned(ctx context.Context, s wire.Span) (pages, error) {
	got := pages{}
	return got, c.read(ctx, c.readers, got, func(ctx context.Context, r *reader) (wire.Page, error) {
		return r.Source.LocalPage(ctx, s, r.at)
	})
}

// present reads a span as it stands now. A learner makes no linearizable read, so it follows the voters.
func (c *comparison) present(ctx context.Context, s wire.Span) (pages, error) {
	got := pages{}
	linearizable := func(ctx context.Context, r *reader) (wire.Page, error) { return r.Source.CurrentPage(ctx, s) }
	if err := c.read(ctx, c.voters(), got, linearizable); err != nil {
		return nil, err
	}
	highest := got.highest()
	learners := slices.DeleteFunc(slices.Clone(c.readers), func(r *reader) bool { return r.voting })
	return got, c.read(ctx, learners, got, func(ctx context.Context, r *reader) (wire.Page, error) {
		page, err := r.Source.LocalPage(ctx, s, 0)
		if err == nil && page.Revision < highest {
			err = cause.LearnerShort(highest)
		}
		return page, err
	})
}

// pin picks the revision to page at, by reading some key that we may read.
func (c *comparison) pin(ctx context.Context, key string) error {
	first, err := c.present(ctx, oneKey(key))
	if err != nil {
		return err
	}
	return c.pinAfter(ctx, first, key)
}

// pinAfter picks the highest revision of a first round of linearizable reads. A sound member
// has reached that in a second round. One that has not has lost writes, and is paged at its own.
func (c *comparison) pinAfter(ctx context.Context, first pages, key string) (err error) {
	c.target = first.highest()
	second := first
	if slices.ContainsFunc(c.readers, func(r *reader) bool { return first[r].Revision < c.target }) {
		if second, err = c.present(ctx, oneKey(key)); err != nil {
			return err
		}
	}
	for _, r := range c.readers {
		r.at = min(second[r].Revision, c.target)
		c.tally.Members[r.index].ResourceVersion = r.at
	}
	return nil
}

// blameShortfall accounts for the members that have lost writes, if no key shows that.
// Under a prefix that the caller chose, that is only a warning.
func (c *comparison) blameShortfall(ctx context.Context) {
	for _, r := range c.readers {
		switch {
		case r.at == c.target || c.tally.Members[r.index].State == tier.StateDiverged:
		case c.targetIsForeign(ctx, r):
		case len(c.Prefixes) > 0:
			c.tally.Warnings = append(c.tally.Warnings, cause.HasDiverged(c.tally.Members[r.index].Name))
		default:
			c.tally.Mark(r.index, tier.StateDiverged, cause.WritesLost(r.at, c.target))
		}
	}
}

// targetIsForeign reports whether only members that have split off from r's cluster have reached the target.
func (c *comparison) targetIsForeign(ctx context.Context, r *reader) (foreign bool) {
	ctx, cancel := context.WithTimeout(ctx, compare.Patience(c.Options))
	defer cancel()
	own, _ := membership.Linearizable(ctx, r.Session, "")
	for _, other := range c.voters() {
		if other.at == c.target {
			theirs, _ := membership.Linearizable(ctx, other.Session, "")
			if foreign = own.Members != 0 && theirs.Members != 0 && own.Members != theirs.Members; !foreign {
				break
			}
		}
	}
	return foreign
}
