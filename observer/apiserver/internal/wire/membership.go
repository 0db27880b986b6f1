package wire

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/rvobserver/rvobserver/internal/core/cause"
)

// RenewEvery is how often a replica renews its identity Lease.
const RenewEvery = 10 * time.Second

// List is the EndpointSlice default/kubernetes.
type List struct {
	// Addresses holds each host:port.
	Addresses []string
	// Changed is when they last changed, by the server's clock. It is zero if they never have.
	Changed time.Time
}

// ListReplicas reads the EndpointSlice from etcd.
func (c *Conn) ListReplicas(ctx context.Context) (List, error) { return c.listReplicas(ctx, nil) }

// CachedReplicas reads it from a cache, which may be stale. A replica that is cut off from etcd still answers.
func (c *Conn) CachedReplicas(ctx context.Context) (List, error) {
	return c.listReplicas(ctx, url.Values{"resourceVersion": {"0"}})
}

func (c *Conn) listReplicas(ctx context.Context, query url.Values) (list List, _ error) {
	slice, err := fetch[discoveryv1.EndpointSlice](ctx, c, request{
		path: "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes", query: query, need: cause.SliceRight,
	})
	if StatusOf(err).Code == http.StatusNotFound && c.Ready(ctx) == nil {
		return list, Denied(cause.NoSlice)
	} else if err != nil {
		return list, err
	}
	for _, endpoint := range slice.Endpoints {
		if len(endpoint.Addresses) > 0 && len(slice.Ports) > 0 && slice.Ports[0].Port != nil {
			port := strconv.Itoa(int(*slice.Ports[0].Port))
			list.Addresses = append(list.Addresses, net.JoinHostPort(endpoint.Addresses[0], port))
		}
	}
	for _, write := range slice.ManagedFields {
		if slice.Generation > 1 && write.Time != nil && write.Time.After(list.Changed) {
			list.Changed = write.Time.Time
		}
	}
	return list, nil
}

// IdentityLease is the Lease by which one replica shows that it runs.
type IdentityLease struct {
	// Holder is new with each start of the replica.
	Holder string
	// Renewed is by the server's clock, and Age is how long before the read that was.
	Renewed time.Time
	Age     time.Duration
	// Address is the replica's own host:port, in the releases that give it.
	Address string
}

// IdentityLeases lists them from the cache if that shows a renewal of the last period, and so is not far behind.
func (c *Conn) IdentityLeases(ctx context.Context) ([]IdentityLease, error) {
	list := func() request {
		r := Leases("kube-system").list("")
		r.query.Set("labelSelector", "apiserver.kubernetes.io/identity=kube-apiserver")
		r.as, r.need, r.optional = "", cause.LeaseRight, true
		return r
	}
	accepted := c.accepted.Load()
	leases, err := c.identityLeases(ctx, list().cached(1))
	switch fresh := func(l IdentityLease) bool { return l.Age <= RenewEvery+2*time.Second }; {
	case refused(err) && !accepted:
		// A starting replica refuses everybody.
		if _, err := c.Advertised(ctx); err != nil {
			return nil, err
		}
	case err != nil || slices.ContainsFunc(leases, fresh):
		return leases, err
	}
	return c.identityLeases(ctx, list())
}

func (c *Conn) identityLeases(ctx context.Context, r request) (leases []IdentityLease, _ error) {
	resp, err := c.open(ctx, r)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	list, err := decode[coordinationv1.LeaseList](resp.Body)
	if err != nil {
		return nil, err
	}
	now, err := http.ParseTime(resp.Header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	for _, lease := range list.Items {
		if holder, renewed := lease.Spec.HolderIdentity, lease.Spec.RenewTime; holder != nil && renewed != nil {
			leases = append(leases, IdentityLease{
				Holder: *holder, Renewed: renewed.Time, Age: now.Sub(renewed.Time),
				Address: lease.Annotations["kubernetes.io/peer-advertise-address"],
			})
		}
	}
	return leases, nil
}
