package resource_test

import (
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

func TestNoGroupOfClientGoIsCustom(t *testing.T) {
	for kind := range scheme.Scheme.AllKnownTypes() {
		if resource.IsCustom(kind.Group) {
			t.Fatalf("the group %s is taken for a custom one", kind.Group)
		}
	}
}

// The scheme has the kinds, and the typed clients their plurals and scopes: CoreV1().Pods(namespace).
func TestEveryResourceOfClientGoIsKnown(t *testing.T) {
	kinds := map[reflect.Type]schema.GroupVersionKind{}
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		kinds[goType] = kind
	}
	checked := 0
	for group := range reflect.TypeFor[kubernetes.Interface]().Methods() {
		for getter := range group.Type.Out(0).Methods() {
			if getter.Type.NumOut() != 1 {
				continue
			}
			client := getter.Type.Out(0)
			get, _ := client.MethodByName("Get")
			if _, stored := client.MethodByName("Watch"); !stored {
				continue
			}
			kind := kinds[get.Type.Out(0).Elem()]
			if kind.Group == "extensions" || kind.Kind == "ComponentStatus" {
				continue // no longer served; never stored
			}
			want := tier.Resource{Group: kind.Group, Version: kind.Version, Plural: strings.ToLower(getter.Name), Namespaced: getter.Type.NumIn() == 1}
			c, err := resource.Offline(observer.Claim{Resource: kind.Kind + "." + kind.Version + "." + kind.Group})
			if checked++; err != nil || c.Resolved != want {
				t.Errorf("%s: got %#v, %v; want %#v", kind, c.Resolved, err, want)
			}
		}
	}
	if checked < 100 {
		t.Errorf("only %d resources were found", checked)
	}
}

func TestOverridesThatKubeAPIServerIgnores(t *testing.T) {
	for entry, want := range map[string]string{
		"/events":                      "events",
		"coordination.k8s.io/leases":   "leases.coordination.k8s.io",
		"lifecycle.k8s.io/evictions":   "evictions.lifecycle.k8s.io",
		"example.com/widgets":          "",
		"example.com/*":                "",
		"gateway.networking.k8s.io/gw": "",
		"events.k8s.io/events":         "",

		"apiextensions.k8s.io/customresourcedefinitions": "",
		"apiregistration.k8s.io/apiservices":             "",
	} {
		if store, _, err := resource.ParseOverride(entry + "#http://etcd.example:2379"); err != nil || store != want {
			t.Errorf("%s: got %q, %v; want %q", entry, store, err, want)
		}
	}
}
