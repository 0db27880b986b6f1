package replicas

import (
	"context"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

const (
	readTimeout = 5 * time.Second
	// An address that may lead nowhere gets as long to answer as the first read of the EndpointSlice took, within these.
	leastPatience, mostPatience = 300 * time.Millisecond, time.Second
)

// sliceState is what is known of the EndpointSlice, and when it was first read.
type sliceState struct {
	sliceFacts
	firstRead time.Time
	patience  time.Duration
}

// followSlice polls with reads from etcd: a watch could be as stale as the replica that serves it.
func (s *Set) followSlice(ctx context.Context) {
	read := s.readSlice
	if s.Seed != nil {
		read = s.readFirstSlice
	}
	for s.AwaitView(ctx, needsLeases) != nil {
		start := time.Now()
		readCtx, cancel := context.WithTimeout(ctx, readTimeout)
		list, err := read(readCtx)
		cancel()
		if ctx.Err() != nil {
			return
		}
		s.change(func() { s.applySlice(list, err, time.Since(start)) })
		if err == nil {
			read = s.readSlice
		}
		async.Pause(ctx, pauseAfter(err))
	}
}

// pauseAfter is the time until the EndpointSlice or the Leases are read again. A failure that may pass shortens it.
func pauseAfter(err error) time.Duration {
	if err != nil && !wire.IsDenied(err) {
		return heartbeatEvery / 4
	}
	return heartbeatEvery
}

func (s *Set) readSlice(ctx context.Context) (wire.List, error) {
	return AskAny(ctx, s, (*wire.Conn).ListReplicas)
}

// readFirstSlice does not hang on a seed that is cut off from etcd,
// whose cache still has the addresses of others to ask.
// Any of them may be a balancer, where a new connection may land on another replica.
func (s *Set) readFirstSlice(ctx context.Context) (wire.List, error) {
	var tries atomic.Int64
	return hedgeDials(ctx, func(ctx context.Context) (wire.List, error) {
		n := int(tries.Add(1))
		if n == 1 {
			return s.readSlice(ctx)
		}
		if n == 2 {
			if cached, err := Ask(ctx, s.Seed, (*wire.Conn).CachedReplicas); err == nil {
				s.change(func() { s.hint(cached.Addresses...) })
			}
		}
		hosts := s.View().hosts
		conn, err := wire.Dial(ctx, s.cfg.REST, hosts[n%len(hosts)].Address)
		if err != nil {
			return wire.List{}, err
		}
		defer conn.Close()
		return conn.ListReplicas(ctx)
	})
}

// The functions below run under the set's mutex.

func (s *Set) applySlice(list wire.List, err error, took time.Duration) {
	if err != nil {
		s.slice.lastRead = wire.Explain(err).Evidence()
		return
	}
	if s.slice.firstRead.IsZero() {
		s.slice.firstRead, s.slice.patience = time.Now(), min(max(took, leastPatience), mostPatience)
		s.reconcileAfter(s.slice.patience)
	}
	s.slice.List, s.slice.lastRead = list, tier.Evidence{State: tier.StateObserved}
	if s.Seed == nil {
		return // It only tells where the replicas of the Leases are.
	}
	for _, name := range list.Addresses {
		if a := s.find(name); a != nil {
			a.origin = listed
		} else {
			s.add(serviceAddress(name), listed)
		}
	}
	s.remove(func(a *address) bool {
		switch {
		case a.origin != listed || slices.Contains(list.Addresses, a.URL.Host):
			return false
		case a.balances():
			// What is behind a balancer stays for as long as its own connection or Lease does.
			return !slices.ContainsFunc(s.links, func(l *Link) bool { return l.via == a })
		}
		return a.gone()
	})
	if len(list.Addresses) == 0 {
		s.slice.lastRead = wire.Behind(cause.EmptySlice).Evidence()
	}
}

func serviceAddress(hostPort string) wire.Address {
	return wire.Address{URL: &url.URL{Scheme: "https", Host: hostPort}, ServerName: tier.ServiceName}
}

// reconcileAfter ends a wait that no event would.
func (s *Set) reconcileAfter(d time.Duration) {
	s.cfg.Group.Go(func(ctx context.Context) {
		if async.Pause(ctx, d) {
			s.change(func() {})
		}
	})
}

// reconcileFallback tries the kubeconfig's server as a way to the replicas, while no listed address
// has answered, or some Lease has no member at an address of its own.
func (s *Set) reconcileFallback() {
	if s.Seed == nil || !s.slice.tried() {
		return
	}
	isFallback := func(a *address) bool { return a.origin == fallback }
	f := s.facts()
	f.addresses = slices.DeleteFunc(f.addresses, func(a addressFacts) bool { return a.origin == fallback })
	if !slices.ContainsFunc(f.addresses, isBalancer) {
		f.backends = nil
	}
	isListed := func(a addressFacts) bool { return a.origin == listed }
	var wanted bool
	if slices.ContainsFunc(f.addresses, func(a addressFacts) bool { return isListed(a) && a.answered() }) {
		isSeed := func(a addressFacts) bool { return isListed(a) && a.url.Host == f.seed.Host }
		wanted = len(f.leftOver()) > 0 && !slices.ContainsFunc(f.addresses, isSeed)
	} else if slices.ContainsFunc(f.addresses, isListed) {
		allTried := all(f.addresses, func(a addressFacts) bool { return !isListed(a) || a.replica.Tried })
		wanted = allTried || time.Since(s.slice.firstRead) >= s.slice.patience
	} else {
		wanted = s.slice.useless() && !f.blind()
	}
	if !wanted {
		s.remove(isFallback)
	} else if !slices.ContainsFunc(s.addresses, isFallback) {
		s.add(s.Seed.Address, fallback)
	}
}
