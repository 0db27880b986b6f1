package apiserver_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
)

func linkTo(t *testing.T, r *kube.Replica) *link.Link {
	l, err := link.New(r.Addr)
	must(t, err)
	t.Cleanup(l.Close)
	return l
}

func stopping(members ...string) observer.Question {
	return observer.Question{Claim: latest("configmaps"), Stopping: members}
}

func (w *world) testDuplicates(t *testing.T) {
	alias, secondAlias := linkTo(t, w.a), linkTo(t, w.a)
	cfg := w.config(kube.Admin)
	cfg.Replicas = []string{alias.Addr(), secondAlias.Addr()}
	g := newGate(t, cfg)
	g.want(ask(w.put(t, newName())), observer.VerdictUnavailable, "the same server as", observed, observer.StateDuplicate)
	// A slow address says who it is only after the other has answered.
	alias.Delay(60 * time.Millisecond)
	for _, name := range []string{alias.Addr(), secondAlias.Addr(), w.a.URL} {
		g.want(stopping(name), observer.VerdictUnavailable, "")
	}

	// The address that is to stop does not answer, and its alias is still no survivor.
	cfg.Replicas = []string{w.a.URL, alias.Addr()}
	cfg.REST.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != alias.Addr() {
			return nil, syscall.ECONNREFUSED
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	newGate(t, cfg).want(stopping(w.a.Addr), observer.VerdictUnavailable, "")

	// An address that has never answered may be that of the only other replica, but not of two.
	alias.Hold()
	cfg = w.config(kube.Admin)
	cfg.Replicas = []string{alias.Addr(), w.a.Addr}
	s, q := serve(t, cfg), stopping(alias.URL())
	q.Timeout = 3 * brief
	sandboxtest.Eventually(t, func() error {
		r := s.ask(t, q)
		if r.OK {
			t.Fatalf("a replica survives its own stop: %s", r.Message)
		}
		return differs(r, observer.VerdictTimeout, "may be another address", nil)
	})
	cfg.Replicas = append(cfg.Replicas, w.b.Addr)
	newGate(t, cfg).want(stopping(alias.Addr()), observer.VerdictObserved, "")

	newGate(t, w.config(kube.Admin)).want(stopping(w.a.Addr), observer.VerdictObserved, "", observer.StateStopping, observed)
}

func (w *world) testAnotherCluster(t *testing.T) {
	// The same etcd under another prefix has the same versions, so that only the identity differs.
	other := kubetest.Start(t, kube.Options{Etcd: w.etcd.Endpoints(), Flags: []string{"--etcd-prefix=/other"}})
	stranger := other.Replicas[0]
	cfg := w.config(kube.Admin)
	cfg.Replicas = append(cfg.Replicas, stranger.URL)
	cfg.REST.CAData = append(append([]byte{}, cfg.REST.CAData...), stranger.Config(kube.Admin).CAData...)
	cfg = tapped(cfg, func(req *http.Request) func() {
		if req.URL.Host == stranger.Addr {
			req.Header.Set("Authorization", "Bearer "+other.Token(kube.Admin))
		}
		return nil
	})
	reached := observer.Question{Claim: observer.Claim{Version: 1, Expect: observer.ExpectReached, Resource: "cm"}}
	// Until the second of ours has connected, it is a tie.
	newGate(t, cfg).want(reached, observer.VerdictDiverged, "another cluster")
	s := serve(t, cfg)
	reached.WaitAll = true
	sandboxtest.Eventually(t, func() error {
		return differs(s.ask(t, reached), observer.VerdictDiverged, "another cluster", []observer.State{observed, observed, diverged})
	})
}

// routes stands in for the network: the EndpointSlice refuses loopback addresses.
type routes struct{ sync.Map }

func (r *routes) dial(ctx context.Context, network, address string) (net.Conn, error) {
	to, ok := r.Load(address)
	if !ok {
		return nil, syscall.ECONNREFUSED
	}
	return new(net.Dialer).DialContext(ctx, network, to.(string))
}

func (w *world) list(t *testing.T, addresses ...string) {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Name: "kubernetes"}, AddressType: discoveryv1.AddressTypeIPv4,
		Ports: []discoveryv1.EndpointPort{{Port: new(int32(6443))}},
	}
	for _, address := range addresses {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{strings.TrimSuffix(address, ":6443")}})
	}
	slices := w.a.Client.DiscoveryV1().EndpointSlices("default")
	if _, err := slices.Create(t.Context(), slice, metav1.CreateOptions{}); err != nil {
		_, err = slices.Update(t.Context(), slice, metav1.UpdateOptions{})
		must(t, err)
	}
}

func (w *world) testDiscovery(t *testing.T) {
	const first, second, alias = "192.0.2.1:6443", "192.0.2.2:6443", "192.0.2.3:6443"
	var network routes
	toSecond := linkTo(t, w.b)
	network.Store(w.a.Addr, w.a.Addr)
	network.Store(first, w.a.Addr)
	network.Store(second, toSecond.Addr())
	discovering := func(user kube.User) apiserver.Config {
		cfg := apiserver.Config{REST: w.a.Config(user)}
		cfg.REST.Dial, cfg.REST.Proxy = network.dial, func(*http.Request) (*url.URL, error) { return nil, nil }
		return cfg
	}
	counts := func(s *service, total int) {
		t.Helper()
		sandboxtest.Eventually(t, func() error {
			if r := s.ask(t, observer.Question{Claim: w.put(t, newName()), Timeout: brief}); !r.OK || r.Tiers[0].Total != total {
				return fmt.Errorf("want %d replicas: %s", total, r.Message)
			}
			return nil
		})
	}

	write := w.put(t, newName())
	w.list(t, first)
	g := newGate(t, discovering(kube.Admin))
	g.want(ask(write), observer.VerdictObserved, "1 of 1", observed)
	g.want(stopping(first), observer.VerdictUnavailable, "do not stop")

	// An address leaves the total as a duplicate only by showing the write itself.
	w.list(t, first, second, alias)
	newGate(t, discovering(kube.Admin)).want(ask(write), observer.VerdictTimeout, "2 of 3", observed, observed, observer.StateUnreachable)
	network.Store(alias, w.a.Addr)
	newGate(t, discovering(kube.Admin)).want(ask(write), observer.VerdictObserved, "2 of 2", observed, observed, observer.StateDuplicate)
	counts(g.service, 2)

	w.b.HoldWatches()
	w.list(t, first, alias, "192.0.2.4:6443")
	network.Store("192.0.2.4:6443", w.a.Addr)
	held := observer.Question{Claim: w.put(t, newName()), Timeout: brief}
	sandboxtest.Eventually(t, func() error {
		r := g.ask(t, held)
		if r.OK {
			t.Fatalf("a stale replica that left the list no longer counts: %s", r.Message)
		}
		// The new address shows that this list has been read.
		return differs(r, observer.VerdictTimeout, second, []observer.State{observed, behind, observer.StateDuplicate, observer.StateDuplicate})
	})

	network.Delete(second)
	toSecond.Cut()
	counts(g.service, 1)
}
