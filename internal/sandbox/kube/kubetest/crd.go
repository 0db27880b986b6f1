package kubetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
)

const crdPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

// CRD is a custom resource at example.com/v1 that takes any fields. Its plural is the kind in lower
// case with an s: Widget is widgets.example.com.
type CRD struct {
	Kind          string
	ClusterScoped bool
}

// Resource names the custom resource for a dynamic client.
func (c CRD) Resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: strings.ToLower(c.Kind) + "s"}
}

// Object returns a new, empty object of the custom resource.
func (c CRD) Object(name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(c.Resource().GroupVersion().WithKind(c.Kind))
	object.SetName(name)
	return object
}

// Manifest returns the definition as JSON.
func (c CRD) Manifest() string {
	scope := "Namespaced"
	if c.ClusterScoped {
		scope = "Cluster"
	}
	r := c.Resource()
	return fmt.Sprintf(`{
  "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": %q},
  "spec": {"group": %q, "scope": %q, "names": {"kind": %q, "plural": %q},
    "versions": [{"name": %q, "served": true, "storage": true,
      "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`,
		r.GroupResource(), r.Group, scope, c.Kind, r.Resource, r.Version)
}

// CreateCRD defines the resource through the first replica, and waits until it and the others given
// list it in discovery and serve it.
func CreateCRD(t testing.TB, crd CRD, first *kube.Replica, others ...*kube.Replica) {
	t.Helper()
	if err := crd.post(t.Context(), first); err != nil {
		t.Fatal(err)
	}
	for _, r := range append([]*kube.Replica{first}, others...) {
		eventually(t, r.Addr+" serves "+crd.Kind, func(ctx context.Context) error {
			if err := discovered(r, crd); err != nil {
				return err
			}
			// With a limit, a list need not wait for the cache.
			_, err := r.Dynamic.Resource(crd.Resource()).List(ctx, metav1.ListOptions{Limit: 1})
			return err
		})
	}
}

// DefineCRDs defines many resources at once, and waits until every replica lists them in discovery.
// It asks for none of their objects, so no replica builds a cache for them.
func DefineCRDs(t testing.TB, c *kube.Cluster, crds []CRD) {
	t.Helper()
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(16)
	for _, crd := range crds {
		group.Go(func() error { return crd.post(ctx, c.Replicas[0]) })
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	for _, r := range c.Replicas {
		eventually(t, r.Addr+" lists the CRDs", func(context.Context) error { return discovered(r, crds...) })
	}
}

func (c CRD) post(ctx context.Context, r *kube.Replica) error {
	request := r.Client.RESTClient().Post().AbsPath(crdPath).SetHeader("Content-Type", "application/json")
	return request.Body([]byte(c.Manifest())).Do(ctx).Error()
}

func discovered(r *kube.Replica, crds ...CRD) error {
	served, err := r.Client.ServerResourcesForGroupVersion(CRD{}.Resource().GroupVersion().String())
	if err != nil {
		return err
	}
	for _, crd := range crds {
		if !slices.ContainsFunc(served.APIResources, func(a metav1.APIResource) bool { return a.Kind == crd.Kind }) {
			return fmt.Errorf("%s is not in discovery", crd.Kind)
		}
	}
	return nil
}

// DeleteCRD deletes the resource and its objects through the replica, and waits until it is gone there.
func DeleteCRD(t testing.TB, crd CRD, r *kube.Replica) {
	t.Helper()
	api, name := r.Client.RESTClient(), crd.Resource().GroupResource().String()
	if err := api.Delete().AbsPath(crdPath, name).Do(t.Context()).Error(); err != nil {
		t.Fatal(err)
	}
	eventually(t, name+" is gone", func(ctx context.Context) error {
		_, listErr := r.Dynamic.Resource(crd.Resource()).List(ctx, metav1.ListOptions{Limit: 1})
		getErr := api.Get().AbsPath(crdPath, name).Do(ctx).Error()
		if apierrors.IsNotFound(listErr) && apierrors.IsNotFound(getErr) {
			return nil
		}
		return errors.Join(errors.New("still there"), listErr, getErr)
	})
}
