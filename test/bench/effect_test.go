package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

// audited is two replicas, of which the second logs each request of Alice, who may do anything.
type audited struct {
	*kube.Cluster
	log string
}

func startAudited(b *testing.B) audited {
	dir := b.TempDir()
	policy, log := filepath.Join(dir, "policy.yaml"), filepath.Join(dir, "audit.log")
	sandboxtest.Must(b, os.WriteFile(policy, []byte(`{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata", "users": ["alice"]}]}`), 0o600))
	c := kubetest.Start(b, kube.Options{
		Etcd: sandboxtest.Start(b, sandbox.Options{Size: 1}).Endpoints(), Replicas: 2,
		ReplicaFlags: map[int][]string{1: {"--audit-policy-file=" + policy, "--audit-log-path=" + log}},
	})
	all := []string{"*"}
	kubetest.Grant(b, c, kube.Alice, "", rbacv1.PolicyRule{APIGroups: all, Resources: all, Verbs: all}, rbacv1.PolicyRule{NonResourceURLs: all, Verbs: all})
	return audited{c, log}
}

func (c audited) flags() []string {
	return []string{"--kubeconfig", c.Replicas[0].Kubeconfig(kube.Alice), "--apiservers", strings.Join(c.URLs(), ",")}
}

// requestRate counts for that long.
func (c audited) requestRate(b *testing.B, over time.Duration) float64 {
	count := func() int {
		log, err := os.ReadFile(c.log)
		sandboxtest.Must(b, err)
		return bytes.Count(log, []byte(`"stage":"RequestReceived"`))
	}
	before := count()
	sandboxtest.Must(b, link.Sleep(b.Context(), over))
	return float64(count()-before) / over.Seconds()
}

// BenchmarkInEffect holds a change back from one replica while check waits, and then polls that replica itself to learn when it acts.
func BenchmarkInEffect(b *testing.B) {
	c := startAudited(b)
	writer, late := c.Replicas[0], c.Replicas[1]
	var n int
	measure := func(name string, change func(name string) (manifest, stdin string, args []string), acts func(ctx context.Context, name string) error) {
		b.Run(name, func(b *testing.B) {
			var delays, rates []float64
			for range 9 {
				n++
				name := fmt.Sprint("bench", n)
				manifest, stdin, args := change(name)
				late.HoldWatches()
				kubetest.Kubectl(b, writer, manifest, "create", "--validate=false", "-f", "-")
				check := harness.Command{Args: slices.Concat([]string{"check", "-o=json", "--timeout=1m", "-n=default"}, args, c.flags()), Stdin: stdin}.Start(b)
				sandboxtest.Must(b, link.Sleep(b.Context(), time.Second+time.Duration(n)*13*time.Millisecond))
				rates = append(rates, c.requestRate(b, 2*time.Second))
				late.ReleaseWatches()
				acted := make(chan time.Time, 1)
				go func() {
					var start time.Time
					for start = time.Now(); acts(b.Context(), name) != nil && link.Sleep(b.Context(), 3*time.Millisecond) == nil; start = time.Now() {
					}
					acted <- start
				}()
				result := check.Wait(b)
				delays = append(delays, time.Since(<-acted).Seconds()*1e3)
				sandboxtest.Must(b, result.Report(b).Err())
			}
			figures(b, map[string]float64{"median-ms": quantile(delays, 0.5), "most-ms": slices.Max(delays), "requests/s": slices.Max(rates)})
		})
	}

	measure("served", func(name string) (string, string, []string) {
		manifest := kubetest.CRD{Kind: "K" + name}.Manifest()
		return manifest, manifest, []string{"latest", "-f=-", "--served"}
	}, func(ctx context.Context, name string) error {
		list := late.Client.RESTClient().Get().AbsPath("/apis/example.com/v1/k"+name+"s").Param("resourceVersion", "1")
		if err := list.MaxRetries(0).Do(ctx).Error(); err != nil {
			return err
		}
		all, err := late.Client.RESTClient().Get().AbsPath("/apis").SetHeader("Accept", discovery.AcceptV2).DoRaw(ctx)
		if !bytes.Contains(all, []byte(`"K`+name+`"`)) {
			return errors.Join(err, errors.New("not in discovery"))
		}
		return nil
	})

	measure("rejects", func(name string) (string, string, []string) {
		return fmt.Sprintf(`{"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy", "metadata": {"name": %q}, "spec": {"validations": [{"expression": "false"}],
			"matchConstraints": {"resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"], "resourceNames": [%[1]q]}]}}}
			{"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": %[1]q}, "spec": {"policyName": %[1]q, "validationActions": ["Deny"]}}`, name),
			fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": %q}}`, name), []string{"--rejects=-"}
	}, func(ctx context.Context, name string) error {
		sample := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if _, err := late.Client.CoreV1().ConfigMaps("default").Create(ctx, sample, metav1.CreateOptions{DryRun: []string{"All"}}); err == nil {
			return errors.New("admitted")
		}
		return nil
	})

	b.Run("an APIService that is never served, among other objects", func(b *testing.B) {
		const manifest = `{"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.never.example.com"},
			"spec": {"group": "never.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "service": {"namespace": "default", "name": "none"}}}`
		kubetest.Kubectl(b, writer, manifest, "create", "--validate=false", "-f", "-")
		args := []string{"check", "latest", "apiservice/v1.never.example.com", "ns/default", "svc/kubernetes", "clusterrole/admin", "--served", "--timeout=1m"}
		check := harness.Command{Args: append(args, c.flags()...)}.Start(b)
		sandboxtest.Must(b, link.Sleep(b.Context(), time.Second))
		if figures(b, map[string]float64{"requests/s": c.requestRate(b, 5*time.Second)}); !check.Running() {
			b.Fatalf("it did not wait: %v", check.Wait(b))
		}
	})
}
