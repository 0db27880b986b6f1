package replicas

import (
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/versioner"
)

// View is the replicas at one moment. It is never changed once it is published.
type View struct {
	Count
	// Changed is closed when a question must start over, and Replaced when there is any newer View.
	Changed, Replaced chan struct{}

	// hosts are whom to ask about the cluster.
	hosts       []*Host
	needsLeases bool
	// wantedPast, if not zero, is a version at which the EndpointSlice has yet to be read.
	wantedPast versioner.Version
}

// View returns the replicas as they are now.
func (s *Set) View() *View { return s.view.Load() }

// The functions below run under the set's mutex.

// facts copies what is known. Its addresses are in the order of the set's.
func (s *Set) facts() facts {
	f := facts{seed: s.cfg.Seed, minimum: s.cfg.Minimum, slice: s.slice.sliceFacts, leases: s.leases}
	for _, a := range s.addresses {
		known := addressFacts{
			url: a.URL, origin: a.origin, last: a.last, balancer: a.balances(),
			perRequest: a.perRequest, distinct: a.distinct, search: a.search.searchFacts, accepted: a.accepted, peer: a.peer,
		}
		if !a.balances() {
			known.replica, known.connected = s.copyOf(a.direct), a.direct.connected()
			known.awaited = a.isCandidate() && !a.direct.Tried && time.Since(a.added) < s.hintPatience()
		}
		f.addresses = append(f.addresses, known)
	}
	for _, b := range s.backends {
		f.backends = append(f.backends, backendFacts{s.copyOf(&b.Replica), b.connected(), b.needsLink()})
	}
	return f
}

func (s *Set) copyOf(r *Replica) Replica {
	known := *r
	known.leaseless = slices.ContainsFunc(s.links, func(l *Link) bool { return l.Process == r.Process && l.Leaseless.Load() })
	return known
}

func (s *Set) publish() {
	f, last := s.facts(), s.View()
	next := &View{Count: f.count(), Changed: last.Changed, Replaced: make(chan struct{})}
	next.needsLeases = f.needsLeases()
	next.wantedPast = f.wantedPast()
	if s.Seed != nil {
		next.hosts = append(next.hosts, s.Seed)
	}
	for _, r := range next.Replicas {
		next.hosts = append(next.hosts, r.Host)
	}
	for _, a := range s.addresses {
		if a.isCandidate() && a.answered() {
			next.hosts = append(next.hosts, a.direct.Host)
		}
	}
	if !last.holdsIn(next.Count) {
		next.Changed = make(chan struct{})
		defer close(last.Changed)
	}
	s.view.Store(next)
	close(last.Replaced)
}

// holdsIn reports whether a question that began with c can go on in next.
func (c Count) holdsIn(next Count) bool {
	sameReplica := func(old, now Replica) bool { return old.Host == now.Host && (!old.Tried || old.ID == now.ID) }
	sameAbsent := func(old, now Absent) bool {
		return old.Name == now.Name && old.Why.State == now.Why.State && old.Why.Cause.Equal(now.Why.Cause)
	}
	return c.Unknown == next.Unknown && c.Uncounted.Equal(next.Uncounted) &&
		slices.EqualFunc(c.Replicas, next.Replicas, sameReplica) &&
		slices.EqualFunc(c.Absent, next.Absent, sameAbsent) &&
		slices.EqualFunc(c.Stopped, next.Stopped, sameAbsent)
}
