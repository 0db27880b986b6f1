//go:build linux

package deploy

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

var update = flag.Bool("update", false, "rewrite each PrometheusRule from deploy/prometheus/alerts.yaml")

const (
	madeFrom   = "# Made from deploy/prometheus/alerts.yaml by: go test ./test/deploy -run PrometheusRule -update\n"
	ruleHeader = `apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: rvobserver
  namespace: rvobserver
spec:
`
)

// Neither kustomize nor Helm reads a file outside its own folder, so each has a copy.
func TestPrometheusRuleHoldsTheAlerts(t *testing.T) {
	alerts, rule := read(t, shipped(t, "deploy/prometheus/alerts.yaml")), ruleHeader
	for line := range strings.Lines(alerts) {
		if line != "\n" {
			line = "  " + line
		}
		rule += line
	}
	for name, want := range map[string]string{
		"deploy/kubernetes/components/prometheus-operator/rules.yaml": madeFrom + rule,
		chart + "/files/alerts.yaml":                                  madeFrom + alerts,
	} {
		path := shipped(t, name)
		if *update {
			sandboxtest.Must(t, os.WriteFile(path, []byte(want), 0o644))
		}
		if diff := cmp.Diff(want, read(t, path)); diff != "" {
			t.Errorf("%s: run go test ./test/deploy -run PrometheusRule -update (-want +got):\n%s", name, diff)
		}
	}
}
