//go:build linux

package deploy

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

// TestManifests installs with kustomize and with Helm, side by side in one cluster, and asks the same of both.
func TestManifests(t *testing.T) {
	t.Parallel()
	kubetest.Isolated(t, func(t *testing.T) {
		etcd := sandboxtest.Start(t, sandbox.Options{TLS: true})
		in := installation{etcd: etcd, Cluster: kubetest.StartDiscoverable(t, kube.Options{
			Etcd: etcd.Endpoints(), EtcdTLS: etcd.CA.ClientConfig(etcd.Root.Cert), Replicas: 2,
		})}
		t.Run("kustomize", in.testKustomize)
		t.Run("helm", in.testChart)
	})
}

// testDefaults runs what must hold however the service was installed.
func (in installation) testDefaults(t *testing.T) {
	t.Run("the pod is hardened", in.testPod)
	t.Run("the account has few rights", in.testRights)
	t.Run("it gates a write", in.testGate)
	t.Run("settings are live", in.testSettings)
}

func (in installation) testPod(t *testing.T) {
	d := in.deployment(t)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "trial", Labels: d.Spec.Template.Labels}, Spec: d.Spec.Template.Spec}
	container := &pod.Spec.Containers[0]
	if *d.Spec.Replicas != 2 || !*container.SecurityContext.ReadOnlyRootFilesystem {
		t.Errorf("want two replicas with a read-only root: %v", d.Spec)
	}
	_, text, _ := strings.Cut(strings.Join(container.Args, " "), "--shutdown-timeout=")
	drain, err := time.ParseDuration(strings.Fields(text)[0])
	sandboxtest.Must(t, err)
	if grace, needed := *pod.Spec.TerminationGracePeriodSeconds, container.Lifecycle.PreStop.Sleep.Seconds+int64(drain.Seconds()); grace <= needed {
		t.Errorf("a grace period of %d s cuts short a shutdown of %d s", grace, needed)
	}

	pods := in.Replicas[0].Client.CoreV1().Pods(in.namespace)
	_, err = pods.Create(t.Context(), pod, metav1.CreateOptions{})
	sandboxtest.Must(t, err)
	for _, kind := range []string{"service", "poddisruptionbudget"} {
		selector := in.kubectl(t, "get", kind, in.name, "-o", `go-template={{range $k, $v := or .spec.selector.matchLabels .spec.selector}}{{$k}}={{$v}},{{end}}`)
		if found := in.kubectl(t, "get", "pods", "-o", "name", "-l", strings.TrimSuffix(selector, ",")); selector == "" || found != "pod/trial\n" {
			t.Errorf("%s selects %q with %q", kind, found, selector)
		}
	}
	pod.Name, container.SecurityContext.Capabilities = "laxer", nil
	if _, err := pods.Create(t.Context(), pod, metav1.CreateOptions{}); !strings.Contains(fmt.Sprint(err), `PodSecurity "restricted`) {
		t.Errorf("the namespace does not enforce the restricted standard: %v", err)
	}
}

func (in installation) testRights(t *testing.T) {
	canI := fmt.Sprintf("auth can-i --as=system:serviceaccount:%s:%s -n %[1]s ", in.namespace, in.name)
	for question, want := range map[string]string{
		"watch configmaps -A": "yes", "list secrets": "no", "get secrets/" + in.name + "-tls": "no", "update configmaps/" + in.name: "no",
		"create leases": "no", "list leases -n kube-system": "yes", "get /metrics/slis": "yes", "get /metrics": "no",
		"list leases -n default": "no", "list nodes": "yes", "watch nodes": "no", "list endpointslices/kubernetes -n default": "yes",
		"list endpointslices -n default": "no", "get namespaces/default": "yes", "list namespaces": "no",
		"watch leases -n kube-system": "yes", "get leases/rvobserver-lock -n kube-system": "yes",
		"update leases/rvobserver-lock -n kube-system": "no", "list pods -n kube-system": "yes", "list pods -n default": "no",
	} {
		cmd, err := in.Replicas[0].Kubectl(t.Context(), strings.Fields(canI+question)...)
		sandboxtest.Must(t, err)
		if answer, _ := cmd.Output(); strings.TrimSpace(string(answer)) != want {
			t.Errorf("can it %s? Got %q, want %s", question, answer, want)
		}
	}
}

func (in installation) testGate(t *testing.T) {
	s := in.start(t)
	written := in.kubectl(t, "create", "deployment", in.name, "--image=shop", "-n", "default", "-o", "json")
	const gate = "/v1/observe?timeout=" + patient
	report := s.Do(t, http.MethodPost, gate, written).Report(t)
	wantReport(t, report, observer.VerdictObserved, "2 of 2 replicas")
	if strings.Contains(report.Message, "not tested") {
		t.Errorf("a right is missing: %s", report.Message)
	}
	for _, path := range []string{"/", "/v1/status"} {
		wantResponse(t, s.Get(t, path), http.StatusOK, "")
	}
	wantResponse(t, s.Get(t, gate+"&resourceVersion=latest&resource=cm&namespace=kube-system&name=a"), http.StatusForbidden, "get on configmaps")
	wantResponse(t, s.Get(t, gate+"&resourceVersion=latest&key=/registry/a"), http.StatusForbidden, "/v1/observe/etcd-keys")
	wantResponse(t, s.Get(t, "/metrics"), http.StatusForbidden, "/metrics")
	wantResponse(t, s.As(t, in.Token(kube.Alice), in.trust).Do(t, http.MethodPost, gate, written), http.StatusForbidden, "/v1/observe")
	for _, token := range []string{"", "made-up"} {
		wantResponse(t, s.As(t, token, in.trust).Do(t, http.MethodPost, gate, written), http.StatusUnauthorized, "token")
	}
	wantReport(t, s.Observe(t, latest("secrets")), observer.VerdictUnavailable, "forbidden (403): grant")

	in.Replicas[1].HoldWatches()
	defer in.Replicas[1].ReleaseWatches()
	written = in.kubectl(t, "create", "configmap", "late", "-o", "json")
	sandboxtest.Eventually(t, func() error {
		return differs(s.Do(t, http.MethodPost, "/v1/observe?timeout=1s", written).Report(t), observer.VerdictTimeout, in.Replicas[1].Addr+" is behind")
	})
	in.Replicas[1].ReleaseWatches()
	// As through kubectl port-forward.
	remote := harness.Check(t, "-f", write(t, t.TempDir(), "late.json", written), "--timeout", patient,
		"--server", strings.Replace(s.URL, podIP, "localhost", 1), "--server-cacert", in.caFile, "--server-token-file", write(t, t.TempDir(), "token", in.caller))
	wantReport(t, remote, observer.VerdictObserved, "2 of 2 replicas")

	s.Signal(t, syscall.SIGTERM)
	if result := s.Wait(t); result.Exit != 0 {
		t.Errorf("after SIGTERM: %v", result)
	}
}

func latest(resource string) url.Values {
	return url.Values{"resourceVersion": {"latest"}, "resource": {resource}, "timeout": {patient}}
}

// testSettings takes away the right to read all ConfigMaps, so that the Role for this one has to do.
func (in installation) testSettings(t *testing.T) {
	in.kubectl(t, "patch", "clusterrole", in.name+"-resources", "--type=json", "-p", `[{"op": "remove", "path": "/rules/0"}]`)
	defer in.reset(t)
	s := in.start(t)
	wantReport(t, s.Observe(t, latest("configmaps")), observer.VerdictUnavailable, "forbidden (403)")
	required := func(want int) {
		t.Helper()
		sandboxtest.Eventually(t, func() error {
			report := s.Observe(t, latest("deployments"))
			if err := differs(report, observer.VerdictObserved, ""); err != nil || report.Tiers[0].Required == want {
				return err
			}
			return fmt.Errorf("want %d required: %s", want, report.Message)
		})
	}
	required(2)
	in.kubectl(t, "create", "configmap", in.name, "--from-literal=quorum=1")
	required(1)
	in.kubectl(t, "patch", "configmap", in.name, "-p", `{"data": {"quorum": "most"}}`)
	s.As(t, in.Token(kube.Admin), in.trust).WaitMetric(t, "rvobserver_config_last_reload_successful", nil, func(ok float64) bool { return ok == 0 })
	required(1)
	in.kubectl(t, "delete", "configmap", in.name)
	required(2)
}
