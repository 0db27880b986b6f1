package kubetest

import (
	"context"
	"net"
	"os"
	"slices"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/netns"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

// isolatedTest holds the name of the test for which this process got a network namespace.
const isolatedTest = "SANDBOX_ISOLATED_TEST"

// StartDiscoverable is Start for replicas that list themselves in the EndpointSlice default/kubernetes,
// as 192.0.2.1, 192.0.2.2 and so on. It returns once all are listed, and works only inside Isolated.
func StartDiscoverable(t testing.TB, options kube.Options) *kube.Cluster {
	t.Helper()
	c := startOnSubnet(t, options)
	WaitListed(t, c.Replicas[0], c.Replicas...)
	return c
}

// StartHosted is StartDiscoverable for replicas behind a balancer, as a provider runs them:
// all advertise its address, which is the only one in the EndpointSlice.
func StartHosted(t testing.TB, options kube.Options) (*kube.Cluster, *kube.Balancer) {
	t.Helper()
	front := netns.Host(100)
	tools.Need(t, "haproxy")
	options.Hostnames, options.Flags = true, append(slices.Clip(options.Flags), "--advertise-address="+front)
	c := startOnSubnet(t, options)
	_, port, _ := net.SplitHostPort(c.Replicas[0].Addr)
	b := StartBalancer(t, c, kube.BalancerOptions{Addr: net.JoinHostPort(front, port)})
	WaitListed(t, c.Replicas[0], &kube.Replica{Addr: b.Addr})
	return c, b
}

// StartBalancer runs haproxy before the replicas, for as long as they run.
func StartBalancer(t testing.TB, c *kube.Cluster, options kube.BalancerOptions) *kube.Balancer {
	t.Helper()
	tools.Need(t, "haproxy")
	b, err := c.StartBalancer(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func startOnSubnet(t testing.TB, options kube.Options) *kube.Cluster {
	t.Helper()
	if os.Getenv(isolatedTest) == "" {
		t.Fatal("replicas can list themselves only inside kubetest.Isolated")
	}
	options.Hosts = nil
	for i := range 2 * max(options.Replicas, 1) { // Each has a spare host, for its successor.
		options.Hosts = append(options.Hosts, netns.Host(i+1))
	}
	return Start(t, options)
}

// WaitListed waits until the EndpointSlice, read through one replica, lists exactly the wanted ones.
func WaitListed(t testing.TB, through *kube.Replica, want ...*kube.Replica) {
	t.Helper()
	eventually(t, "the replicas are listed", func(ctx context.Context) error { return through.Lists(ctx, want...) })
}
