package wire

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

// RenewEvery is how often a replica renews its identity Lease.
const RenewEvery = 10 * time.Second

// List is the EndpointSlice default/kubernetes.
type List struct {
	// Addresses holds each host:port.
	Addresses []string
	// Changed is when they last changed, by a replica's clock. It is zero if they never have.
	Changed time.Time
	Version versioner.Version
}

const slicesPath = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"

// ListReplicas reads the EndpointSlice from etcd.
func (c *Conn) ListReplicas(ctx context.Context) (List, error) { return c.listReplicas(ctx, nil) }

// CachedReplicas reads it from a cache, which may be stale. A replica that is cut off from etcd still answers.
func (c *Conn) CachedReplicas(ctx context.Context) (List, error) {
	return c.listReplicas(ctx, url.Values{"resourceVersion": {"0"}})
}

func (c *Conn) listReplicas(ctx context.Context, query url.Values) (List, error) {
	accepted := c.accepted.Load()
	r := request{path: slicesPath + "/kubernetes", query: query, need: cause.SliceRight, optional: true}
	slice, err := fetch[discoveryv1.EndpointSlice](ctx, c, r)
	if refused(err) && !accepted {
		// A starting replica refuses everybody.
		if _, err := c.Advertised(ctx); err != nil && !refused(err) {
			return List{}, err
		} else if err != nil {
			r.optional = false
		}
		slice, err = fetch[discoveryv1.EndpointSlice](ctx, c, r)
	}
	if StatusOf(err).Code == http.StatusNotFound && c.Ready(ctx) == nil {
		return List{}, Denied(cause.NoSlice)
	}
	return listOf(slice), err
}

// ReplicasAt reads the EndpointSlice as it was at a version. The List has no Version if that can no longer,
// or may not, be read, and the first of all if there was no EndpointSlice yet.
func (c *Conn) ReplicasAt(ctx context.Context, v versioner.Version) (List, error) {
	r := request{path: slicesPath, query: url.Values{"fieldSelector": {"metadata.name=kubernetes"}}, optional: true}
	r.need = cause.SliceRight
	past, err := fetch[discoveryv1.EndpointSliceList](ctx, c, r.at(v, "Exact"))
	if status := StatusOf(err); status.TooLarge || status.Code == http.StatusGone || status.Code == http.StatusForbidden {
		return List{}, nil
	} else if err != nil || len(past.Items) == 0 {
		return List{Version: 1}, err
	}
	return listOf(past.Items[0]), nil
}

func listOf(slice discoveryv1.EndpointSlice) (list List) {
	list.Version, _ = versioner.Parse(slice.ResourceVersion) // Zero stands for no EndpointSlice.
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
	return list
}

// Node is a host of the control plane.
type Node struct {
	Name string
	// Hostnames are what its replica's Lease may call it, in lower case.
	Hostnames, IPs []string
}

// ControlPlane lists the Nodes that are labelled so. There are none on a hosted cluster, or if we may not list them.
func (c *Conn) ControlPlane(ctx context.Context) (nodes []Node, _ error) {
	r := request{path: "/api/v1/nodes", need: cause.New("list on nodes"), optional: true}
	r.query = url.Values{"labelSelector": {"node-role.kubernetes.io/control-plane"}}
	list, err := fetch[corev1.NodeList](ctx, c, r.cached(1))
	if code := StatusOf(err).Code; code == http.StatusForbidden || code == http.StatusNotFound {
		return nil, nil
	}
	for _, item := range list.Items {
		node := Node{Name: item.Name, Hostnames: []string{item.Name, strings.ToLower(item.Labels[corev1.LabelHostname])}}
		for _, a := range item.Status.Addresses {
			if a.Type == corev1.NodeInternalIP || a.Type == corev1.NodeExternalIP {
				node.IPs = append(node.IPs, a.Address)
			} else {
				node.Hostnames = append(node.Hostnames, strings.ToLower(a.Address))
			}
		}
		nodes = append(nodes, node)
	}
	return nodes, err
}

// IdentityLease is the Lease by which one replica shows that it runs.
type IdentityLease struct {
	// Holder is new with each start of the replica, in some releases.
	Holder, Hostname string
	// Version is that of its last renewal. Renewed is by the holder's clock, and Age is how long before the read that was.
	Version          versioner.Version
	Created, Renewed time.Time
	Age              time.Duration
	// Address is the replica's own host:port, in the releases that give it.
	Address string
}

// IdentityLeases lists them from the cache if that shows a renewal of the last period, and so is not far behind.
func (c *Conn) IdentityLeases(ctx context.Context) ([]IdentityLease, error) {
	accepted := c.accepted.Load()
	leases, err := c.identityLeases(ctx, identityList().cached(1))
	switch fresh := func(l IdentityLease) bool { return l.Age <= RenewEvery+2*time.Second }; {
	case refused(err) && !accepted:
		// A starting replica refuses everybody.
		if _, err := c.Advertised(ctx); err != nil {
			return nil, err
		}
	case err != nil || slices.ContainsFunc(leases, fresh):
		return leases, err
	}
	return c.identityLeases(ctx, identityList())
}

func identityList() request {
	r := Leases("kube-system").list("")
	r.query.Set("labelSelector", "apiserver.kubernetes.io/identity=kube-apiserver")
	r.as, r.need, r.optional = "", cause.LeaseRight, true
	return r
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
			version, _ := versioner.Parse(lease.ResourceVersion) // Without one, it has no past to look into.
			leases = append(leases, IdentityLease{
				Holder: *holder, Hostname: cmp.Or(strings.ToLower(lease.Labels[corev1.LabelHostname]), lease.Name),
				Version: version, Created: lease.CreationTimestamp.Time, Renewed: renewed.Time, Age: now.Sub(renewed.Time),
				Address: lease.Annotations["kubernetes.io/peer-advertise-address"],
			})
		}
	}
	return leases, nil
}
