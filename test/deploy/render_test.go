//go:build linux

package deploy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

// objects are rendered manifests, by KIND/NAME.
type objects map[string]metav1.Object

// instanceLabel keeps the pods of two releases apart. kustomize has no such thing.
var instanceLabel = regexp.MustCompile(`(?m)^ *app.kubernetes.io/instance: .*\n`)

func parseObjects(t *testing.T, text string) objects {
	t.Helper()
	all := objects{}
	for document := range strings.SplitSeq(instanceLabel.ReplaceAllString(text, ""), "\n---\n") {
		var kind metav1.TypeMeta
		sandboxtest.Must(t, yaml.Unmarshal([]byte(document), &kind))
		var object metav1.Object = &unstructured.Unstructured{}
		if kind.Kind == "Deployment" {
			object = &appsv1.Deployment{}
		}
		sandboxtest.Must(t, yaml.UnmarshalStrict([]byte(document), object))
		all[kind.Kind+"/"+object.GetName()] = object
	}
	return all
}

func (o objects) deployment() *appsv1.Deployment {
	return o["Deployment/rvobserver"].(*appsv1.Deployment)
}

func helmTemplate(t *testing.T, flags ...string) (string, error) {
	t.Helper()
	return runTool(t, nil, "helm", append([]string{"template", "rvobserver", shipped(t, chart), "-n", "rvobserver"}, flags...)...)
}

func renderChart(t *testing.T, flags ...string) objects {
	t.Helper()
	text, err := helmTemplate(t, flags...)
	sandboxtest.Must(t, err)
	return parseObjects(t, text)
}

func renderKustomization(t *testing.T, components ...string) objects {
	t.Helper()
	text, err := runTool(t, nil, "kubectl", "kustomize", overlay(t, "", components...))
	sandboxtest.Must(t, err)
	return parseObjects(t, text)
}

// anyOrder is for the lists to whose front a kustomize patch adds.
var anyOrder = cmp.Options{
	cmpopts.SortSlices(func(a, b corev1.EnvVar) bool { return a.Name < b.Name }),
	cmpopts.SortSlices(func(a, b corev1.Volume) bool { return a.Name < b.Name }),
	cmpopts.SortSlices(func(a, b corev1.VolumeMount) bool { return a.Name < b.Name }),
}

func TestChartMatchesKustomize(t *testing.T) {
	t.Parallel()
	compare := func(t *testing.T, components ...string) {
		var flags []string
		for _, name := range components {
			if componentValues[name] == "" {
				t.Fatalf("the chart has no values for the component %s", name)
			}
			flags = append(flags, "--set="+componentValues[name])
		}
		want, got := renderKustomization(t, components...), renderChart(t, flags...)
		// A chart cannot hold its own namespace, and kustomize cannot make a certificate.
		delete(want, "Namespace/rvobserver")
		delete(got, "Secret/rvobserver-tls")
		for _, all := range []objects{want, got} {
			for _, object := range all {
				object.SetLabels(nil)
			}
		}
		if diff := cmp.Diff(want, got, anyOrder); diff != "" {
			t.Errorf("-kustomize +chart:\n%s", diff)
		}
	}
	t.Run("base", func(t *testing.T) { compare(t) })
	for _, name := range components(t) {
		t.Run(name, func(t *testing.T) { compare(t, name) })
	}
}

func TestChartValuesReachTheObjects(t *testing.T) {
	t.Parallel()
	got := renderChart(t, "-f", "testdata/values.yaml")
	if _, made := got["Secret/rvobserver-tls"]; made {
		t.Error("the chart makes a certificate although it is given one")
	}
	for name, wanted := range map[string][]string{
		"Deployment/rvobserver": {
			"replicas: 3", "image: registry.example:5000/rvobserver:v1", "imagePullPolicy: Always", "name: registry-login",
			"secretName: issued", "--max-waiting=2000000", "--scrub-interval=0s", "--resource=services", "--min-members=apiserver=3",
			"value: 1600MiB", "memory: 2Gi", "name: RVOBSERVER_LOG_LEVEL", "value: 1m30s", "note: kept", "team: platform",
			"priorityClassName: urgent", "pool: system", "kubernetes.io/os: linux", "key: dedicated", "topologyKey: zone",
		},
		"ClusterRole/rvobserver-resources":     {"- services", "- widgets", "- example.com"},
		"ClusterRoleBinding/rvobserver-caller": {"name: deployer", "namespace: shop"},
		"ServiceMonitor/rvobserver":            {"release: monitoring", "name: issued"},
		"PrometheusRule/rvobserver":            {"release: monitoring"},
	} {
		text, err := yaml.Marshal(got[name])
		sandboxtest.Must(t, err)
		for _, want := range wanted {
			if !strings.Contains(string(text), want+"\n") {
				t.Errorf("%s lacks %q:\n%s", name, want, text)
			}
		}
	}
	if args := got.deployment().Spec.Template.Spec.Containers[0].Args; slices.Contains(args, "--resource=widgets.example.com") {
		t.Errorf("a resource on demand is always watched: %q", args)
	}

	digest := "sha256:" + strings.Repeat("a", 64)
	pinned := renderChart(t, "-f", "testdata/values.yaml", "--set=image.digest="+digest).deployment()
	if image := pinned.Spec.Template.Spec.Containers[0].Image; image != "registry.example:5000/rvobserver@"+digest {
		t.Errorf("with a digest, the image is %s", image)
	}
}

func TestChartCanLeaveTheIDsToOpenShift(t *testing.T) {
	t.Parallel()
	want := renderChart(t).deployment()
	pod := want.Spec.Template.Spec.SecurityContext
	pod.RunAsUser, pod.RunAsGroup, pod.FSGroup = nil, nil, nil
	if diff := cmp.Diff(want, renderChart(t, "--set=fixedIDs=false").deployment()); diff != "" {
		t.Error(diff)
	}
	// helm upgrade --reuse-values may bring no such value.
	if renderChart(t, "--set=fixedIDs=null").deployment().Spec.Template.Spec.SecurityContext.FSGroup == nil {
		t.Error("without the value, the pod could not read its Secrets")
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	// Helm lists every mistake, so one run tries them all.
	bad := map[string]string{
		"replica=3":                      "'replica' not allowed",
		"replicas=two":                   "/replicas",
		"image.repository=rvobserver:v1": "/image/repository",
		"image.digest=abc":               "/image/digest",
		"watchedResources={*}":           "/watchedResources/0",
		"onDemandResources={ConfigMap}":  "/onDemandResources/0",
		"canary.interval=soon":           "/canary/interval",
		"goMemLimit=800Mi":               "/goMemLimit",
		"maxWaiting=0":                   "/maxWaiting",
		"extraArgs={quorum=1}":           "/extraArgs/0",
		"tls.extraHosts={https://gate}":  "/tls/extraHosts/0",
		"callers[0].kind=ServiceAccount,callers[0].name=deployer": "missing property 'namespace'",
	}
	var flags []string
	for value := range bad {
		flags = append(flags, "--set="+value)
	}
	_, err := helmTemplate(t, flags...)
	for value, want := range bad {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: want %q in: %v", value, want, err)
		}
	}
}
