package etcd

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
)

const (
	// listEvery is how often each member is asked for the membership, and confirmEvery
	// how often it must show by a linearizable read that its list is current.
	listEvery, confirmEvery = 250 * time.Millisecond, time.Second
	// startGrace is how long the first roster waits for a slow endpoint or a confirmed list.
	startGrace = 500 * time.Millisecond
)

// store is one etcd cluster: its links, and the roster that they add up to.
type store struct {
	cfg *Config
	// name is empty for the main cluster.
	name string
	// secure is set if any given endpoint uses TLS.
	secure bool
	// token is the last one that a voter issued.
	token atomic.Pointer[string]
	now   atomic.Pointer[roster]

	mu      sync.Mutex
	ctx     context.Context // set while Run is
	running sync.WaitGroup
	// links holds the given endpoints in order, then the discovered ones.
	links []*link
	// cluster is the id of the cluster that is being counted, and zero until one has answered.
	cluster    uint64
	membership []*pb.Member
	// grace starts with the first voter's answer; settled is set once a roster is known.
	grace              *time.Timer
	graceOver, settled bool
}

// link is the feed of one endpoint. The fields after feed are guarded by store.mu.
type link struct {
	store    *store
	endpoint endpoint
	given    bool
	feed     *feed.Feed[*conn]

	stop context.CancelFunc
	// last is who answered last, and live whether that session still stands.
	last          identity
	live, learner bool
	// tried is set once the endpoint has failed, or has said what it can about the membership.
	tried bool
	// unlisted is why it would not list the members.
	unlisted error
	list     []*pb.Member
	// confirmed is when the list was last known to be current.
	confirmed time.Time
}

func newStore(cfg *Config, name string, endpoints []string) (*store, error) {
	s := &store{cfg: cfg, name: name}
	for _, text := range endpoints {
		e, err := parseEndpoint(text, cfg.TLS != nil)
		if err != nil {
			return nil, err
		}
		s.secure = s.secure || e.secure
		s.linkTo(e).given = true
	}
	if len(s.links) == 0 {
		return nil, errors.New("no etcd endpoint is given")
	}
	s.rebuild()
	return s, nil
}

// linkTo returns the link of an endpoint, made if need be. The caller holds s.mu.
func (s *store) linkTo(e endpoint) *link {
	if i := slices.IndexFunc(s.links, func(l *link) bool { return l.endpoint == e }); i >= 0 {
		return s.links[i]
	}
	l := &link{store: s, endpoint: e}
	l.feed = feed.New(feed.Config[*conn]{
		ID:   feed.ID{Tier: observer.Etcd, Store: s.name, Endpoint: e.String()},
		Dial: l.dial, Tend: l.tend,
		Listener: func(event feed.Event) {
			if event.Kind == feed.Broke {
				s.update(func() { l.live, l.tried = false, true })
			}
			if s.cfg.Listener != nil {
				s.cfg.Listener(event)
			}
		},
	})
	s.links = append(s.links, l)
	return l
}

func (s *store) run(ctx context.Context) {
	s.update(func() { s.ctx = ctx })
	<-ctx.Done()
	s.update(func() {
		if s.ctx = nil; s.grace != nil {
			s.grace.Stop()
		}
	})
	s.running.Wait()
}

// update applies a change, and brings the roster and the running links into line with it.
func (s *store) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	if s.ctx == nil || s.ctx.Err() != nil {
		return
	}
	now := s.rebuild()
	s.links = slices.DeleteFunc(s.links, func(l *link) bool {
		needed := l.given || slices.ContainsFunc(now.members, func(m *member) bool { return m.link == l })
		if !needed && l.stop != nil {
			l.stop()
		} else if needed && l.stop == nil {
			var ctx context.Context
			ctx, l.stop = context.WithCancel(s.ctx)
			s.running.Go(func() { l.feed.Run(ctx) })
		}
		return !needed
	})
}

// tend follows the membership as one member sees it, for the length of a session.
func (l *link) tend(sess *session) {
	c, ctx := sess.Source, sess.Context()
	l.store.update(func() {
		if l.last != c.identity {
			l.list, l.confirmed = nil, time.Time{}
		}
		l.last, l.live, l.learner, l.unlisted = c.identity, true, c.access == asLearner, nil
		l.tried = l.tried || l.learner
	})
	var confirmedText string
	var confirmed time.Time
	for c.access != asLearner {
		list, err := c.members(ctx, false)
		if isForbidden(err) {
			l.store.update(func() { l.tried, l.unlisted = true, err })
		}
		if text := listText(list); err == nil && (text != confirmedText || time.Since(confirmed) > confirmEvery) {
			l.store.listed(c, list, time.Time{})
			if start := time.Now(); c.confirmList(ctx, sess) {
				confirmedText, confirmed = text, start
			}
		}
		if !feed.Pause(ctx, listEvery) {
			return
		}
	}
}

func (c *conn) confirmList(ctx context.Context, sess *session) bool {
	if !c.blind {
		_, err := consistent(ctx, sess, "")
		return err == nil
	}
	start := time.Now()
	list, err := c.members(ctx, true)
	if err == nil {
		c.link.store.listed(c, list, start)
	}
	return err == nil
}

// listed records a member's list. It was current at confirmed, or may be stale if that is zero.
func (s *store) listed(c *conn, list []*pb.Member, confirmed time.Time) {
	s.update(func() {
		l := c.link
		if l.tried = true; l.last != c.identity {
			l.last, l.live, l.confirmed = c.identity, true, time.Time{}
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
