package diff

import "github.com/rvobserver/rvobserver/observer/etcd/internal/wire"

// etcd builds a page whole, has no limit in bytes, and tells no value's size without loading it. So however
// small the last ones were, each of the next may be a megabyte, and only a limit on the keys spares its memory.
const (
	// valueKeys is for a page with values, which takes the member about three times their size.
	valueKeys = 48
	// loadedKeys is for a page of keys from a member that loads their values, and then drops them.
	loadedKeys = 128
	// manyKeys is for a page that cannot be large. It keeps the member's index locked for a few milliseconds.
	manyKeys = 8192
	// largestValue is what those limits reckon with.
	largestValue = 1 << 20
)

// A page aims at so many bytes, going by the last one.
const fullPage, gentlePage = 2 << 20, 128 << 10

// The first page has few keys if their values come too, and otherwise reckons with keys of a usual length.
const firstValues, usualKey = 8, 128

// cursor walks the keys under a prefix, a page at a time.
//
// etcd counts every key up to the end of a range, whatever the limit, and writes wait meanwhile. Ranges that all
// ran to the end of the store would cost the square of its size. So each ends with the keys that share depth
// bytes with its start, and depth follows what the last page showed.
type cursor struct {
	prefix, from string
	keysOnly     bool
	// bytes is what a page aims at, and limit the keys that should come to that.
	bytes, limit int64
	// widen is by how much depth falls after the next sparse page, and crowded the depth that last had too many keys.
	depth, widen, crowded int
	done                  bool
}

func newCursor(prefix string, keysOnly, gentle bool) *cursor {
	c := &cursor{prefix: prefix, from: wire.SpanUnder(prefix).From, depth: len(prefix), widen: 1}
	c.keysOnly, c.bytes, c.limit = keysOnly, fullPage, firstValues
	if gentle {
		c.bytes = gentlePage
	}
	if keysOnly {
		c.limit = c.bytes / usualKey
	}
	return c
}

// mostKeys returns the limit that spares a member's memory. unread bounds the bytes that lie ahead.
func (c *cursor) mostKeys(member *wire.Conn, unread int64) int64 {
	most := int64(valueKeys)
	if c.keysOnly {
		most = loadedKeys
	}
	if unread <= most*largestValue || c.keysOnly && !member.LoadsValuesForKeys() {
		return manyKeys
	}
	return most
}

// span returns the next page, of at most so many keys.
func (c *cursor) span(most int64) wire.Span {
	end := wire.SpanUnder(c.from[:min(c.depth, len(c.from))]).End
	return wire.Span{From: c.from, End: end, Limit: min(c.limit, most), KeysOnly: c.keysOnly}
}

// shrink follows a page that was too large.
func (c *cursor) shrink(s wire.Span) { c.limit = lower(s.Limit) }

func lower(limit int64) int64 { return max(limit/8, 1) }

// advance moves past the page of a span that ended first.
func (c *cursor) advance(s wire.Span, p wire.Page) {
	n := int64(len(p.Entries))
	if n > 0 {
		c.limit = max(min(c.bytes*n/p.Bytes, max(s.Limit, 4*n)), 1)
	}
	switch {
	case p.More:
		first, last := p.Entries[0].Key, p.Entries[n-1].Key
		c.from, c.widen = last+"\x00", 1
		// Counting so many costs about as much as the page itself.
		if p.Count > max(64*valueKeys, 8*n) {
			c.crowded, c.depth = c.depth, min(c.depth+1, len(last))
			if n >= valueKeys {
				c.depth = max(c.depth, sharedBytes(first, last))
			}
		}
	case s.End == wire.SpanUnder(c.prefix).End:
		c.done = true
	case p.Count < s.Limit:
		if c.depth = min(c.depth, len(s.End)); c.depth > c.crowded {
			c.widen = min(c.widen, (c.depth-c.crowded+1)/2)
		}
		c.from, c.depth, c.widen = s.End, max(c.depth-c.widen, len(c.prefix)), 2*c.widen
	default:
		c.from, c.widen = s.End, 1
	}
}

func sharedBytes(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
