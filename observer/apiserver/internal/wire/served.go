package wire

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// Definition is a CRD or an APIService. The zero value is an absent one.
type Definition struct {
	Metadata Metadata `json:"metadata"`
	Spec     struct {
		Scope    string `json:"scope"`
		Names    Names  `json:"names"`
		Versions []struct {
			Name   string `json:"name"`
			Served bool   `json:"served"`
		} `json:"versions"`
	} `json:"spec"`
	Status struct {
		AcceptedNames Names              `json:"acceptedNames"`
		Conditions    []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// Serves reports whether a CRD marks a version as served.
func (d Definition) Serves(version string) bool {
	for _, v := range d.Spec.Versions {
		if v.Name == version {
			return v.Served
		}
	}
	return false
}

// Names are what a CRD's resource is called.
type Names struct {
	Plural     string   `json:"plural"`
	Singular   string   `json:"singular"`
	Kind       string   `json:"kind"`
	ListKind   string   `json:"listKind"`
	ShortNames []string `json:"shortNames"`
	Categories []string `json:"categories"`
}

// All lists them in a fixed order.
func (n Names) All() []string {
	return append([]string{n.Plural, n.Singular, n.Kind, n.ListKind}, slices.Sorted(slices.Values(n.ShortNames))...)
}

// Definition reads a CRD or an APIService from etcd.
func (c *Conn) Definition(ctx context.Context, s Scope, name string) (Definition, error) {
	d, err := fetch[Definition](ctx, c, s.get(name, ""))
	if absent, err := checkGet(d.Metadata, name, err); absent || err != nil {
		return Definition{}, err
	}
	return d, nil
}

// ResourcesOf returns the plurals in the replica's own discovery of one version of a group.
func (c *Conn) ResourcesOf(ctx context.Context, group, version string) (plurals []string, _ error) {
	path := strings.TrimSuffix(Scope{Resource: tier.Resource{Group: group, Version: version}}.path(), "/")
	need := cause.New("get on the URL %s", cause.Private(path))
	list, err := fetch[metav1.APIResourceList](ctx, c, request{path: path, need: need})
	for _, r := range list.APIResources {
		plurals = append(plurals, r.Name)
	}
	return plurals, err
}

// VersionsOf returns a group's versions in the replica's own aggregated discovery, which is what kubectl reads.
// That follows the discovery of a single version by up to a second.
func (c *Conn) VersionsOf(ctx context.Context, group string) ([]discoveryv2.APIVersionDiscovery, error) {
	forms := []string{discovery.AcceptV2NoPeer, discovery.AcceptV2, acceptV2Beta1, discovery.AcceptV1}
	r := request{path: "/apis", accept: strings.Join(forms, ",")}
	if group == "" {
		r.path = "/api"
	}
	r.need = cause.New("get on the URL %s", r.path)
	all, err := fetch[discoveryv2.APIGroupDiscoveryList](ctx, c, r)
	if err == nil && all.Kind != "APIGroupDiscoveryList" {
		err = Denied(cause.NoAggregatedDiscovery)
	}
	if i := slices.IndexFunc(all.Items, func(g discoveryv2.APIGroupDiscovery) bool { return g.Name == group }); i >= 0 {
		return all.Items[i].Versions, err
	}
	return nil, err
}

// acceptV2Beta1 is the same document, before Kubernetes 1.30.
const acceptV2Beta1 = "application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList"

// Lists reports the error of a list from the cache. It takes a refusal at its word.
func (c *Conn) Lists(ctx context.Context, s Scope) error {
	r := s.probe().cached(1)
	r.optional = true
	_, err := fetch[json.RawMessage](ctx, c, r)
	return err
}
