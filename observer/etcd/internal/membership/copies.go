package membership

import (
	"context"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/versioner"
)

// compareEvery is how often two endpoints with the same ids are compared again. Idle copies may look alike for a while.
const compareEvery = 10 * time.Second

// lookalike is the comparison of a given endpoint with the first that shows the same ids.
// A snapshot that is restored on several hosts with default flags gives each the same.
type lookalike struct {
	own, first *Session
	// firstAt is the endpoint of the first.
	firstAt string
	// compared is set after the first comparison, and apart once any has shown two processes.
	compared, apart bool
}

// pairLookalikes starts a comparison for each new pair of sessions. The caller holds cl.mu.
func (cl *Cluster) pairLookalikes() {
	for i, l := range cl.links {
		own, pair := l.feed.Session(), lookalike{}
		for _, other := range slices.Backward(cl.links[:i]) {
			s := other.feed.Session()
			if l.given && other.given && own != nil && s != nil && s.Source.Identity == own.Source.Identity {
				pair = lookalike{own: own, first: s, firstAt: other.endpoint.String()}
			}
		}
		switch {
		case pair.own == nil:
			l.lookalike = nil
		case l.lookalike == nil || l.lookalike.own != own || l.lookalike.first != pair.first:
			l.lookalike = &pair
			cl.running.Go(func() { cl.keepComparing(&pair) })
		}
	}
}

func (cl *Cluster) keepComparing(pair *lookalike) {
	ctx, cancel := context.WithCancel(pair.own.Context())
	defer cancel()
	defer context.AfterFunc(pair.first.Context(), cancel)()
	for {
		apart := areApart(ctx, pair.own.Source, pair.first.Source)
		cl.update(func() { pair.compared, pair.apart = true, apart })
		if apart || !async.Pause(ctx, compareEvery) {
			return
		}
	}
}

// copyOf returns the endpoint of another process with the same ids, if there is one.
func (l *link) copyOf() string {
	if l != nil && l.lookalike != nil && l.lookalike.apart {
		return l.lookalike.firstAt
	}
	return ""
}

func (l *link) isBeingCompared() bool { return l.lookalike != nil && !l.lookalike.compared }

// likeness is what one process would show alike on all its connections. What could not be read is zero.
type likeness struct {
	started  time.Time
	members  []*pb.Member
	revision versioner.Version
}

func readLikeness(ctx context.Context, c *Source) (now likeness) {
	reads := []func(){
		func() { self, _ := c.Self(ctx); now.started = self.Started },
		func() { now.members, _ = c.Members(ctx, false) },
		func() { now.revision, _ = c.LocalRevision(ctx) },
	}
	async.Map(reads, func(read func()) bool { read(); return true })
	return now
}

// areApart reports whether two connections lead to two processes. One process may change between
// two reads, so a difference counts only if a second round, begun after the first has ended, bears it out.
func areApart(ctx context.Context, a, b *Source) bool {
	round := func() (ofA, ofB likeness) {
		both := async.Map([]*Source{a, b}, func(c *Source) likeness { return readLikeness(ctx, c) })
		return both[0], both[1]
	}
	a1, b1 := round()
	startsDiffer := !a1.started.Equal(b1.started) && !a1.started.IsZero() && !b1.started.IsZero()
	listsDiffer := !sameList(a1.members, b1.members) && a1.members != nil && b1.members != nil
	if !startsDiffer && !listsDiffer && a1.revision == b1.revision {
		return false
	}
	a2, b2 := round()
	return startsDiffer && a2.started.Equal(a1.started) && b2.started.Equal(b1.started) ||
		listsDiffer && sameList(a2.members, a1.members) && sameList(b2.members, b1.members) ||
		a2.revision != 0 && a2.revision < b1.revision || b2.revision != 0 && b2.revision < a1.revision
}
