//go:build linux

package deploy

import (
	"crypto/tls"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
)

const chart = "deploy/helm/rvobserver"

// componentValues are the chart's values for each kustomize component.
var componentValues = map[string]string{
	"canary":              "canary.enabled=true",
	"kubeadm-etcd":        "etcd.existingSecret=rvobserver-etcd",
	"prometheus-operator": "prometheusOperator.enabled=true",
}

// runTool returns a program's output. It gets an empty home and no other variables than env. A warning is an error.
func runTool(t *testing.T, env []string, name string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), tools.Need(t, name), args...)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = append([]string{"HOME=" + t.TempDir()}, env...), &stderr
	stdout, err := cmd.Output()
	if err != nil || stderr.Len() > 0 {
		return "", fmt.Errorf("%s %q: %v\n%s%s", name, args, cmd.ProcessState, stdout, &stderr)
	}
	return string(stdout), nil
}

// release is not named rvobserver, so that a name that is fixed in a template fails.
const release = "blue"

func (in installation) helm(t *testing.T, args ...string) string {
	t.Helper()
	output, err := runTool(t, []string{"KUBECONFIG=" + in.Replicas[0].Kubeconfig(kube.Admin)}, "helm", append(args, "-n", in.namespace)...)
	sandboxtest.Must(t, err)
	return output
}

// upgrade sets these values, and the defaults of all others. It takes back what kubectl has changed.
func (in installation) upgrade(t *testing.T, values ...string) {
	t.Helper()
	in.helm(t, "upgrade", release, shipped(t, chart), "--reset-values", "--force-conflicts", "--set="+strings.Join(values, ","))
}

func (in installation) testChart(t *testing.T) {
	in.namespace, in.name = "gates", release+"-rvobserver"
	in.reset = func(t *testing.T) { in.upgrade(t) }
	if notes := in.helm(t, "install", release, shipped(t, chart), "--create-namespace"); !strings.Contains(notes, "https://"+in.host()) {
		t.Errorf("the notes lack the address:\n%s", notes)
	}
	in.kubectl(t, "label", "namespace", in.namespace, "pod-security.kubernetes.io/enforce=restricted", "pod-security.kubernetes.io/warn=restricted")
	in = in.trusting(t, in.name+"-tls")
	in.caller = in.createCaller(t)

	// These trust the first CA after upgrades, so they also show that it is kept.
	in.testDefaults(t)
	t.Run("components and other values", in.testValues)
	t.Run("the certificate changes only with its hosts", in.testCertificate)

	in.helm(t, "uninstall", release)
	const kinds = "clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,secrets,services,deployments,poddisruptionbudgets"
	if left := in.kubectl(t, "get", kinds, "-l", "app.kubernetes.io/instance="+release, "-o", "name"); left != "" {
		t.Errorf("helm uninstall left:\n%s", left)
	}
}

func (in installation) testValues(t *testing.T) {
	in.defineOperatorKinds(t)
	in.upgrade(t, append(slices.Collect(maps.Values(componentValues)),
		"callers[0].kind=User,callers[0].name="+string(kube.Alice), "onDemandResources={ingresses.networking.k8s.io}")...)
	in.caller = in.Token(kube.Alice)
	in.letGet(t, kube.Alice)
	s := in.testComponents(t)
	wantReport(t, s.Observe(t, latest("ingresses")), observer.VerdictObserved, "2 of 2 replicas")
}

func (in installation) testCertificate(t *testing.T) {
	current := func() map[string][]byte { return in.secret(t, in.name+"-tls") }
	first := current()
	in.upgrade(t, "replicas=3")
	if !maps.EqualFunc(first, current(), slices.Equal) {
		t.Error("an upgrade replaced the certificate")
	}

	hosts := []string{"gate.example", "192.0.2.7", "2001:db8::7"}
	in.upgrade(t, "tls.extraHosts={"+strings.Join(hosts, ",")+"}")
	second := current()
	pair, err := tls.X509KeyPair(second["tls.crt"], second["tls.key"])
	sandboxtest.Must(t, err)
	for _, host := range append(hosts, in.name, in.host(), in.host()+".cluster.local", "localhost", "127.0.0.1") {
		if err := pair.Leaf.VerifyHostname(host); err != nil {
			t.Error(err)
		}
	}
}
