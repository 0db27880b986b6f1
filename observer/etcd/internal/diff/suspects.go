package diff

import (
	"context"
	"errors"
	"slices"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/quorum"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/compare"
)

// confirmTries is how often a suspect is read in the hope that it holds still.
const confirmTries = 3

// shortest returns the page that ends first. Only up to there does each page show what its member lacks.
func (c *comparison) shortest(got pages) wire.Page {
	first := got[c.readers[0]]
	for _, r := range c.readers[1:] {
		if p := got[r]; p.More && (!first.More || lastKey(p) < lastKey(first)) {
			first = p
		}
	}
	return first
}

func lastKey(p wire.Page) string { return p.Entries[len(p.Entries)-1].Key }

func covers(p wire.Page, key string) bool { return !p.More || key <= lastKey(p) }

// copies returns each reader's entry for a key.
func (c *comparison) copies(got pages, key string) []wire.Entry {
	copies := make([]wire.Entry, len(c.readers))
	for i, r := range c.readers {
		copies[i] = got[r].Find(key)
	}
	return copies
}

func alike(copies []wire.Entry) bool {
	return !slices.ContainsFunc(copies, func(e wire.Entry) bool { return e != copies[0] })
}

// suspects returns the keys on which the pages differ, in order.
func (c *comparison) suspects(got pages, shortest wire.Page) (keys []string) {
	for _, r := range c.readers {
		// Both lists are sorted, so one pass finds the entries that are in only one of them.
		own, other := got[r].Entries, shortest.Entries
		for len(own)+len(other) > 0 {
			switch {
			case len(own) > 0 && len(other) > 0 && own[0] == other[0]:
				own, other = own[1:], other[1:]
			case len(other) == 0 || len(own) > 0 && own[0].Key < other[0].Key:
				keys, own = append(keys, own[0].Key), own[1:]
			default:
				keys, other = append(keys, other[0].Key), other[1:]
			}
		}
	}
	slices.Sort(keys)
	beside := func(key string) bool { return !covers(shortest, key) || !c.wants(key) }
	return slices.DeleteFunc(slices.Compact(keys), beside)
}

// confirm records those suspects that differ at present. Equal revisions are not the same moment on a member
// that has lost a write, so the pages alone would also show what was merely written in between.
func (c *comparison) confirm(ctx context.Context, got pages, suspects []string, limit int64) error {
	// A question needs one difference for each member, and a lost write makes a suspect of every later one.
	needless := func(key string) bool { return c.forQuestion() && !c.accusesAnother(c.copies(got, key)) }
	for range confirmTries {
		var moving []string
		for suspects = slices.DeleteFunc(slices.Clone(suspects), needless); len(suspects) > 0; {
			covered, again, err := c.confirmFirst(ctx, suspects, limit)
			if errors.Is(err, wire.ErrPageTooLarge) {
				limit = lower(limit)
			} else if err != nil {
				return err
			}
			suspects, moving = slices.DeleteFunc(suspects[covered:], needless), append(moving, again...)
			c.progress.Total += int64(covered)
			c.advance(int64(covered))
		}
		suspects = moving
	}
	for _, key := range suspects {
		if needless(key) {
			continue
		}
		if err := c.confirmMoving(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// accusesAnother reports whether a key's copies would blame a member that has not been blamed yet.
func (c *comparison) accusesAnother(copies []wire.Entry) bool {
	sides := make([]quorum.Side[wire.Entry], len(copies))
	for i, r := range c.readers {
		sides[i] = quorum.Side[wire.Entry]{Shown: copies[i], Voting: r.voting}
		sides[i].Shown.Key = "read" // The zero value would be no side, but an absent key is one.
	}
	for i, r := range c.readers {
		if against, _ := quorum.Blame(sides, i); len(against) > 0 && c.tally.Members[r.index].State != tier.StateDiverged {
			return true
		}
	}
	return false
}

// confirmMoving is for a key that never holds still, and so keeps no wrong value.
// It can still show that the members' revisions are offset, unless compactions follow its writes too closely.
func (c *comparison) confirmMoving(ctx context.Context, key string) error {
	for range confirmTries {
		if err := c.pin(ctx, key); err != nil {
			return err
		}
		got, err := c.pinned(ctx, oneKey(key))
		if errors.Is(err, cause.Compacted) {
			continue
		}
		if copies := c.copies(got, key); err == nil && !alike(copies) {
			c.tally.AddRenumbered(c.blame(key, copies, func(e wire.Entry) uint64 { return e.Numbers + e.Content }))
		}
		return err
	}
	return nil
}

// confirmFirst deals with as many suspects as one page covers, and returns those among them that were being written.
//
// The members answer at different moments. But if each shows the same three times running, then what the one holds
// it held throughout the second round, in which the other showed something else or nothing.
func (c *comparison) confirmFirst(ctx context.Context, suspects []string, limit int64) (covered int, moving []string, err error) {
	var rounds [3]pages
	for i := range rounds {
		span := wire.Span{From: suspects[0], End: suspects[len(suspects)-1] + "\x00", Limit: limit}
		if rounds[i], err = c.present(ctx, span); err != nil {
			return 0, nil, err
		}
		shortest := c.shortest(rounds[i])
		if beyond := slices.IndexFunc(suspects, func(key string) bool { return !covers(shortest, key) }); beyond >= 0 {
			suspects = suspects[:beyond]
		}
	}
	for _, key := range suspects {
		first, second, third := c.copies(rounds[0], key), c.copies(rounds[1], key), c.copies(rounds[2], key)
		switch {
		case alike(first) || alike(second) || alike(third):
		case !slices.Equal(first, second) || !slices.Equal(second, third):
			moving = append(moving, key)
		case slices.ContainsFunc(second, func(e wire.Entry) bool { return e.Content != second[0].Content }):
			c.tally.Add(c.blame(key, second, func(e wire.Entry) uint64 { return e.Content }))
		default:
			c.tally.AddRenumbered(c.blame(key, second, func(e wire.Entry) uint64 { return e.Numbers }))
		}
	}
	return len(suspects), moving, nil
}

// blame takes the members' sides from one of the digests.
func (c *comparison) blame(key string, entries []wire.Entry, digest func(wire.Entry) uint64) tier.Difference {
	copies := make([]compare.Copy, len(entries))
	for i, r := range c.readers {
		copies[i] = compare.Copy{Member: r.index, Voting: r.voting, Digest: digest(entries[i]), Version: entries[i].Version}
	}
	return c.tally.Blame(key, copies, cause.KeysDiffer, cause.KeysTied)
}
