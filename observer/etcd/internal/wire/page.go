package wire

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// maxPage bounds our memory for a page of several keys. It does not spare the member, which has built the page by then.
const maxPage = 8 << 20

// ErrPageTooLarge asks for a lower limit.
var ErrPageTooLarge = errors.New("the page is too large")

// Span is the first Limit keys from From up to End, which is as in a RangeRequest.
type Span struct {
	From, End string
	Limit     int64
	KeysOnly  bool
}

// SpanUnder returns the keys under a prefix; for the empty one, all.
func SpanUnder(prefix string) Span {
	from, end := keysUnder(prefix)
	return Span{From: string(from), End: string(end)}
}

// Entry is a key as one member holds it, without its value. The zero value is an absent one.
type Entry struct {
	Key string
	// Content is a digest of its value and lease, if those were read, and Numbers one of its revisions and version.
	Content, Numbers uint64
	Version          versioner.Version
}

// Page is a Span as one member holds it.
type Page struct {
	Entries []Entry
	// More says that the limit cut it short. Count is how many keys there are without the limit.
	More         bool
	Count, Bytes int64
	// Revision is the member's own, at the read.
	Revision versioner.Version
}

// Find returns the entry of a key.
func (p Page) Find(key string) Entry {
	if i, found := slices.BinarySearchFunc(p.Entries, key, func(e Entry, key string) int { return strings.Compare(e.Key, key) }); found {
		return p.Entries[i]
	}
	return Entry{}
}

// LocalPage makes a serializable read as of a revision or, with zero, the present. The error is cause.Compacted if that is gone.
func (c *Conn) LocalPage(ctx context.Context, s Span, at versioner.Version) (Page, error) {
	return c.page(ctx, s, &pb.RangeRequest{Serializable: true, Revision: int64(at)})
}

// CurrentPage makes a linearizable read.
func (c *Conn) CurrentPage(ctx context.Context, s Span) (Page, error) {
	return c.page(needingLeader(ctx), s, &pb.RangeRequest{})
}

func (c *Conn) page(ctx context.Context, s Span, req *pb.RangeRequest) (Page, error) {
	req.Key, req.RangeEnd, req.Limit, req.KeysOnly = []byte(s.From), []byte(s.End), s.Limit, s.KeysOnly
	size := maxPage
	if s.Limit == 1 {
		size = maxMessage
	}
	resp, err := c.kv.Range(ctx, req, grpc.MaxCallRecvMsgSize(size))
	switch {
	case is(err, rpctypes.ErrGRPCCompacted):
		return Page{}, cause.Compacted
	case is(err, rpctypes.ErrGRPCNoLeader):
		return Page{}, cause.Leaderless
	case err != nil && s.Limit > 1 && strings.Contains(brief(err), "larger than max"):
		return Page{}, ErrPageTooLarge
	case err != nil:
		return Page{}, forbidding(err, cause.GrantToCompare)
	}
	p := Page{Entries: make([]Entry, len(resp.Kvs)), More: resp.More, Count: resp.Count, Revision: versioner.Version(resp.Header.GetRevision())}
	const framing = 24 // about what the numbers and tags of one key take
	for i, kv := range resp.Kvs {
		p.Bytes += int64(len(kv.Key) + len(kv.Value) + framing)
		p.Entries[i] = Entry{
			Key: string(kv.Key), Version: versioner.Version(kv.ModRevision),
			Numbers: feed.Digest(uint64(kv.Version), uint64(kv.CreateRevision), uint64(kv.ModRevision)),
		}
		if !s.KeysOnly { // Some releases give the lease even then, and others do not.
			p.Entries[i].Content = feed.Digest(xxhash.Sum64(kv.Value), uint64(kv.Lease))
		}
	}
	return p, nil
}
