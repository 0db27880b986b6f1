package bench

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

// audited is two replicas that log each request of Alice. Priority and fairness applies to her.
type audited struct {
	*kube.Cluster
	logs []string
}

// startLogged gives her no rights.
func startLogged(b *testing.B) (c audited) {
	dir := b.TempDir()
	policy := filepath.Join(dir, "policy.yaml")
	sandboxtest.Must(b, os.WriteFile(policy, []byte(`{"apiVersion": "audit.k8s.io/v1", "kind": "Policy",
		"omitStages": ["ResponseStarted", "ResponseComplete"],
		"rules": [{"level": "Metadata", "users": ["alice"]}]}`), 0o600))
	flags := map[int][]string{}
	for i := range 2 {
		c.logs = append(c.logs, filepath.Join(dir, fmt.Sprint("audit", i)))
		flags[i] = []string{"--audit-policy-file=" + policy, "--audit-log-path=" + c.logs[i], "--audit-log-maxsize=10000"}
	}
	etcd := sandboxtest.Start(b, sandbox.Options{Size: 1})
	c.Cluster = kubetest.Start(b, kube.Options{Etcd: etcd.Endpoints(), Replicas: 2, ReplicaFlags: flags})
	return c
}

// startAudited lets her read everything.
func startAudited(b *testing.B) audited {
	c, all := startLogged(b), []string{"*"}
	kubetest.Grant(b, c.Cluster, kube.Alice, "",
		rbacv1.PolicyRule{APIGroups: all, Resources: all, Verbs: []string{"get", "list", "watch"}},
		rbacv1.PolicyRule{NonResourceURLs: []string{"/metrics", "/metrics/slis"}, Verbs: []string{"get"}})
	return c
}

func (c audited) flags() []string { return flagsFor(c.Cluster, kube.Alice) }

func flagsFor(c *kube.Cluster, user kube.User) []string {
	return []string{"--kubeconfig", c.Replicas[0].Kubeconfig(user), "--apiservers", strings.Join(c.URLs(), ",")}
}

// requestsDuring counts the requests to the replica that got most.
func (c audited) requestsDuring(b *testing.B, work func()) float64 {
	return slices.Max(c.requestsOfEach(b, work))
}

func (c audited) requestsOfEach(b *testing.B, work func()) (counts []float64) {
	for _, log := range c.logs {
		sandboxtest.Must(b, os.Truncate(log, 0))
	}
	work()
	for _, log := range c.logs {
		events, err := os.ReadFile(log)
		sandboxtest.Must(b, err)
		counts = append(counts, float64(bytes.Count(events, []byte(`"stage":"RequestReceived"`))))
	}
	return counts
}

func (c audited) requestRate(b *testing.B, over time.Duration) float64 {
	return c.requestsDuring(b, func() { sandboxtest.Must(b, link.Sleep(b.Context(), over)) }) / over.Seconds()
}
