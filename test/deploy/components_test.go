//go:build linux

package deploy

import (
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rvobserver/rvobserver/internal/sandbox/certs"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

var update = flag.Bool("update", false, "rewrite the PrometheusRule from deploy/prometheus/alerts.yaml")

const ruleHeader = `# Made from deploy/prometheus/alerts.yaml by: go test ./test/deploy -run PrometheusRule -update
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: rvobserver
  namespace: rvobserver
spec:
`

func TestPrometheusRuleHoldsTheAlerts(t *testing.T) {
	want := ruleHeader
	for line := range strings.Lines(read(t, shipped(t, "deploy/prometheus/alerts.yaml"))) {
		if line != "\n" {
			line = "  " + line
		}
		want += line
	}
	path := shipped(t, "deploy/kubernetes/components/prometheus-operator/rules.yaml")
	if *update {
		sandboxtest.Must(t, os.WriteFile(path, []byte(want), 0o644))
	}
	if diff := cmp.Diff(want, read(t, path)); diff != "" {
		t.Errorf("run go test ./test/deploy -run PrometheusRule -update (-want +got):\n%s", diff)
	}
}

func TestDockerfileBuildsWithTheModulesGo(t *testing.T) {
	_, rest, _ := strings.Cut(read(t, shipped(t, "go.mod")), "\ngo ")
	if image := "golang:" + strings.Fields(rest)[0] + " "; !strings.Contains(read(t, shipped(t, "Dockerfile")), image) {
		t.Errorf("the Dockerfile does not start from %s", image)
	}
}

func (in installation) testComponents(t *testing.T) {
	r := in.Replicas[0]
	// These stand in for the operator's own definitions, and take any fields.
	for _, kind := range []string{"ServiceMonitor", "PrometheusRule"} {
		kubetest.Kubectl(t, r, strings.ReplaceAll(kubetest.CRD{Kind: kind}.Manifest(), "example.com", "monitoring.coreos.com"), "create", "-f", "-")
	}
	in.kubectl(t, "wait", "--for=condition=Established", "--timeout="+patient, "crd", "--all")
	entries, err := os.ReadDir(shipped(t, "deploy/kubernetes/components"))
	sandboxtest.Must(t, err)
	var all []string
	for _, entry := range entries {
		apply(t, r, entry.Name())
		all = append(all, entry.Name())
	}
	apply(t, r, all...)
	if moved := in.kubectl(t, "kustomize", overlay(t, "other", all...)); strings.Contains(moved, "namespace: "+namespace) {
		t.Errorf("an overlay's namespace does not reach everything:\n%s", moved)
	}

	pair, err := in.etcd.CA.Issue(certs.Request{Name: "rvobserver"})
	sandboxtest.Must(t, err)
	in.createSecret(t, "rvobserver-etcd", in.etcd.CA.File, pair.CertFile, pair.KeyFile, "--from-literal=endpoints="+strings.Join(in.etcd.Endpoints(), ","))
	s := in.start(t)
	report := s.Do(t, http.MethodPost, "/v1/observe?timeout="+patient, in.kubectl(t, "create", "configmap", "both", "-o", "json")).Report(t)
	wantReport(t, report, observer.VerdictObserved, "etcd: 3 of 3")
	wantReport(t, report, observer.VerdictObserved, "apiserver: 2 of 2")

	scraper := in.scraper(t, s)
	wantResponse(t, scraper.Get(t, "/v1/status"), http.StatusForbidden, "/v1/status")
	scraper.WaitMetric(t, "rvobserver_canary_last_success_timestamp_seconds", nil, func(at float64) bool { return at > 0 })
	sandboxtest.Eventually(t, func() error {
		if leases := in.kubectl(t, "get", "leases", "-o", "name"); leases != "" {
			return fmt.Errorf("the canary left %s", leases)
		}
		return nil
	})
}

// scraper calls as the ServiceMonitor tells Prometheus to.
func (in installation) scraper(t *testing.T, s *harness.Service) *harness.Service {
	field := func(path string) string {
		return in.kubectl(t, "get", "servicemonitor", "rvobserver", "--allow-missing-template-keys=false", "-o", "jsonpath={.spec."+path+"}")
	}
	selected := in.kubectl(t, "get", "services", "-o", "jsonpath={.items[*].spec.ports[*].name}",
		"-l", "app.kubernetes.io/name="+field(`selector.matchLabels.app\.kubernetes\.io/name`))
	if port := field("endpoints[0].port"); selected != port {
		t.Fatalf("the ServiceMonitor wants the port %q, and selects %q", port, selected)
	}
	trust := &tls.Config{ServerName: field("endpoints[0].tlsConfig.serverName"), RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM(secret(t, in.Replicas[0], field("endpoints[0].tlsConfig.ca.secret.name"))[field("endpoints[0].tlsConfig.ca.secret.key")])
	// No controller runs to fill the Secret, so the token of its account is asked for.
	account := in.kubectl(t, "get", "secret", field("endpoints[0].authorization.credentials.name"),
		"-o", `jsonpath={.metadata.annotations.kubernetes\.io/service-account\.name}`)
	return s.As(t, token(t, in.Replicas[0], account), trust)
}
