package wire

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// readyPatience is how long discovery waits for /readyz.
const readyPatience = time.Second

// Discovery is what a server lists.
type Discovery struct {
	Entries resource.Catalog
	// Down holds the APIs whose resources it cannot list, as when their aggregated server is dead.
	Down []schema.GroupVersion
}

// Discover asks the server what it serves. With an error, that may be incomplete.
func (c *Conn) Discover(ctx context.Context) (found Discovery, _ error) {
	// This request names the cause of a refusal, which client-go's would not.
	if !c.accepted.Load() {
		if _, err := c.Advertised(ctx); err != nil {
			return found, err
		}
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	readiness := make(chan error, 1)
	running.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, readyPatience)
		defer cancel()
		readiness <- c.Ready(ctx)
	})

	client, err := discovery.NewDiscoveryClientForConfigAndClient(
		&rest.Config{Host: c.base.String(), QPS: -1, WarningHandler: rest.NoWarnings{}},
		&http.Client{Transport: c})
	if err != nil {
		return found, err
	}
	client.NoPeerDiscovery = true                 // or a replica would list what only its peers serve
	quiet := logr.NewContext(ctx, logr.Discard()) // or it would log a closed connection
	groups, lists, err := client.ServerGroupsAndResourcesWithContext(quiet)
	// A group that fails, as a dead aggregated API does, leaves the others usable.
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		if _, err := c.Advertised(ctx); err != nil {
			return found, err
		}
		return found, cause.DiscoveryFailed
	}
	failed, _ := discovery.GroupDiscoveryFailedErrorGroups(err)
	found = Discovery{entriesOf(groups, lists), slices.Collect(maps.Keys(failed))}
	if unready := <-readiness; unready != nil && !refused(unready) {
		return found, Behind(cause.MayNotListAll)
	}
	return found, nil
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
					Resource: tier.Resource{
						Group: group.Name, Version: version.Version, Plural: r.Name,
						Namespaced: r.Namespaced, Custom: resource.IsCustom(group.Name),
					},
					Kind: r.Kind, Categories: r.Categories,
					Aliases:     slices.DeleteFunc(append(r.ShortNames, r.SingularName), func(s string) bool { return s == "" }),
					Unwatchable: !slices.Contains(r.Verbs, "list") || !slices.Contains(r.Verbs, "watch"),
				})
			}
		}
	}
	return entries
}

// AggregatedGroups returns the API groups that the replicas pass on to other servers. It has none if we may not know.
func (c *Conn) AggregatedGroups(ctx context.Context) (groups []string, _ error) {
	type apiService struct {
		Spec struct {
			Group   string    `json:"group"`
			Service *struct{} `json:"service"`
		} `json:"spec"`
	}
	services := Scope{Resource: tier.Resource{Group: "apiregistration.k8s.io", Version: "v1", Plural: "apiservices"}}
	r := services.list("").cached(1)
	r.as, r.optional = "", true
	list, err := fetch[struct {
		Items []apiService `json:"items"`
	}](ctx, c, r)
	if refused(err) || StatusOf(err).Code == http.StatusNotFound {
		return nil, nil
	}
	for _, s := range list.Items {
		if s.Spec.Service != nil {
			groups = append(groups, s.Spec.Group)
		}
	}
	return groups, err
}
