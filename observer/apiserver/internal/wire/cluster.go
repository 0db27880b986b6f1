package wire

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/internal/resource"
	"github.com/rvobserver/rvobserver/observer"
)

// readyPatience is how long discovery waits for /readyz.
const readyPatience = 500 * time.Millisecond

// Advertised returns the address that a replica gives as its own.
func (c *Conn) Advertised(ctx context.Context) (string, error) {
	versions, err := fetch[metav1.APIVersions](ctx, c, request{path: "/api", need: cause.New("get on /api (the role system:discovery)")})
	if err != nil {
		return "", err
	}
	if len(versions.ServerAddressByClientCIDRs) == 0 {
		return "", cause.NotAPIServer
	}
	return versions.ServerAddressByClientCIDRs[0].ServerAddress, nil
}

// ClusterUID returns the uid of the namespace kube-system, which tells clusters apart. It is empty if we may not read it.
func (c *Conn) ClusterUID(ctx context.Context) (string, error) {
	system, err := fetch[object](ctx, c, request{
		path: "/api/v1/namespaces/kube-system", query: url.Values{"resourceVersion": {"0"}},
		as: "PartialObjectMetadata", need: cause.New("get on the namespace kube-system"), optional: true,
	})
	if refused(err) {
		return "", nil
	}
	return system.Metadata.UID, err
}

// ListReplicas reads the EndpointSlice from etcd, and returns each host:port.
func (c *Conn) ListReplicas(ctx context.Context) ([]string, error) {
	slice, err := fetch[discoveryv1.EndpointSlice](ctx, c, request{
		path: "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes",
		need: cause.SliceRight,
	})
	if StatusOf(err).Code == http.StatusNotFound && c.Ready(ctx) == nil {
		return nil, Denied(cause.NoSlice)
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

// Discover returns the resources that the server lists. With an error, they may be incomplete.
func (c *Conn) Discover(ctx context.Context) (resource.Catalog, error) {
	// This request names the cause of a refusal, which client-go's would not.
	if _, err := c.Advertised(ctx); err != nil {
		return nil, err
	}
	readyCtx, cancel := context.WithTimeout(ctx, readyPatience)
	unready := c.Ready(readyCtx)
	cancel()

	client, err := discovery.NewDiscoveryClientForConfigAndClient(
		&rest.Config{Host: c.base.String(), QPS: -1, WarningHandler: rest.NoWarnings{}},
		&http.Client{Transport: c})
	if err != nil {
		return nil, err
	}
	client.NoPeerDiscovery = true // or a replica would list what only its peers serve
	// A group that fails, as a dead aggregated API does, leaves the others usable.
	groups, lists, err := client.ServerGroupsAndResourcesWithContext(ctx)
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, cause.DiscoveryFailed
	}
	if unready != nil && !refused(unready) {
		return entriesOf(groups, lists), Behind(cause.MayNotListAll)
	}
	return entriesOf(groups, lists), nil
}

func entriesOf(groups []*metav1.APIGroup, lists []*metav1.APIResourceList) (entries resource.Catalog) {
	served := map[string][]metav1.APIResource{}
	for _, list := range lists {
		served[list.GroupVersion] = list.APIResources
	}
	for _, group := range groups {
		for _, version := range group.Versions {
			for _, r := range served[version.GroupVersion] {
				if strings.Contains(r.Name, "/") {
					continue
				}
				entries = append(entries, resource.Entry{
					Resource: observer.Resource{
						Group: group.Name, Version: version.Version, Plural: r.Name,
						Namespaced: r.Namespaced, Custom: resource.IsCustom(group.Name),
					},
					Kind: r.Kind, Aliases: slices.DeleteFunc(append(r.ShortNames, r.SingularName), func(s string) bool { return s == "" }),
					Unwatchable: !slices.Contains(r.Verbs, "list") || !slices.Contains(r.Verbs, "watch"),
				})
			}
		}
	}
	return entries
}
