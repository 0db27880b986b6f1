//go:build linux

package deploy

import (
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/golden"
)

const (
	madeFrom   = "# Made from deploy/prometheus/alerts.yaml by make generate\n"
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
		golden.Check(t, shipped(t, name), want)
	}
}
