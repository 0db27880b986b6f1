package apiserver

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"syscall"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
)

const (
	rollCallEvery   = time.Second
	rollCallTimeout = 2 * time.Second
	deniedRest      = 2 * time.Second
	listTimeout     = 5 * time.Second
	// goneAfter is how long a replica that left the list must be silent to leave the count.
	goneAfter = 10 * time.Second
)

// replica is one address of the membership. The tier's mutex guards its fields.
type replica struct {
	*host
	stop func()

	// id is what it last advertised.
	id string
	// tried is set after its first roll call; fault is why the last one failed.
	tried     bool
	fault     error
	lastHeard time.Time
	// suspect holds the caches that were found ahead of etcd. It outlives sessions and watches.
	suspect map[observer.Resource]landmarks
}

// addReplica needs t.mu.
func (t *Tier) addReplica(at address) {
	r := &replica{host: t.newHost(at), lastHeard: time.Now(), suspect: map[observer.Resource]landmarks{}}
	stopRollCall, stopCatalog := t.crew.start(r.rollCall), t.crew.start(r.followCatalog)
	r.stop = func() { stopRollCall(); stopCatalog() }
	t.replicas = append(t.replicas, r)
	for _, w := range t.watches {
		w.add(r)
	}
}

// rollCall learns who a replica is and whether it still answers, whatever is watched.
func (r *replica) rollCall(ctx context.Context) {
	for t := r.tier; ; {
		callCtx, cancel := context.WithTimeout(ctx, rollCallTimeout)
		id, err := use(callCtx, r.host, r.identify)
		cancel()

		t.mu.Lock()
		if err == nil && id != r.id {
			if r.id = id; r.tried {
				t.announce()
			}
		}
		if err == nil || statusOf(err).code != 0 || explain(err).State == observer.StateBehind {
			r.lastHeard = time.Now()
		}
		if !r.tried {
			renew(&t.room)
		}
		r.tried, r.fault = true, err
		t.mu.Unlock()
		if !feed.Pause(ctx, rollCallEvery) || isDenied(err) && !feed.Pause(ctx, deniedRest) {
			return
		}
	}
}

// silent needs t.mu.
func (r *replica) silent() bool {
	for _, w := range r.tier.watches {
		if w.cellOf(r).feed.Session() != nil {
			return false
		}
	}
	return errors.Is(r.fault, syscall.ECONNREFUSED) || r.fault != nil && time.Since(r.lastHeard) > goneAfter
}

// identify returns what is the same for every address of a replica.
func (r *replica) identify(ctx context.Context, c *conn) (string, error) {
	id, err := c.advertised(ctx)
	if _, notIP := netip.ParseAddrPort(id); err == nil && notIP != nil && r.tier.seed != nil {
		// That is an --external-hostname, which replicas share. The list has the --advertise-address.
		return r.name(), nil
	}
	return id, err
}

// followList polls with reads from etcd: a watch of the list could be as stale as the replica that serves it.
func (t *Tier) followList(ctx context.Context) {
	for {
		listCtx, cancel := context.WithTimeout(ctx, listTimeout)
		listed, err := anyHost(listCtx, t, listReplicas)
		cancel()
		if ctx.Err() != nil {
			return
		}
		t.setList(listed, err)
		pause := rollCallEvery
		if err != nil && !isDenied(err) {
			pause /= 4
		}
		if !feed.Pause(ctx, pause) {
			return
		}
	}
}

func listReplicas(ctx context.Context, c *conn) ([]string, error) {
	const orName = ", or name the replicas with --apiservers"
	slice, err := fetch[discoveryv1.EndpointSlice](ctx, c, request{
		path: "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes",
		need: "get on endpointslices.discovery.k8s.io in namespace default" + orName,
	})
	if statusOf(err).code == http.StatusNotFound && c.ready(ctx) == nil {
		return nil, denied("there is no EndpointSlice default/kubernetes: name the replicas with --apiservers")
	} else if err != nil {
		return nil, err
	}
	var listed []string
	for _, endpoint := range slice.Endpoints {
		if len(endpoint.Addresses) > 0 && len(slice.Ports) > 0 && slice.Ports[0].Port != nil {
			listed = append(listed, net.JoinHostPort(endpoint.Addresses[0], strconv.Itoa(int(*slice.Ports[0].Port))))
		}
	}
	return listed, nil
}

// setList adds the replicas that are new. One that is cut off from etcd leaves the
// list while it still serves stale reads, so a replica is dropped only once it is silent too.
func (t *Tier) setList(listed []string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := slices.Clone(t.replicas)
	for _, name := range listed {
		if !slices.ContainsFunc(t.replicas, func(r *replica) bool { return r.name() == name }) {
			t.addReplica(address{url: &url.URL{Scheme: "https", Host: name}, serverName: serviceName})
		}
	}
	t.replicas = slices.DeleteFunc(t.replicas, func(r *replica) bool {
		if err != nil || slices.Contains(listed, r.name()) || !r.silent() {
			return false
		}
		r.stop()
		for _, w := range t.watches {
			w.remove(r)
		}
		return true
	})

	listing := observer.Evidence{State: observer.StateObserved}
	if err != nil {
		listing = evidenceOf(err)
	} else if len(t.replicas) == 0 {
		listing = observer.Evidence{State: observer.StateBehind, Message: "the EndpointSlice default/kubernetes lists no replica"}
	}
	news := listing.State != t.listing.State || len(t.replicas) == 0 && listing.Message != t.listing.Message
	if t.listing = listing; news || !slices.Equal(before, t.replicas) {
		t.announce()
	}
}
