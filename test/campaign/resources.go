package main

import (
	"context"
	"fmt"
	"strconv"

	metascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
)

// A resource is a kind of object that the campaign writes, all in one namespace.
type resource struct {
	// name is as the gate takes it.
	name                     string
	apiVersion, kind, plural string
	// stored is the part of its keys in etcd that names the resource.
	stored string
}

var (
	configMaps = resource{name: "configmaps", apiVersion: "v1", kind: "ConfigMap", plural: "configmaps", stored: "configmaps"}
	// budgets are of a group that a replica can do without.
	budgets = resource{name: "poddisruptionbudgets.policy", apiVersion: "policy/v1", kind: "PodDisruptionBudget", plural: "poddisruptionbudgets", stored: "poddisruptionbudgets"}
	widgets = resource{name: "widgets.example.com", apiVersion: "example.com/v1", kind: "Widget", plural: "widgets", stored: "example.com/widgets"}

	resources = []resource{configMaps, budgets, widgets}
)

func resourceNames() (names []string) {
	for _, res := range resources {
		names = append(names, res.name)
	}
	return names
}

// key is that of an object in etcd.
func (res resource) key(name string) string {
	return "/registry/" + res.stored + "/" + namespace + "/" + name
}

// request begins one that is sent only once.
func (res resource) request(r *kube.Replica, verb string) *rest.Request {
	root := "/apis"
	if res == configMaps {
		root = "/api"
	}
	return r.Client.RESTClient().Verb(verb).AbsPath(root, res.apiVersion).Namespace(namespace).Resource(res.plural).MaxRetries(0)
}

// apply creates or updates an object, and returns it as the replica printed it.
func (res resource) apply(ctx context.Context, r *kube.Replica, name string, value uint64) ([]byte, error) {
	object := fmt.Appendf(nil, `{"apiVersion": %q, "kind": %q, "metadata": {"name": %q, "annotations": {"value": "%d"}}}`, res.apiVersion, res.kind, name, value)
	return res.request(r, "PATCH").Name(name).Param("fieldManager", "campaign").
		SetHeader("Content-Type", string(types.ApplyYAMLPatchType)).SetHeader("Accept", runtime.ContentTypeJSON).Body(object).Do(ctx).Raw()
}

// cached lists the objects from a replica's cache, once that has reached a version.
func (res resource) cached(ctx context.Context, r *kube.Replica, version int64) (list metav1.PartialObjectMetadataList, err error) {
	body, err := res.request(r, "GET").Param("resourceVersion", strconv.FormatInt(version, 10)).Param("resourceVersionMatch", "NotOlderThan").
		SetHeader("Accept", runtime.ContentTypeProtobuf+";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1").
		Do(ctx).Raw()
	if err == nil {
		_, _, err = metascheme.Codecs.UniversalDeserializer().Decode(body, nil, &list)
	}
	return list, err
}

// defineWidgets returns once every replica serves the custom resource.
func defineWidgets(ctx context.Context, replicas []*kube.Replica) error {
	err := replicas[0].Client.RESTClient().Post().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body([]byte(kubetest.CRD{Kind: widgets.kind}.Manifest())).Do(ctx).Error()
	if err != nil {
		return err
	}
	return awaitCaches(ctx, replicas, 1, resources...)
}

// awaitCaches waits until the replicas' caches of those resources have reached a version.
func awaitCaches(ctx context.Context, replicas []*kube.Replica, version int64, of ...resource) error {
	for _, res := range of {
		for _, r := range replicas {
			if err := until(ctx, fmt.Sprintf("the cache of %s on %s is short of %d", res.name, r.Addr, version), func(ctx context.Context) error {
				_, err := res.cached(ctx, r, version)
				return err
			}); err != nil {
				return err
			}
		}
	}
	return nil
}
