package replicas

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/quorum"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

const (
	// identifyTimeout ends a hanging read well within goneAfter, so that the next dial shows the replica alive.
	identifyTimeout = 5 * time.Second
	// confirmations is how often a new connection must show the same process before it counts.
	// An address that has balanced requests must do that longCheck times over.
	confirmations, longCheck = 8, 8
)

// open returns a connection that has said which process of which cluster it leads to.
// Beside an error, it may return one that has said so and is of no further use.
func (s *Set) open(ctx context.Context, a *address) (*Link, error) {
	conn, err := wire.Dial(ctx, s.cfg.REST, a.Address)
	s.mu.Lock()
	a.accepted = err == nil
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	if err := conn.Identify(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	streams, err := conn.Streams()
	return newLink(conn, a, streams, s.cfg.Direct), err
}

// connectDirect is the supply of a replica that has an address of its own, as far as is known.
func (s *Set) connectDirect(ctx context.Context, a *address, r *Replica) error {
	l, err := s.open(ctx, a)
	if l == nil {
		return err
	}
	s.mu.Lock()
	suspect := a.perRequest
	s.mu.Unlock()
	for i := 0; suspect && err == nil && i < longCheck; i++ {
		_, err = confirm(ctx, l.Conn, confirmations)
	}
	if err != nil {
		l.Close()
		return err
	}
	s.change(func() {
		a.perRequest = a.perRequest && !suspect
		if s.admit(l, nil) {
			return
		}
		if a.direct != r || a.perRequest {
			l.Close()
			return
		}
		if suspect || a.answered() && a.last != l.Process {
			a.search = searchState{epoch: a.search.epoch + 1}
		}
		a.last, a.peer, r.Process, r.ID = l.Process, l.Peer, l.Process, l.ID
		r.heard(nil)
		r.adopt(l)
	})
	return nil
}

// confirm asks that often at once, and returns how many are still to do.
func confirm(ctx context.Context, c *wire.Conn, times int) (left int, _ error) {
	errs := async.Map(make([]struct{}, times), func(struct{}) error { return c.Confirm(ctx) })
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	return len(errs), cmp.Or(context.Cause(c.Life()), cmp.Or(errs...))
}

// followLink confirms a new connection, beside the first requests on it, and draws the consequences of its end.
func (s *Set) followLink(ctx context.Context, l *Link) {
	left, err := confirm(ctx, l.Conn, confirmations)
	for err != nil && l.Life().Err() == nil && async.Pause(ctx, heartbeatEvery) {
		left, err = confirm(ctx, l.Conn, left)
	}
	if err == nil {
		l.OutlastGoAways(func(ctx context.Context, next *wire.Conn) error {
			_, err := confirm(ctx, next, confirmations)
			return err
		})
		s.change(func() { close(l.confirmed) }) // The lock puts this after the view that has the connection.
	}
	select {
	case <-l.Life().Done():
	case <-ctx.Done():
		return
	}
	s.change(func() {
		if !errors.Is(context.Cause(l.Life()), wire.ErrPerRequest) {
			return
		}
		l.via.perRequest = true
		for _, other := range s.links {
			if other.via == l.via {
				other.Fail(wire.ErrPerRequest)
			}
		}
	})
}

// The functions below run under the set's mutex.

// reconcileLinks forgets the connections that have ended, and follows those that are new.
func (s *Set) reconcileLinks() {
	s.links = slices.DeleteFunc(s.links, func(l *Link) bool { return l.Life().Err() != nil })
	for _, l := range s.links {
		if !l.followed {
			l.followed = true
			s.cfg.Group.Go(func(ctx context.Context) { s.followLink(ctx, l) })
		}
	}
	s.compareClusters()
}

// admit takes in what a new connection has shown, and closes it if it came with an error.
// It reports whether its address is a balancer, in which case the connection is taken care of.
func (s *Set) admit(l *Link, err error) (balanced bool) {
	a := l.via
	if err != nil || s.closed {
		l.Close()
	}
	if !a.balances() && s.showsBalancer(l) && slices.Contains(s.addresses, a) {
		s.makeBalancer(a)
	}
	l.ID = s.idOf(l)
	s.links = append(s.links, l)
	if a.balances() {
		s.offer(l)
	}
	return a.balances()
}

// idOf returns the address that a replica advertises, unless another replica is known by that.
func (s *Set) idOf(l *Link) string {
	id := l.Process.Advertised
	if !isIP(id) && s.Seed != nil {
		id = l.via.URL.Host // That is an --external-hostname, which replicas share. The list has the --advertise-address.
	}
	for _, other := range s.links {
		if other.Process == l.Process && l.Process.Started != 0 {
			return other.ID
		}
		if other.ID == id && other.via != l.via && other.Process.Differs(l.Process) {
			id = l.Process.Name()
		}
	}
	return id
}

// compareClusters blames the smaller side, with one vote for each replica.
func (s *Set) compareClusters() {
	ids, sides := make([]string, len(s.links)), make([]quorum.Side[string], len(s.links))
	for i, l := range s.links {
		ids[i] = l.Cluster + " " + l.ID
		if l.via.balances() {
			ids[i] = l.Cluster + " " + l.Process.Name()
		}
		sides[i] = quorum.Side[string]{Shown: l.Cluster, Voting: quorum.Owner(ids, i) == i}
	}
	for i, l := range s.links {
		against, _ := quorum.Blame(sides, i)
		l.OtherCluster.Store(len(against) > 0)
	}
}
