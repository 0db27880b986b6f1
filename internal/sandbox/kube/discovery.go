package kube

import (
	"context"
	"fmt"
	"net"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Lists returns nil if the EndpointSlice, read through this replica, has exactly the wanted ones.
func (r *Replica) Lists(ctx context.Context, want ...*Replica) error {
	slice, err := r.Client.DiscoveryV1().EndpointSlices("default").Get(ctx, "kubernetes", metav1.GetOptions{})
	if err != nil {
		return err
	}
	var listed, wanted []string
	for _, endpoint := range slice.Endpoints {
		listed = append(listed, net.JoinHostPort(endpoint.Addresses[0], fmt.Sprint(*slice.Ports[0].Port)))
	}
	for _, other := range want {
		wanted = append(wanted, other.Addr)
	}
	slices.Sort(wanted)
	if slices.Sort(listed); !slices.Equal(listed, wanted) {
		return fmt.Errorf("the EndpointSlice lists %v, and not %v", listed, wanted)
	}
	return nil
}

// CreateNodes makes the hosts of some replicas Nodes of the control plane, through this one. It needs Options.Hostnames.
func (r *Replica) CreateNodes(ctx context.Context, of ...*Replica) error {
	for _, host := range of {
		ip, _, _ := net.SplitHostPort(host.Addr)
		_, err := r.Client.CoreV1().Nodes().Create(ctx, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: host.Hostname, Labels: map[string]string{"node-role.kubernetes.io/control-plane": ""}},
			Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip}}},
		}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
	}
	return nil
}
