package replicas

import (
	"context"
	"crypto/x509"
	"errors"
	"net/http"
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
	listTimeout = 5 * time.Second
	// An address that may lead nowhere gets as long to answer as the first read of the list took, within these bounds.
	leastPatience, mostPatience = 300 * time.Millisecond, time.Second
)

// listState is what is known of the EndpointSlice.
type listState struct {
	wire.List
	// outcome is how the last read went; StateObserved is success. read is when one first succeeded.
	outcome  tier.Evidence
	read     time.Time
	patience time.Duration
}

// connectSeed makes a connection that is not verified, since nothing said on it is evidence about a replica.
func (s *Set) connectSeed(ctx context.Context) error {
	conn, err := wire.Dial(ctx, s.cfg.REST, s.Seed.Address)
	if err == nil {
		s.Seed.adopt(&Link{Conn: conn})
	}
	return err
}

// followList polls with reads from etcd: a watch of the list could be as stale as the replica that serves it.
func (s *Set) followList(ctx context.Context) {
	for read := s.readFirstList; ; {
		start := time.Now()
		listCtx, cancel := context.WithTimeout(ctx, listTimeout)
		list, err := read(listCtx)
		cancel()
		if ctx.Err() != nil {
			return
		}
		s.change(func() { s.applyList(list, err, time.Since(start)) })
		pause := heartbeatEvery
		if err == nil {
			read = s.readList
		} else if !wire.IsDenied(err) {
			pause /= 4
		}
		if !async.Pause(ctx, pause) {
			return
		}
	}
}

func (s *Set) readList(ctx context.Context) (wire.List, error) {
	return AskAny(ctx, s, (*wire.Conn).ListReplicas)
}

// readFirstList does not hang on a seed that is cut off from etcd, whose cache still has the addresses of others to ask.
// Any of them may be a balancer, where a new connection may land on another replica.
func (s *Set) readFirstList(ctx context.Context) (wire.List, error) {
	var tries atomic.Int64
	var first atomic.Pointer[wire.List]
	try := func(ctx context.Context) (wire.List, error) {
		n := tries.Add(1)
		if n == 1 {
			return s.readList(ctx)
		}
		if n == 2 {
			if cached, err := Ask(ctx, s.Seed, (*wire.Conn).CachedReplicas); err == nil {
				s.change(func() { s.hint(cached.Addresses...) })
			}
		}
		hosts := s.View().hosts
		conn, err := wire.Dial(ctx, s.cfg.REST, hosts[int(n)%len(hosts)].Address)
		if err != nil {
			return wire.List{}, err
		}
		defer conn.Close()
		return conn.ListReplicas(ctx)
	}
	err := persist(ctx, func(ctx context.Context) error {
		list, err := try(ctx)
		if err == nil {
			first.CompareAndSwap(nil, &list)
		}
		return err
	})
	if err != nil {
		return wire.List{}, err
	}
	return *first.Load(), nil
}

// The functions below run under the set's mutex.

func (s *Set) applyList(list wire.List, err error, took time.Duration) {
	if err != nil {
		s.list.outcome = wire.Explain(err).Evidence()
		return
	}
	if s.list.read.IsZero() {
		s.list.read, s.list.patience = time.Now(), min(max(took, leastPatience), mostPatience)
		s.lookAgainAfter(s.list.patience)
	}
	s.list.List, s.list.outcome = list, tier.Evidence{State: tier.StateObserved}
	for _, name := range list.Addresses {
		if a := s.find(name); a != nil {
			a.origin = listed
		} else {
			s.add(serviceAddress(name), listed)
		}
	}
	s.remove(func(a *address) bool {
		// What is behind a balancer stays for as long as its own connection or Lease does.
		return a.origin == listed && !slices.Contains(list.Addresses, a.URL.Host) &&
			(a.balances() && !slices.ContainsFunc(s.links, func(l *Link) bool { return l.via == a }) || !a.balances() && a.gone())
	})
	if len(s.addresses) == 0 {
		s.list.outcome = wire.Behind(cause.EmptySlice).Evidence()
	}
}

func serviceAddress(hostPort string) wire.Address {
	return wire.Address{URL: &url.URL{Scheme: "https", Host: hostPort}, ServerName: wire.ServiceName}
}

// lookAgainAfter ends a wait that no event would.
func (s *Set) lookAgainAfter(d time.Duration) {
	s.cfg.Group.Go(func(ctx context.Context) {
		if async.Pause(ctx, d) {
			s.change(func() {})
		}
	})
}

// fitFallback tries the kubeconfig's server as a way to the replicas, while no listed address has answered.
// A hosted cluster often lists addresses that are private to its provider.
func (s *Set) fitFallback() {
	var count, tried int
	for _, a := range s.addresses {
		if a.origin != listed {
			continue
		}
		if a.answered() {
			s.remove(func(a *address) bool { return a.origin == fallback })
			return
		}
		count++
		if a.direct.Tried {
			tried++
		}
	}
	if count > 0 && s.fallback() == nil && (tried == count || time.Since(s.list.read) >= s.list.patience) {
		s.add(s.Seed.Address, fallback)
	}
}

func (s *Set) fallback() *address {
	if i := slices.IndexFunc(s.addresses, func(a *address) bool { return a.origin == fallback }); i >= 0 {
		return s.addresses[i]
	}
	return nil
}

// throughSeed reports whether the kubeconfig's server stands in for the listed addresses:
// it has shown several replicas, or the only one that there is.
func (s *Set) throughSeed() bool {
	a := s.fallback()
	return a != nil && (a.balances() || a.last.Started != 0 && !a.perRequest && len(s.list.Addresses) == 1 && s.leases.live() == 1)
}

// awaitsFallback reports whether the kubeconfig's server may yet turn out to stand in for the listed addresses.
func (s *Set) awaitsFallback() bool {
	a := s.fallback()
	return a != nil && !s.throughSeed() && (!a.direct.Tried || s.searches(a))
}

// blameFrontProxy names the cause when the kubeconfig works for its own server, and a listed replica has never taken it.
func (s *Set) blameFrontProxy(a *address, err error) error {
	if a.origin == listed && !a.answered() &&
		(errors.As(err, new(x509.UnknownAuthorityError)) || wire.StatusOf(err).Code == http.StatusUnauthorized) {
		return wire.Denied(cause.FrontProxy(s.Seed.Name()))
	}
	return err
}
