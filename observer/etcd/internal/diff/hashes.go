package diff

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/compare"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// largestHashed bounds how long a member's writes wait, which they do for the whole scan.
	largestHashed = 256 << 20
	// hashedPerKey is about how many bytes a member hashes in the time that it takes to page one key.
	hashedPerKey = 4 << 10
	// hashTries is how often the members are hashed in the hope that no compaction comes in between.
	hashTries = 2
	// unknownSize is that of a store whose member does not tell it.
	unknownSize = math.MaxInt64
)

var errHashesDiffer = errors.New("the hashes differ")

// askSizes asks each member for the size of its store.
func (c *comparison) askSizes(ctx context.Context) {
	for _, r := range c.readers {
		r.size = c.inBackground(func() int64 {
			ctx, cancel := context.WithTimeout(ctx, compare.Patience(c.Options))
			defer cancel()
			if size := r.Source.Size(ctx); size > 0 {
				return size
			}
			return unknownSize
		})
	}
}

// size returns that of the largest store.
func (c *comparison) size() (largest int64) {
	for _, r := range c.readers {
		largest = max(largest, r.size())
	}
	return largest
}

// compareHashes sets ByHash if equal hashes settle the comparison. It returns why there can be none, if so.
// Otherwise the store is small, and its values decide: hashes also differ in history alone, and blame nobody.
func (c *comparison) compareHashes(ctx context.Context, current pages) (whyNone *cause.Cause) {
	switch size := c.size(); {
	case c.Options.Gentle:
		return cause.NotHashed
	case size == unknownSize:
		return cause.SizeUnknown
	case size > largestHashed:
		return cause.TooLargeToHash
	case c.Options.Prefix != "":
		return nil // Only its pages show that a prefix is not mistyped.
	case len(c.voters()) < len(c.readers):
		return nil // A learner gives no hash.
	}
	// The furthest goes first, so that its present is older than no voter's linearizable read.
	readers := slices.Clone(c.readers)
	slices.SortStableFunc(readers, func(a, b *reader) int {
		return cmp.Compare(current[b].Revision, current[a].Revision)
	})
	keys := c.inBackground(func() int64 { return c.countKeys(ctx, readers[0]) })
	if len(c.Prefixes) > 0 && keys()*hashedPerKey < c.size() {
		return nil
	}
	err := error(cause.Compacted)
	for try := 0; try < hashTries && errors.Is(err, cause.Compacted); try++ {
		err = c.hashInTurn(ctx, readers, keys)
		c.progress.Total = c.progress.Done
	}
	if wire.IsForbidden(err) {
		return cause.MayNotHash
	}
	c.tally.ByHash = err == nil
	return nil
}

// countKeys estimates the keys to compare, with any between the prefixes. It is zero if they cannot be read.
func (c *comparison) countKeys(ctx context.Context, r *reader) int64 {
	ctx, cancel := context.WithTimeout(ctx, compare.Patience(c.Options))
	defer cancel()
	span := wire.SpanUnder("")
	if n := len(c.Prefixes); n > 0 {
		span.From, span.End = wire.SpanUnder(c.Prefixes[0]).From, wire.SpanUnder(c.Prefixes[n-1]).End
	}
	span.Limit, span.KeysOnly = 1, true
	page, _ := r.Source.LocalPage(ctx, span, 0)
	return page.Count
}

// hashInTurn hashes one member at a time, so that the others can take writes, and stops at the first doubt.
func (c *comparison) hashInTurn(ctx context.Context, readers []*reader, keys func() int64) error {
	var first wire.Hash
	for i, r := range readers {
		// Where the first has compacted at its present, the number would fetch a hash that was stored back then.
		at := first.At
		if first.Compacted == first.At {
			at = 0
		}
		hash, err := c.hash(ctx, r, at)
		if err != nil {
			return err
		}
		n := int64(len(readers))
		if i == 0 {
			first = hash
			c.progress.Total += max(keys(), n)
		}
		c.advance((c.progress.Total - c.progress.Done) / (n - int64(i)))
		switch {
		case hash.At != first.At || hash.Compacted != first.Compacted:
			return cause.Compacted
		case hash.Sum != first.Sum:
			return errHashesDiffer
		}
	}
	for _, r := range readers {
		c.tally.Members[r.index].ResourceVersion = first.At
	}
	return nil
}

// hash lets a member catch up once. One that is still short of the revision then has lost writes.
func (c *comparison) hash(ctx context.Context, r *reader, at versioner.Version) (wire.Hash, error) {
	ctx, cancel := context.WithTimeout(ctx, compare.Patience(c.Options))
	defer cancel()
	hash, err := r.Source.Hash(ctx, at)
	if errors.Is(err, wire.ErrFuture) {
		if _, err = r.Latest(ctx); err == nil {
			return r.Source.Hash(ctx, at)
		}
	}
	return hash, err
}
