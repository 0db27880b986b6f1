package integration

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox/child"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/pipeline"
	"github.com/rvobserver/rvobserver/test/harness"
)

// These are parts of TestHostedControlPlane.

func fullSample(address string) string { return "on 52 of 52 new connections by way of " + address }

// wantSampled holds a gate to a yes while both replicas are sound, and to none while one is stale.
func (h *hosted) wantSampled(t *testing.T, address string, g gate) {
	t.Helper()
	write := h.writeConfigMap(t, "sampled", t.Name())
	for way, r := range g.want(t, write, observed(write.version+" "+fullSample(address))) {
		if !r.Tiers[0].Sampled || len(members(r)) != 1 || len(r.Warnings) > 0 {
			t.Errorf("%s: the tier is %+v, and the warnings %q", way, r.Tiers[0], r.Warnings)
		}
	}
	h.goStale(t)
	write = h.writeConfigMap(t, "sampled", "later")
	g.want(t, write, behind(address))
	// Four samples at once can starve the balancer, so the cause was asked for first.
	waiting := g.begin(t, declared("cm/sampled"))
	write.timeout = "1s"
	for way, r := range g.begin(t, write).reports(t) {
		if r.OK {
			t.Errorf("%s: %s", way, r.Message)
		}
	}
	opensOn(t, h.other.ReleaseWatches, waiting)
}

func (h *hosted) testBalancerOfRequests(t *testing.T) {
	b := kubetest.StartBalancer(t, h.kube, kube.BalancerOptions{PerRequest: true})
	g := newGate(t, "--kubeconfig", b.Kubeconfig(kube.Admin), "--apiservers", b.URL)
	h.wantSampled(t, b.Addr, g)
	everything := question{version: latest, resource: "cm"}
	g.want(t, everything, unavailable("balancer of requests"))
	// As the kubeconfig's server it does no harm, since the replicas are reached at the listed address.
	newGate(t, "--kubeconfig", b.Kubeconfig(kube.Admin)).want(t, everything, observed("2 of 2"))
}

// startProxy runs kubectl proxy to the writer, and returns its address and a kubeconfig for it.
func (h *hosted) startProxy(t *testing.T, user kube.User) (address, kubeconfig string) {
	cmd, err := h.writer.Kubectl(t.Context(), "proxy", "--port=0", "--kubeconfig", h.writer.Kubeconfig(user))
	sandboxtest.Must(t, err)
	printed, err := cmd.StdoutPipe()
	sandboxtest.Must(t, err)
	proxy, err := child.StartCommand(cmd)
	sandboxtest.Must(t, err)
	t.Cleanup(proxy.Kill)
	line, err := bufio.NewReader(printed).ReadString('\n')
	sandboxtest.Must(t, err)
	address = strings.TrimSpace(strings.TrimPrefix(line, "Starting to serve on "))

	const text = "{current-context: p, contexts: [{name: p, context: {cluster: p}}], " +
		"clusters: [{name: p, cluster: {server: 'http://%s'}}]}"
	kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	sandboxtest.Must(t, os.WriteFile(kubeconfig, fmt.Appendf(nil, text, address), 0o600))
	return address, kubeconfig
}

func (h *hosted) testFrontProxy(t *testing.T) {
	kubetest.Grant(t, h.kube, kube.Carol, "default", kubetest.Rule("configmaps", "get", "list", "watch"))
	address, kubeconfig := h.startProxy(t, kube.Carol)
	g := newGate(t, "--kubeconfig", kubeconfig)
	write := h.writeConfigMap(t, "proxy", "1")
	g.want(t, write, observed(fullSample(address)))
	g.want(t, declared("cm/proxy"), observed(fullSample(address)))
	h.writer.HoldWatches()
	t.Cleanup(h.writer.ReleaseWatches)
	write = h.writeConfigMap(t, "proxy", "2")
	g.want(t, write, behind(address))
	opensOn(t, h.writer.ReleaseWatches, g.begin(t, write))

	// With these rights, the Leases and the start times show that it leads to one replica of two.
	_, kubeconfig = h.startProxy(t, kube.Admin)
	wantCheck(t, silent("account for 1 of 2 replicas"), latest, "cm/proxy", "--kubeconfig", kubeconfig)
	wantCheck(t, unavailable("front proxy"), latest, "--kubeconfig", kubeconfig)
}

func (h *hosted) testOneNamespace(t *testing.T) {
	reads := []string{"get", "list", "watch"}
	kubetest.Grant(t, h.kube, kube.Bob, "default",
		kubetest.Rule("configmaps", reads...), kubetest.Rule("secrets", reads...))
	perRequest := kubetest.StartBalancer(t, h.kube, kube.BalancerOptions{PerRequest: true})
	for _, b := range []*kube.Balancer{h.balancer, perRequest} {
		t.Run(b.Addr, func(t *testing.T) {
			g := newGate(t, "--kubeconfig", b.Kubeconfig(kube.Bob))
			h.wantSampled(t, b.Addr, g)
			everything := question{version: latest, resource: "cm", namespace: "default"}
			g.want(t, everything, unavailable("grant list on leases"))
			g.want(t, declared("cm/mistyped"), mismatch("absent"))
			g.want(t, deleted("secret/never"), observed(fullSample(b.Addr)))
			g.want(t, declared("sa/default"), unavailable("serviceaccounts"))

			for _, command := range []string{"status", "diff"} {
				r := harness.Run(t, append([]string{command}, g.flags...)...)
				if r.Exit == 0 || !strings.Contains(r.Stdout, "grant list on leases") {
					t.Error(r)
				}
			}

			r := harness.Command{
				Args:  append([]string{"check", "-f", "-"}, g.flags...),
				Stdin: h.apply(t, configMap("first", b.Addr)+configMap("second", b.Addr), "json"),
			}.Run(t)
			if r.Exit != 0 || !strings.Contains(r.Stdout, "items observed; sampled "+fullSample(b.Addr)) {
				t.Error(r)
			}
		})
	}
}

func (h *hosted) testFewerRights(t *testing.T) {
	kubetest.Grant(t, h.kube, kube.Alice, "",
		kubetest.Rule("configmaps", "list"), kubetest.Rule("endpointslices.discovery.k8s.io", "get"))
	everything := []string{latest, "--kubeconfig", h.balancer.Kubeconfig(kube.Alice)}
	wantCheck(t, unavailable("grant list on leases"), everything...)

	kubetest.Grant(t, h.kube, kube.Alice, "kube-system", kubetest.Rule("leases.coordination.k8s.io", "list"))
	wantCheck(t, unavailable("grant get on the URL /metrics/slis"), everything...)
	h.goStale(t)
	_, args := h.writeConfigMap(t, "rights", "1").spell()
	args = append(args, everything[1:]...)
	wantCheck(t, behind(h.balancer.Addr), args...)
	h.other.ReleaseWatches()
	wantCheck(t, observed(fullSample(h.balancer.Addr)), args...)

	starts := rbacv1.PolicyRule{NonResourceURLs: []string{"/metrics/slis"}, Verbs: []string{"get"}}
	kubetest.Grant(t, h.kube, kube.Alice, "", starts)
	wantCheck(t, observed("2 of 2", "we may not list them"), everything...)
}

func (h *hosted) testSampledEffects(t *testing.T) {
	const policy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sampled}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  validations: [{expression: "object.metadata.name != 'invalid'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: sampled}
spec: {policyName: sampled, validationActions: [Deny]}`
	b := kubetest.StartBalancer(t, h.kube, kube.BalancerOptions{PerRequest: true})
	g := pipeline.Gate{REST: h.writer.Config(kube.Admin), Replicas: []string{b.URL}, Namespace: "default"}
	g.REST.ServerName = "kubernetes.default.svc"
	passes := func(r observer.Report, err error) {
		t.Helper()
		if err != nil || !slices.ContainsFunc(members(r), func(m observer.MemberReport) bool { return m.Sampled }) {
			t.Fatalf("want a sampled yes: %s: %s", r.Verdict, r.Message)
		}
	}
	bad := []byte(configMap("invalid", "1"))

	h.goStale(t)
	h.apply(t, policy, "name")
	hasty := g
	hasty.Timeout = 3 * time.Second
	if r, err := hasty.Rejects(t.Context(), bad, ""); err == nil {
		t.Errorf("one replica lacks the policy: %s", r.Message)
	}
	h.other.ReleaseWatches()
	passes(g.Rejects(t.Context(), bad, ""))
	h.wantDenied(t, "invalid", true)
	kubetest.Kubectl(t, h.writer, policy, "delete", "--wait=false", "-f", "-")
	passes(g.Deleted(t.Context(), []byte(policy)))
	h.wantDenied(t, "invalid", false)

	crd := gizmoCRD("gizmos", "Gizmo", "v1")
	h.apply(t, crd, "name")
	passes(g.Applied(t.Context(), []byte(crd)))
	h.wantVersions(t, "gizmo.example.com", "gizmos", "v1")
	h.kubectl(t, "delete crd gizmos.gizmo.example.com --wait=false")
	passes(g.Deleted(t.Context(), []byte(crd)))
	h.wantVersions(t, "gizmo.example.com", "gizmos")
}
