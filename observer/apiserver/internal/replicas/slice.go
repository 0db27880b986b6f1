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

// connectSeed makes a connection that is not verified, since nothing said on it is evidence about a replica.
func (s *Set) connectSeed(ctx context.Context) error {
	_, err := hedgeDials(ctx, func(ctx context.Context) (*wire.Conn, error) {
		conn, err := wire.Dial(ctx, s.cfg.REST, s.Seed.Address)
		if err == nil {
			s.Seed.adopt(&Link{Conn: conn})
		}
		return conn, err
	})
	return err
}

// followSlice polls with reads from etcd: a watch could be as stale as the replica that serves it.
func (s *Set) followSlice(ctx context.Context) {
	for read := s.readFirstSlice; ; {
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
		if !async.Pause(ctx, pauseAfter(err)) {
			return
		}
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
	if len(s.addresses) == 0 {
		s.slice.lastRead = wire.Behind(cause.EmptySlice).Evidence()
	}
}

func serviceAddress(hostPort string) wire.Address {
	return wire.Address{URL: &url.URL{Scheme: "https", Host: hostPort}, ServerName: wire.ServiceName}
}

// reconcileAfter ends a wait that no event would.
func (s *Set) reconcileAfter(d time.Duration) {
	s.cfg.Group.Go(func(ctx context.Context) {
		if async.Pause(ctx, d) {
			s.change(func() {})
		}
	})
}

// reconcileFallback tries the kubeconfig's server as a way to the replicas, while no listed address has answered.
// A hosted cluster often lists addresses that are private to its provider.
func (s *Set) reconcileFallback() {
	isFallback := func(a *address) bool { return a.origin == fallback }
	anyListed, allTried := false, true
	for _, a := range s.addresses {
		if a.origin != listed {
			continue
		}
		if a.answered() {
			s.remove(isFallback)
			return
		}
		anyListed, allTried = true, allTried && a.direct.Tried
	}
	overdue := time.Since(s.slice.firstRead) >= s.slice.patience
	if anyListed && (allTried || overdue) && !slices.ContainsFunc(s.addresses, isFallback) {
		s.add(s.Seed.Address, fallback)
	}
}

// blameFrontProxy names the cause when the kubeconfig works for its own server,
// and a listed replica has never taken it.
func (s *Set) blameFrontProxy(a *address, err error) error {
	if a.origin == listed && !a.answered() &&
		(errors.As(err, new(x509.UnknownAuthorityError)) || wire.StatusOf(err).Code == http.StatusUnauthorized) {
		return wire.Denied(cause.FrontProxy(s.Seed.Name()))
	}
	return err
}
