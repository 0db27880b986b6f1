package membership

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"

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
	// hiddenLearner is set before roleKnown is closed.
	roleKnown     chan struct{}
	hiddenLearner bool
	// started is set once the member has told it.
	started atomic.Pointer[time.Time]
}

// Started returns when the member's process began, or zero if it does not tell.
func (c *Source) Started(ctx context.Context) time.Time {
	if known := c.started.Load(); known != nil {
		return *known
	}
	self, told := c.Self(ctx)
	if told {
		c.started.Store(&self.Started)
	}
	return self.Started
}

func (l *link) dial(ctx context.Context) (*Source, error) {
	dialer := l.cluster.cfg.Dialer
	if dialer.Username != "" && l.cluster.secure && !l.endpoint.Secure() && !l.given {
		return nil, wire.Denied(cause.PasswordNeedsTLS)
	}
	conn, err := dialer.Dial(ctx, l.endpoint)
	return &Source{Conn: conn, link: l, roleKnown: make(chan struct{})}, err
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
	if err != nil || current.Members == nil {
		return Reading{Version: current.Version}, err
	}
	c.link.cluster.listed(c, current.Members, current.Began)
	ids := make([]uint64, len(current.Members))
	for i, m := range current.Members {
		ids[i] = m.ID
	}
	slices.Sort(ids)
	return Reading{Version: current.Version, Members: feed.Digest(ids...)}, nil
}

// Linearizable makes a linearizable read that begins after the call. The key, if
// any, serves a user who may read nothing else.
func Linearizable(ctx context.Context, s *Session, key string) (r Reading, err error) {
	if s.Source.ProbeForbidden && key != "" {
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
	var asking sync.WaitGroup
	defer asking.Wait()
	asking.Go(func() { c.learnRole(ctx) })
	if c.Access == wire.AsLearner {
		return
	}
	var confirmed []*pb.Member
	var confirmedAt time.Time
	for list := c.FirstList; ; list = nil {
		var err error
		if list == nil {
			list, err = c.Members(ctx, false)
		}
		if wire.IsForbidden(err) {
			l.cluster.update(func() { l.tried, l.listForbidden = true, true })
		}
		if err == nil && (!sameList(list, confirmed) || time.Since(confirmedAt) > confirmEvery) {
			l.cluster.listed(c, list, time.Time{})
			if start := time.Now(); c.confirmList(ctx) {
				confirmed, confirmedAt = list, start
				_, _ = c.RecentAlarms(ctx) // for Status; a question reports the failure
			}
		}
		if !async.Pause(ctx, listEvery) {
			return
		}
	}
}

// learnRole need run only once in a session: a voter never becomes a learner,
// and a learner gets a new session when it begins to serve as a voter does.
func (c *Source) learnRole(ctx context.Context) {
	defer close(c.roleKnown)
	if !c.MayHideLearner() {
		return
	}
	if self, _ := c.Self(ctx); self.Learner {
		c.hiddenLearner = true
		c.link.cluster.update(func() { c.link.hiddenLearner = true })
	}
}

// confirmList does not share the questions' read, which would have to wait for it.
func (c *Source) confirmList(ctx context.Context) bool {
	if !c.ProbeForbidden {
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

func sameList(a, b []*pb.Member) bool {
	return slices.EqualFunc(a, b, func(a, b *pb.Member) bool { return proto.Equal(a, b) })
}
