package replicatest

import (
	"fmt"
	"net"
	"net/http"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/versioner"
)

// endpoints are the addresses of the EndpointSlice from some time on. That is zero if it never had others.
type endpoints struct {
	addresses []string
	since     time.Time
}

// versionAt is the version of a Lease or an EndpointSlice that was written then. Those are in no cache.
func versionAt(t time.Time) versioner.Version { return versioner.Version(max(t.UnixMilli(), 2)) }

// List sets the addresses of the EndpointSlice. With nil, there is no EndpointSlice.
func (c *Cluster) List(addresses ...string) {
	c.change(func() { c.lists = append(c.lists, endpoints{addresses, time.Now()}) })
}

// ListAlways is List for an EndpointSlice that has never had other addresses.
func (c *Cluster) ListAlways(addresses ...string) {
	c.change(func() { c.lists = []endpoints{{addresses: addresses}} })
}

// Compact makes the earlier versions of the EndpointSlice unreadable.
func (c *Cluster) Compact() { c.change(func() { c.compacted = time.Now() }) }

// AddNodes gives each replica a Node of the control plane.
func (c *Cluster) AddNodes() { c.change(func() { c.nodes = true }) }

// Join starts a replica for the first time, with a new Lease.
func (r *Replica) Join() {
	r.cluster.change(func() { r.created = time.Now() })
	r.Restart()
}

// The functions below need the cluster's mutex.

// endpointSlice answers a get with the present one, and a list with that of a version.
func (c *Cluster) endpointSlice(verb string, at versioner.Version) any {
	i := len(c.lists) - 1
	for verb == "list" && i > 0 && versionAt(c.lists[i].since) > at {
		i--
	}
	list := c.lists[i]
	slice := discoveryv1.EndpointSlice{Ports: []discoveryv1.EndpointPort{{Port: new(int32(6443))}}}
	slice.ResourceVersion = versionAt(list.since).String()
	if !list.since.IsZero() {
		slice.Generation, slice.ManagedFields = 2, []metav1.ManagedFieldsEntry{{Time: &metav1.Time{Time: list.since}}}
	}
	for _, address := range list.addresses {
		host, _, _ := net.SplitHostPort(address)
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{host}})
	}
	switch {
	case verb == "list" && at < versionAt(c.compacted):
		return failure(http.StatusGone)
	case verb == "list":
		return discoveryv1.EndpointSliceList{Items: []discoveryv1.EndpointSlice{slice}}
	case list.addresses == nil:
		return failure(http.StatusNotFound)
	}
	return slice
}

func (c *Cluster) controlPlane() any {
	var list corev1.NodeList
	for _, r := range c.Replicas {
		if ip, _, _ := net.SplitHostPort(r.Addr); c.nodes {
			status := corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip}}}
			list.Items = append(list.Items, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: r.name}, Status: status})
		}
	}
	return list
}

// identityLeases returns them as this replica last heard of them.
func (r *Replica) identityLeases() (list coordinationv1.LeaseList) {
	for _, holder := range r.cluster.Replicas {
		if holder.faults.NoLease {
			continue
		}
		until := time.Now()
		for _, silenced := range [...]time.Time{holder.silenced, r.silenced} {
			if !silenced.IsZero() && silenced.Before(until) {
				until = silenced
			}
		}
		renewed := holder.started.Add(until.Sub(holder.started).Truncate(renewEvery))
		list.Items = append(list.Items, coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{
				ResourceVersion: versionAt(renewed).String(), CreationTimestamp: metav1.NewTime(holder.created),
				Labels:      map[string]string{corev1.LabelHostname: holder.name},
				Annotations: map[string]string{"kubernetes.io/peer-advertise-address": holder.PeerAddr},
			},
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity: new(fmt.Sprint(holder.Addr, holder.started)), RenewTime: r.renewTime(versionAt(renewed)),
			},
		})
	}
	return list
}

// renewalAt lists the Lease that was renewed at a version.
func (r *Replica) renewalAt(v versioner.Version) (list coordinationv1.LeaseList) {
	lease := coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{RenewTime: r.renewTime(v)}}
	lease.ResourceVersion, list.ResourceVersion = v.String(), v.String()
	list.Items = append(list.Items, lease)
	return list
}

func (r *Replica) renewTime(v versioner.Version) *metav1.MicroTime {
	at := time.UnixMilli(int64(v))
	if r.faults.OtherCluster || r.faults.OtherStore {
		at = at.Add(time.Microsecond)
	}
	return &metav1.MicroTime{Time: at}
}
