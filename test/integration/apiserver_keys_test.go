package integration

import (
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
)

// TestStorageKeys holds the table of built-in resources to a server with every API turned on.
func TestStorageKeys(t *testing.T) {
	needKubernetes(t)
	t.Parallel()
	etcd := sandboxtest.Start(t, sandbox.Options{Size: 1})
	replica := kubetest.Start(t, kube.Options{Etcd: etcd.Endpoints(), Flags: []string{
		"--runtime-config=api/all=true", "--feature-gates=AllAlpha=true,AllBeta=true", "--watch-cache=false",
	}}).Replicas[0]
	_, lists, err := replica.Client.Discovery().ServerGroupsAndResources()
	sandboxtest.Must(t, err)

	checked := 0
	for _, list := range lists {
		groupVersion, err := schema.ParseGroupVersion(list.GroupVersion)
		sandboxtest.Must(t, err)
		for _, served := range list.APIResources {
			if slices.Contains(served.Verbs, "watch") {
				wantStorageKey(t, etcd, replica, groupVersion.WithResource(served.Name), served.Namespaced)
				checked++
			}
		}
	}
	t.Logf("checked %d versions of resources", checked)
	if checked < 50 {
		t.Error("the server lists too few resources")
	}
}

// wantStorageKey needs no valid object of each kind: if the key is the server's own, a bad value
// under it turns "not found" into an internal error.
func wantStorageKey(t *testing.T, etcd *sandbox.Cluster, replica *kube.Replica, served schema.GroupVersionResource, namespaced bool) {
	t.Helper()
	claim := observer.Claim{Resource: served.Resource, Name: "probe"}
	if served.Group != "" {
		claim.Resource = strings.Join([]string{served.Resource, served.Version, served.Group}, ".")
	}
	if namespaced {
		claim.Namespace = metav1.NamespaceDefault
	}
	resolved, err := resource.Offline(claim)
	if err != nil {
		t.Errorf("%s: %v", claim.Resource, err)
		return
	}
	key := resource.StorageKey("", resolved.Resolved, claim.Namespace, claim.Name)
	objects := replica.Dynamic.Resource(served).Namespace(claim.Namespace)
	_, before := objects.Get(t.Context(), claim.Name, metav1.GetOptions{})
	sandboxtest.Put(t, etcd, key, "{not an object")
	_, after := objects.Get(t.Context(), claim.Name, metav1.GetOptions{})
	sandboxtest.Delete(t, etcd, key)
	if !apierrors.IsNotFound(before) || !apierrors.IsInternalError(after) {
		t.Errorf("%s is not stored at %s: a get gave %v, and with a bad value there %v", claim.Resource, key, before, after)
	}
}
