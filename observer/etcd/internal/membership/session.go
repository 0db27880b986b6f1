package membership

import (
	"context"
	"strings"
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
}

func (l *link) dial(ctx context.Context) (*Source, error) {
	dialer := l.cluster.cfg.Dialer
	if dialer.Username != "" && l.cluster.secure && !l.endpoint.Secure() && !l.given {
		return nil, wire.Denied(cause.PasswordNeedsTLS)
	}
	conn, err := dialer.Dial(ctx, l.endpoint)
	return &Source{conn, l}, err
}

// Latest is part of feed.Source. A member that is current also knows the
// membership, so a question about latest never counts by an old one.
func (c *Source) Latest(ctx context.Context) (versioner.Version, error) {
	start := time.Now()
	v, err := c.Linearizable(ctx, "")
	if err != nil {
		return 0, err
	}
	list, err := c.Members(ctx, false)
	if err == nil {
		c.link.cluster.listed(c, list, start)
	} else if !wire.IsForbidden(err) {
		return 0, wire.Plain(err)
	}
	return v, nil
}

// Disputed reports whether a current member lists fewer members than the others, as one that was split off does.
func (c *Source) Disputed() bool { return c.link.cluster.Roster().disputed }

// Linearizable makes a linearizable read that begins after the call. The key, if
// any, serves a user who may read nothing else.
func Linearizable(ctx context.Context, s *Session, key string) (v versioner.Version, err error) {
	if s.Source.Blind && key != "" {
		v, err = s.Source.Linearizable(ctx, key)
	} else {
		v, err = s.Latest(ctx)
	}
	if err == nil {
		s.Saw(v)
	}
	return v, err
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
