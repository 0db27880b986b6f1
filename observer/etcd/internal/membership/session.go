package membership

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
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
	conn, err := dialer.Dial(ctx, l.endpoint, l.cluster.dialAhead)
	if l.ahead {
		select {
		case <-l.cluster.firstTried:
		case <-ctx.Done():
		}
		if err == nil && ctx.Err() != nil {
			conn.Close()
			return nil, ctx.Err()
		}
	}
	return &Source{Conn: conn, link: l}, err
}

// Reading is what a member showed with a linearizable read.
type Reading struct {
	Version versioner.Version
	// Members is a digest of the ids that it listed with that read, and zero if we may not list them.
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
	current, err := c.ReadCurrent(ctx, key)
	return c.record(current), err
}

// record passes a current list on to the roster.
func (c *Source) record(current wire.Current) Reading {
	if current.Members == nil {
		return Reading{Version: current.Version}
	}
	c.link.cluster.listed(c, current.Members, current.Began)
	ids := make([]uint64, len(current.Members))
	for i, m := range current.Members {
		ids[i] = m.ID
	}
	slices.Sort(ids)
	return Reading{Version: current.Version, Members: feed.Digest(ids...)}
}

// LinearizableSince is Linearizable for a read that need only have begun after since, as the one sent while dialling may have.
func LinearizableSince(ctx context.Context, s *Session, key string, since time.Time) (Reading, error) {
	current, ok := s.Source.OpeningRead(ctx, since)
	if !ok {
		return Linearizable(ctx, s, key)
	}
	s.Reached(current.Version)
	return s.Source.record(current), nil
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
	if c.Access == wire.AsLearner {
		return
	}
	var confirmedText string
	var confirmed, lastTry time.Time
	for list, err := c.OpeningList(); ; list, err = c.Members(ctx, false) {
		if wire.IsForbidden(err) {
			l.cluster.update(func() { l.tried, l.listForbidden = true, true })
		}
		if text := listText(list); err == nil && (text != confirmedText || time.Since(confirmed) > confirmEvery) {
			l.cluster.listed(c, list, time.Time{})
			start := time.Now()
			if c.confirmList(ctx, lastTry) {
				confirmedText, confirmed = text, start
			}
			lastTry = time.Now()
		}
		if !async.Pause(ctx, listEvery) {
			return
		}
	}
}

// confirmList does not share the questions' read, which would have to wait for it.
func (c *Source) confirmList(ctx context.Context, since time.Time) bool {
	if current, ok := c.OpeningRead(ctx, since); ok {
		c.record(current)
		return true
	}
	if !c.Blind {
		_, err := c.readCurrent(ctx, "")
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
