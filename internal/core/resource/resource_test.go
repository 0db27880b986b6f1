package resource_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

func TestStorageKeys(t *testing.T) {
	for spelling, want := range map[string]string{
		"cm":                                 "/registry/configmaps/ns/x",
		" ConfigMap.v1. ":                    "/registry/configmaps/ns/x",
		"Deployment.v1.apps":                 "/registry/deployments/ns/x",
		"deploy.apps":                        "/registry/deployments/ns/x",
		"hpa.v1.autoscaling":                 "/registry/horizontalpodautoscalers/ns/x",
		"events.events.k8s.io":               "/registry/events/ns/x",
		"node":                               "/registry/minions/x",
		"rc":                                 "/registry/controllers/ns/x",
		"ing":                                "/registry/ingress/ns/x",
		"svc":                                "/registry/services/specs/ns/x",
		"endpoints":                          "/registry/services/endpoints/ns/x",
		"crd":                                "/registry/apiextensions.k8s.io/customresourcedefinitions/x",
		"apiservices":                        "/registry/apiregistration.k8s.io/apiservices/x",
		"evictions.lifecycle.k8s.io":         "/registry/evictions/ns/x",
		"workloads.kueue.x-k8s.io":           "/registry/kueue.x-k8s.io/workloads/ns/x",
		"widgets.v1beta1.example.com":        "/registry/example.com/widgets/ns/x",
		"services.serving.knative.dev":       "/registry/serving.knative.dev/services/ns/x",
		"gateways.gateway.networking.k8s.io": "/registry/gateway.networking.k8s.io/gateways/ns/x",
	} {
		c, err := resource.Offline(observer.Claim{Resource: spelling, Namespace: "ns", Name: "x"})
		if got := resource.StorageKey("", c.Resolved, c.Namespace, c.Name); err != nil || got != want {
			t.Errorf("%q: got %s, %v; want %s", spelling, got, err, want)
		}
		o := resource.ObjectAt("", want)
		if back, err := resource.Offline(observer.Claim{Resource: o.Resource, Namespace: o.Namespace, Name: o.Name}); err != nil || resource.StorageKey("", back.Resolved, o.Namespace, o.Name) != want {
			t.Errorf("%s is taken for %+v (%v)", want, o, err)
		}
	}
	for _, key := range []string{"/app/flag", "/registry/health", "/registry/masterleases/10.0.0.1", "/registry/pods/x", "/registry/pods/ns/\x1b", "/registry/pods/ns/x/y"} {
		if o := resource.ObjectAt("", key); o != (resource.Object{}) {
			t.Errorf("%q is taken for %+v", key, o)
		}
	}
	pods, _ := resource.Builtin("pods")
	for _, prefix := range []string{"/k8s", "k8s", "/k8s/"} {
		if got := resource.StorageKey(prefix, pods, "", ""); got != "/k8s/pods/" {
			t.Errorf("under %q: got %s", prefix, got)
		}
	}
}

func TestOfflineRefuses(t *testing.T) {
	for spelling, want := range map[string]string{
		"confgmaps":                "did you mean configmaps?",
		"deployments.app":          "did you mean deployments.apps?",
		"widgets":                  "kubectl api-resources",
		"workloads":                "did you mean workloads.scheduling.k8s.io?",
		"widgets.lifecycle.k8s.io": "kubectl api-resources",
		"widgets.apps":             "kubectl api-resources",
		".":                        "kubectl api-resources",
		"cm/app":                   "give the resource and the name apart",
		"widgets.a.b/../secret":    "give the resource and the name apart",
		"Widget.v1.example.com":    "only an apiserver knows the plural",
		"configmaps":               "namespace: configmaps are namespaced",
	} {
		_, err := resource.Offline(observer.Claim{Resource: spelling, Name: "x"})
		if !errors.Is(err, observer.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", spelling, err, want)
		}
	}
}

func TestARealNameBeatsAShortOne(t *testing.T) {
	catalog := resource.Catalog{
		{Resource: tier.Resource{Plural: "policies", Group: "a.example"}, Kind: "Policy", Aliases: []string{"rule"}},
		{Resource: tier.Resource{Plural: "rules", Group: "b.example"}, Kind: "Rule"},
	}
	for spelling, want := range map[string]string{"rule": "rules.b.example", "rule.a.example": "policies.a.example"} {
		if e, _ := catalog.Find(spelling); e.String() != want {
			t.Errorf("%q: got %s, want %s", spelling, e, want)
		}
	}
}
