package diff

import "github.com/rvobserver/rvobserver/observer/etcd/internal/wire"

// pageSize is what a page should hold at most.
type pageSize struct{ keys, bytes int64 }

// pageKeys bounds what a member builds for a page, which is about three times its values. etcd has no limit in bytes,
// and tells no value's size without loading it. So however small the last ones were, each of the next may be a megabyte.
const pageKeys = 48

var fullPages, gentlePages = pageSize{pageKeys, 2 << 20}, pageSize{pageKeys, 128 << 10}

// firstLimit is low, since the size of the values is not known yet.
const firstLimit = 8

// cursor walks the keys under a prefix, a page at a time.
//
// etcd counts every key up to the end of a range, whatever the limit, and writes wait meanwhile. Ranges that all
// ran to the end of the store would cost the square of its size. So each ends with the keys that share depth
// bytes with its start, and depth follows what the last page showed.
type cursor struct {
	prefix, from string
	size         pageSize
	limit        int64
	// widen is by how much depth falls after the next sparse page.
	depth, widen int
	done         bool
}

func newCursor(prefix string, size pageSize) *cursor {
	return &cursor{prefix: prefix, from: wire.SpanUnder(prefix).From, size: size, limit: firstLimit, depth: len(prefix), widen: 1}
}

func (c *cursor) span() wire.Span {
	return wire.Span{From: c.from, End: wire.SpanUnder(c.from[:min(c.depth, len(c.from))]).End, Limit: c.limit}
}

// advance moves past the page of c.span() that ended first.
func (c *cursor) advance(p wire.Page) {
	end, n, wanted := c.span().End, int64(len(p.Entries)), c.size.keys
	if n > 0 {
		wanted = max(min(wanted, c.size.bytes*n/p.Bytes), 1)
		c.limit = min(wanted, max(c.limit, 4*n))
	}
	switch {
	case p.More:
		first, last := p.Entries[0].Key, p.Entries[n-1].Key
		c.from, c.widen = last+"\x00", 1
		if p.Count > 64*c.size.keys {
			c.depth = min(c.depth+1, len(last))
			if n == c.size.keys {
				c.depth = max(c.depth, sharedBytes(first, last))
			}
		}
	case end == wire.SpanUnder(c.prefix).End:
		c.done = true
	case p.Count < wanted:
		c.from, c.depth, c.widen = end, max(min(c.depth, len(end))-c.widen, len(c.prefix)), 2*c.widen
	default:
		c.from, c.widen = end, 1
	}
}

func sharedBytes(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
