//go:build linux

package deploy

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/certs"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

// defineOperatorKinds stands in for the Prometheus operator's own definitions. These take any fields.
func (in installation) defineOperatorKinds(t *testing.T) {
	for _, kind := range []string{"ServiceMonitor", "PrometheusRule"} {
		kubetest.Kubectl(t, in.Replicas[0], strings.ReplaceAll(kubetest.CRD{Kind: kind}.Manifest(), "example.com", "monitoring.coreos.com"), "apply", "-f", "-")
	}
	in.kubectl(t, "wait", "--for=condition=Established", "--timeout="+patient, "crd", "--all")
}

// testComponents is for an installation with the etcd tier, the canary and the ServiceMonitor. It returns the running service.
func (in installation) testComponents(t *testing.T) *harness.Service {
	pair, err := in.etcd.CA.Issue(certs.Request{Name: "rvobserver"})
	sandboxtest.Must(t, err)
	in.createSecret(t, "rvobserver-etcd", in.etcd.CA.File, pair.CertFile, pair.KeyFile, "--from-literal=endpoints="+strings.Join(in.etcd.Endpoints(), ","))
	s := in.start(t)
	report := s.Do(t, http.MethodPost, "/v1/observe?timeout="+patient, in.kubectl(t, "create", "configmap", "both", "-o", "json")).Report(t)
	wantReport(t, report, observer.VerdictObserved, "3 of 3 etcd members")
	wantReport(t, report, observer.VerdictObserved, "2 of 2 replicas")

	scraper := in.scraper(t, s)
	wantResponse(t, scraper.Get(t, "/v1/status"), http.StatusForbidden, "/v1/status")
	scraper.WaitMetric(t, "rvobserver_canary_last_success_timestamp_seconds", nil, func(at float64) bool { return at > 0 })
	sandboxtest.Eventually(t, func() error {
		if leases := in.kubectl(t, "get", "leases", "-o", "name"); leases != "" {
			return fmt.Errorf("the canary left %s", leases)
		}
		return nil
	})
	return s
}

// scraper calls as the ServiceMonitor tells Prometheus to.
func (in installation) scraper(t *testing.T, s *harness.Service) *harness.Service {
	field := func(path string) string {
		return in.kubectl(t, "get", "servicemonitor", in.name, "--allow-missing-template-keys=false", "-o", "jsonpath={.spec."+path+"}")
	}
	selected := in.kubectl(t, "get", "services", "-o", "jsonpath={.items[*].spec.ports[*].name}",
		"-l", "app.kubernetes.io/name="+field(`selector.matchLabels.app\.kubernetes\.io/name`))
	if port := field("endpoints[0].port"); selected != port {
		t.Fatalf("the ServiceMonitor wants the port %q, and selects %q", port, selected)
	}
	trust := &tls.Config{ServerName: field("endpoints[0].tlsConfig.serverName"), RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM(in.secret(t, field("endpoints[0].tlsConfig.ca.secret.name"))[field("endpoints[0].tlsConfig.ca.secret.key")])
	// No controller runs to fill the Secret, so the token of its account is asked for.
	account := in.kubectl(t, "get", "secret", field("endpoints[0].authorization.credentials.name"),
		"-o", `jsonpath={.metadata.annotations.kubernetes\.io/service-account\.name}`)
	return s.As(t, in.token(t, account), trust)
}
