package integration

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/certs"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/pipeline"
	"github.com/rvobserver/rvobserver/test/harness"
)

func TestManifestsAndEffects(t *testing.T) {
	needKubernetes(t)
	t.Parallel()
	p := &plane{etcd: sandboxtest.Start(t, sandbox.Options{Size: 1})}
	p.kube = kubetest.Start(t, kube.Options{Etcd: p.etcd.Endpoints(), Replicas: 2, ReplicaFlags: map[int][]string{0: {encryptSecrets(t)}}})
	p.writer, p.other = p.kube.Replicas[0], p.kube.Replicas[1]
	p.replicas = newGate(t, p.flags(kube.Admin)...)
	p.both = newGate(t, append(p.flags(kube.Admin), endpoints(p.etcd))...)

	t.Run("manifests", p.testManifests)
	t.Run("an object that is being deleted", p.testManifestBeingDeleted)
	t.Run("a kind beside its CRD", p.testKindBesideItsCRD)
	t.Run("a CRD is served", p.testServedCRD)
	t.Run("names that clash", p.testClashingCRD)
	t.Run("an APIService is served", p.testServedAPIService)
	t.Run("a policy", p.testPolicy)
	t.Run("a webhook", p.testWebhook)
	t.Run("refusals that are no rejection", p.testOtherRefusals)
	t.Run("a mistyped name", p.testMistypedName)
	t.Run("another manifest", p.testOtherManifest)
	t.Run("a manifest that other tools add to", p.testManifestWithAdditions)
	t.Run("a namespace that is being deleted", p.testTerminatingNamespace)
	t.Run("a Job that has gone", p.testExpiredJob)
	t.Run("the CRDs of a chart", p.testChartCRDs)
	t.Run("a policy is in effect", p.testPolicyInEffect)
	t.Run("a Secret that one replica cannot decrypt", p.testUndecryptableSecret)
}

func served(q question) question {
	q.served = true
	return q
}

// gizmoCRD has those versions, and serves the ones that do not start with a minus.
func gizmoCRD(plural, kind string, versions ...string) string {
	var each []string
	for i, v := range versions {
		each = append(each, fmt.Sprintf(`{"name": %q, "served": %t, "storage": %t, "schema": {"openAPIV3Schema": {"type": "object", "properties": {"size": {"type": "integer", "maximum": 10}}}}}`,
			strings.TrimPrefix(v, "-"), v[0] != '-', i == 0))
	}
	return fmt.Sprintf(`{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "%s.gizmo.example.com"},
		"spec": {"group": "gizmo.example.com", "scope": "Namespaced", "names": {"kind": %q, "plural": %[1]q}, "versions": [%[3]s]}}`, plural, kind, strings.Join(each, ","))
}

// wantVersions looks, once, at what kubectl would find on each replica.
func (p *plane) wantVersions(t *testing.T, group, plural string, want ...string) {
	t.Helper()
	for _, r := range p.kube.Replicas {
		_, lists, err := discovery.NewDiscoveryClient(r.Client.RESTClient()).ServerGroupsAndResources()
		sandboxtest.Must(t, err)
		var got []string
		for _, list := range lists {
			version, inGroup := strings.CutPrefix(list.GroupVersion, group+"/")
			if inGroup && slices.ContainsFunc(list.APIResources, func(a metav1.APIResource) bool { return a.Name == plural }) {
				got = append(got, version)
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("%s serves %s in %q, want %q", r.Addr, plural, got, want)
		}
	}
}

func (p *plane) testServedCRD(t *testing.T) {
	const group = "gizmo.example.com"
	p.goStale(t)
	manifest := gizmoCRD("gizmos", "Gizmo", "v1", "v2")
	p.apply(t, manifest, "name")
	if all := opensOn(t, p.other.ReleaseWatches, p.both.begin(t, declared(manifest))); len(all["check"].Warnings)+len(all["serve"].Warnings) > 0 {
		t.Errorf("it warns: %+v", all)
	}
	p.wantVersions(t, group, "gizmos", "v1", "v2")

	p.replicas.want(t, question{input: p.apply(t, gizmoCRD("gizmos", "Gizmo", "v1", "-v2", "v3"), "json")}, observed("in effect on"))
	p.wantVersions(t, group, "gizmos", "v1", "v3")
	_, err := p.other.Dynamic.Resource(schema.GroupVersionResource{Group: group, Version: "v2", Resource: "gizmos"}).List(t.Context(), metav1.ListOptions{})
	if !apierrors.IsNotFound(err) {
		t.Errorf("a list of the version that is no longer served: %v", err)
	}

	kubetest.Grant(t, p.kube, kube.Bob, "", kubetest.Rule("customresourcedefinitions.apiextensions.k8s.io", "get", "list", "watch"))
	wantCheck(t, observed("only discovery"), append([]string{latest, "crd/gizmos." + group}, p.flags(kube.Bob)...)...)
	p.replicas.want(t, served(declared("ns/default")), observed())
	p.replicas.want(t, question{version: latest, resource: "crd"}, observed("no CRD or APIService was named"))
	p.replicas.want(t, served(question{version: latest, resource: "crd"}), invalid("needs the name"))

	p.kubectl(t, "delete crd gizmos."+group+" --wait=false")
	_, err = p.pipeline().Deleted(t.Context(), []byte(manifest))
	sandboxtest.Must(t, err)
	p.wantVersions(t, group, "gizmos")
}

func (p *plane) pipeline() pipeline.Gate {
	return pipeline.Gate{REST: p.other.Config(kube.Admin), Replicas: p.kube.URLs(), Namespace: "default"}
}

func (p *plane) testClashingCRD(t *testing.T) {
	first, second := gizmoCRD("cogs", "Cog", "v1"), gizmoCRD("wheels", "Cog", "v1")
	p.apply(t, first, "name")
	_, err := p.pipeline().Applied(t.Context(), []byte(first))
	sandboxtest.Must(t, err)
	p.wantVersions(t, "gizmo.example.com", "cogs", "v1")
	write := about(t, "crd", p.apply(t, second, "json"))
	for _, q := range []question{declared(second), write, {version: write.version, resource: "crd"}} {
		p.replicas.want(t, q, mismatch("another of its group has the name"))
	}
	wantCheck(t, observed("the effect was not awaited"), slices.Concat([]string{latest, "crd/" + write.name, "--served=false"}, p.replicas.flags)...)
	wantCheck(t, observed("only etcd was asked"), slices.Concat([]string{latest, "crd/" + write.name, "--tier=etcd"}, p.both.flags)...)

	p.kubectl(t, "delete crd cogs.gizmo.example.com --wait=false")
	p.replicas.want(t, served(deleted(first)), observed())
	sandboxtest.Eventually(t, func() error {
		_, err := p.pipeline().Applied(t.Context(), []byte(second))
		return err
	})
	p.wantVersions(t, "gizmo.example.com", "wheels", "v1")
}

// backend is a TLS server on loopback for the replicas to call. It answers 503 until it is up.
type backend struct {
	port, caBundle string
	up             atomic.Bool
}

func startBackend(t *testing.T, handle http.HandlerFunc) *backend {
	ca, b := sandboxtest.NewCA(t), new(backend)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Content-Type", "application/json"); b.up.Load() {
			handle(w, r)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{sandboxtest.Issue(t, ca, certs.Request{Name: "backend"}).TLS}}
	server.StartTLS()
	t.Cleanup(server.Close)
	pem, err := os.ReadFile(ca.File)
	sandboxtest.Must(t, err)
	_, b.port, _ = net.SplitHostPort(server.Listener.Addr().String())
	b.caBundle = base64.StdEncoding.EncodeToString(pem)
	return b
}

func (p *plane) testServedAPIService(t *testing.T) {
	const group = "meters.example.com"
	b := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/apis/"+group+"/v1" {
			http.NotFound(w, r)
			return
		}
		_ = json.NewEncoder(w).Encode(metav1.APIResourceList{GroupVersion: group + "/v1", APIResources: []metav1.APIResource{{Name: "meters", Kind: "Meter", Verbs: []string{"get", "list", "watch"}}}})
	})
	manifest := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "meters"}, "spec": {"type": "ExternalName", "externalName": "localhost"}}
		{"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.%s"}, "spec": {"group": %[1]q, "version": "v1",
		"groupPriorityMinimum": 100, "versionPriority": 1, "insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "meters", "port": %s}}}`, group, b.port)
	p.apply(t, manifest, "name")
	p.replicas.want(t, declared(manifest), behind(p.other.Addr, "503"))
	sandboxtest.Eventually(t, func() error {
		r := harness.Check(t, slices.Concat([]string{latest, "--resource=meters." + group}, p.replicas.flags)...)
		return unavailable("the API " + group + "/v1 is down").judge(r)
	})
	p.replicas.want(t, question{version: latest, resource: "meters"}, unavailable("the API "+group+"/v1 is down"))
	p.replicas.want(t, question{version: latest, resource: "deploymnts.apps"}, invalid("did you mean deployments.apps"))
	b.up.Store(true)
	p.kubectl(t, `patch apiservice v1.`+group+` --type=merge -p {"spec":{"versionPriority":2}}`) // or the replicas back off for long
	p.replicas.want(t, served(declared(manifest)), observed())
	p.wantVersions(t, group, "meters", "v1")
	wantCheck(t, unavailable("might store a dry run"), p.dryRun(t, kube.Admin, "--admits", "apiVersion: "+group+"/v1\nkind: Meter\nmetadata: {name: m}")...)

	kubetest.Kubectl(t, p.writer, manifest, "delete", "--wait=false", "-f", "-")
	p.replicas.want(t, served(deleted(manifest)), observed())
	p.wantVersions(t, group, "meters")
}

// dryRun gives the arguments of a check of one sample.
func (p *plane) dryRun(t *testing.T, user kube.User, flag, sample string, more ...string) []string {
	return slices.Concat([]string{flag, filepath.Join(save(t, map[string]string{"sample.yaml": sample}), "sample.yaml")}, p.flags(user), more)
}

// wantDenied looks, once, at whether every replica denies the making of that ConfigMap.
func (p *plane) wantDenied(t *testing.T, name string, want bool) {
	t.Helper()
	for _, r := range p.kube.Replicas {
		_, err := r.Client.CoreV1().ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{DryRun: []string{"All"}})
		if (err != nil) != want {
			t.Fatalf("%s answers %v for %s", r.Addr, err, name)
		}
	}
}

func (p *plane) testPolicy(t *testing.T) {
	// A policy chooses the code of its refusals, and 403 is also that for our own rights.
	const policy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: names}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]
  validations:
    - {expression: "object.metadata.name != 'invalid'", message: a bad name}
    - {expression: "object.metadata.name != 'forbidden'", reason: Forbidden}
    - {expression: "object.metadata.name != 'frozen' || request.operation == 'CREATE'", message: no update}
    - {expression: "object.metadata.name != 'old' || request.operation == 'UPDATE'", message: no create}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: names}
spec: {policyName: names, validationActions: [Deny]}`
	bad := configMap("invalid", "1")
	p.put(t, "frozen", "1")
	old := p.put(t, "old", "1")
	p.goStale(t)
	p.apply(t, policy, "name")
	wantCheck(t, behind(p.other.Addr, "it admits the sample", "1 of 2"), p.dryRun(t, kube.Admin, "--rejects", bad)...)
	waiting := harness.Command{Args: append([]string{"check", "-o=json", "--timeout=1m"}, p.dryRun(t, kube.Admin, "--rejects", bad)...)}.Start(t)
	p.other.ReleaseWatches()
	sandboxtest.Must(t, waiting.Wait(t).Report(t).Err())
	p.wantDenied(t, "invalid", true)

	wantCheck(t, observed("3 of 3 items"), p.dryRun(t, kube.Admin, "--rejects", bad+configMap("forbidden", "1")+configMap("frozen", "2"))...)
	wantCheck(t, observed("2 of 2 items"), p.dryRun(t, kube.Admin, "--admits", configMap("fresh", "1")+configMap("old", "2"))...)
	wantCheck(t, behind(p.other.Addr, "it admits the sample"), p.dryRun(t, kube.Admin, "--rejects", configMap("old", "2"))...)
	wantCheck(t, behind(p.other.Addr, "in other words", "a bad name"), p.dryRun(t, kube.Admin, "--rejects", bad, "--because=an owner")...)
	wantCheck(t, behind(p.other.Addr, "sample.yaml, line 1", "a bad name"), p.dryRun(t, kube.Admin, "--admits", bad)...)
	_, err := p.pipeline().Rejects(t.Context(), []byte(bad), "a bad name")
	sandboxtest.Must(t, err)
	if stored := p.kubectl(t, "get configmap old fresh --ignore-not-found -o jsonpath={..resourceVersion}"); strings.TrimSpace(stored) != old.version {
		t.Errorf("a dry run has stored something: the versions are %q, want %s", stored, old.version)
	}

	kubetest.Kubectl(t, p.writer, policy, "delete", "--wait=false", "-f", "-")
	_, err = p.pipeline().Admits(t.Context(), []byte(bad))
	sandboxtest.Must(t, err)
	p.wantDenied(t, "invalid", false)

	// Both samples are admitted at first. The policy that then comes denies both.
	also := filepath.Join(save(t, map[string]string{"also.json": configMap("forbidden", "1")}), "also.json")
	waiting = harness.Command{Args: append([]string{"check", "-o=json", "--timeout=4s", "--admits", also}, p.dryRun(t, kube.Admin, "--rejects", bad)...)}.Start(t)
	wantCheck(t, observed(), p.dryRun(t, kube.Admin, "--admits", bad)...)
	p.apply(t, policy, "name")
	defer kubetest.Kubectl(t, p.writer, policy, "delete", "--wait=false", "-f", "-")
	if r := waiting.Wait(t).Report(t); r.OK {
		t.Errorf("an admission from before the policy counts: %s", r.Message)
	}
}

func (p *plane) testWebhook(t *testing.T) {
	b := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Code: http.StatusUnauthorized, Message: "not today"}}
			_ = json.NewEncoder(w).Encode(review)
		}
	})
	manifest := fmt.Sprintf(`{"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "hook"},
		"webhooks": [{"name": "hook.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:%s", "caBundle": %q},
		"rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}]}]}`, b.port, b.caBundle)
	p.apply(t, manifest, "name")
	defer p.kubectl(t, "delete validatingwebhookconfiguration hook")
	const sample = `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "hooked"}}`
	wantCheck(t, behind(p.other.Addr, "failed calling webhook"), p.dryRun(t, kube.Admin, "--rejects", sample, "--because=hook.example.com")...)
	b.up.Store(true)
	wantCheck(t, observed("the sample rejected"), p.dryRun(t, kube.Admin, "--rejects", sample)...)
}

func (p *plane) testOtherRefusals(t *testing.T) {
	rejects := func(sample string, more ...string) []string {
		return p.dryRun(t, kube.Admin, "--rejects", sample, more...)
	}
	// Its text is a policy's, to show that what a server quotes does not count.
	const odd = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "odd"}, "data": {"x is forbidden: ValidatingAdmissionPolicy 'p' denied request": "1"}}`
	wantCheck(t, mismatch("malformed", "denied request"), rejects(odd)...)
	wantCheck(t, behind(p.other.Addr, "unknown field"), p.dryRun(t, kube.Admin, "--admits", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: typo}\ndatta: {}")...)
	wantCheck(t, invalid("line 1", "configmaps"), rejects("apiVersion: v1\nkind: ConfigMapp\nmetadata: {name: x}")...)

	p.kubectl(t, "create namespace full")
	p.kubectl(t, "create quota none -n full --hard=configmaps=0")
	p.kubectl(t, `patch quota none -n full --subresource=status --type=merge -p {"status":{"hard":{"configmaps":"0"},"used":{"configmaps":"0"}}}`)
	p.kubectl(t, "create namespace going")
	p.kubectl(t, "delete namespace going --wait=false")
	for namespace, why := range map[string]string{"full": "exceeded quota", "going": "being terminated", "nowhere": "not found"} {
		wantCheck(t, behind(p.other.Addr, "by no policy or webhook", why), rejects(configMap("any", "1"), "-n", namespace)...)
	}

	kubetest.Grant(t, p.kube, kube.Alice, "default", kubetest.Rule("configmaps", "get"))
	wantCheck(t, answer{verdict: observer.VerdictUnavailable, members: states{p.other.Addr: observer.StateDenied}, says: []string{"grant create on configmaps"}},
		p.dryRun(t, kube.Alice, "--rejects", configMap("any", "1"), "--because=forbidden")...)

	crd := gizmoCRD("dials", "Dial", "v1")
	p.apply(t, crd, "name")
	const large = "apiVersion: gizmo.example.com/v1\nkind: Dial\nmetadata: {name: large}\nsize: 11"
	wantCheck(t, observed(), rejects(large, "--because=less than or equal to 10")...)
	wantCheck(t, behind(p.other.Addr, "by no policy or webhook"), rejects(large)...)
	p.apply(t, strings.Replace(crd, `"maximum": 10`, `"maximum": 20`, 1), "name")
	wantCheck(t, observed("the sample admitted"), p.dryRun(t, kube.Admin, "--admits", large)...)
}
