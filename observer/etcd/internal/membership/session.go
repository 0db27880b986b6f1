package membership

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// Session is one unbroken connection to one member, and its watch.
type Session = feed.Session[*Source]

// Source is the feed.Source of a link.
type Source struct {
	*wire.Conn
	link *link
	// members is Reading.Members as of the last call of Latest.
	members atomic.Uint64
}

func (l *link) dial(ctx context.Context) (*Source, error) {
	dialer := l.cluster.cfg.Dialer
	if dialer.Username != "" && l.cluster.secure && !l.endpoint.Secure() && !l.given {
		return nil, wire.Denied(cause.PasswordNeedsTLS)
	}
	conn, err := dialer.Dial(ctx, l.endpoint)
	return &Source{Conn: conn, link: l}, err
}

// Reading is what a member showed with a linearizable read.
type Reading struct {
	Version versioner.Version
	// Members is a digest of the ids that it listed after that read, and zero if we may not list them.
	Members uint64
}

// Latest is part of feed.Source.
func (c *Source) Latest(ctx context.Context) (versioner.Version, error) {
	r, err := c.readCurrent(ctx, "")
	if err == nil {
		c.members.Store(r.Members)
	}
	return r.Version, err
}

// readCurrent makes a linearizable read. A member that is current also knows
// the membership, so a question about latest never counts by an old one.
func (c *Source) readCurrent(ctx context.Context, key string) (Reading, error) {
	start := time.Now()
	v, err := c.Linearizable(ctx, key)
	if err != nil {
		return Reading{}, err
	}
	list, err := c.Members(ctx, false)
	if wire.IsForbidden(err) {
		return Reading{Version: v}, nil
	} else if err != nil {
		return Reading{}, wire.Plain(err)
	}
	c.link.cluster.listed(c, list, start)
	ids := make([]uint64, len(list))
	for i, m := range list {
		ids[i] = m.ID
	}
	slices.Sort(ids)
	return Reading{Version: v, Members: feed.Digest(ids...)}, nil
}

// Linearizable makes a linearizable read that begins after the call. The key, if
// any, serves a user who may read nothing else.
func Linearizable(ctx context.Context, s *Session, key string) (r Reading, err error) {
	if s.Source.Blind && key != "" {
		r, err = s.Source.readCurrent(ctx, key)
	} else {
		r.Version, err = s.Latest(ctx)
		r.Members = s.Source.members.Load()
	}
	if err == nil {
		s.Saw(r.Version)
	}
	return r, err
}

// followMembers follows the membership as one member sees it, for the length of a session.
func (l *link) followMembers(sess *Session) {
	c, ctx := sess.Source, sess.Context()
	l.cluster.update(func() {
		if l.last != c.Identity {
			l.list, l.confirmed = nil, time.Time{}
		}
		l.last, l.live, l.learner, l.listForbidden = c.Identity, true, c.Access == wire.AsLearner, false
		l.tried = l.tried || l.learner
	})
	var confirmedText string
	var confirmed time.Time
	for c.Access != wire.AsLearner {
		list, err := c.Members(ctx, false)
		if wire.IsForbidden(err) {
			l.cluster.update(func() { l.tried, l.listForbidden = true, true })
		}
		if text := listText(list); err == nil && (text != confirmedText || time.Since(confirmed) > confirmEvery) {
			l.cluster.listed(c, list, time.Time{})
			if start := time.Now(); c.confirmList(ctx, sess) {
				confirmedText, confirmed = text, start
			}
		}
		if !feed.Pause(ctx, listEvery) {
			return
		}
	}
}

func (c *Source) confirmList(ctx context.Context, sess *Session) bool {
	if !c.Blind {
		_, err := Linearizable(ctx, sess, "")
		return err == nil
	}
	start := time.Now()
	list, err := c.Members(ctx, true)
	if err == nil {
		c.link.cluster.listed(c, list, start)
	}
	return err == nil
}

// listed records a member's list. It was current at confirmed, or may be stale if that is zero.
func (cl *Cluster) listed(c *Source, list []*pb.Member, confirmed time.Time) {
	cl.update(func() {
		l := c.link
		l.tried = true
		if l.last != c.Identity {
			l.last, l.live, l.confirmed = c.Identity, true, time.Time{}
		}
		if !confirmed.Before(l.confirmed) {
			l.list, l.confirmed = list, confirmed
		} else if confirmed.IsZero() {
			// A new voter may have cost the quorum that would confirm it, so it counts at once.
			l.list = withOthers(list, l.list)
		}
	})
}

func listText(list []*pb.Member) string {
	texts := make([]string, len(list))
	for i, m := range list {
		texts[i] = m.String()
	}
	return strings.Join(texts, "\n")
}
