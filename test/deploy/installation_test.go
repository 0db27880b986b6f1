//go:build linux

package deploy

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

// installation is the service's objects in a cluster, and an account that may call.
type installation struct {
	*kube.Cluster
	etcd *sandbox.Cluster
	// name is that of the Deployment and the Service, and starts every other name.
	namespace, name string
	// reset undoes changes to the installed objects.
	reset func(*testing.T)

	caFile string
	trust  *tls.Config
	caller string
}

// host is the Service's name in the cluster.
func (in installation) host() string { return in.name + "." + in.namespace + ".svc" }

// trusting returns the installation with callers that trust the CA in that Secret.
func (in installation) trusting(t *testing.T, secret string) installation {
	t.Helper()
	ca := in.secret(t, secret)["ca.crt"]
	in.caFile = write(t, t.TempDir(), "ca.crt", string(ca))
	in.trust = &tls.Config{ServerName: in.host(), RootCAs: x509.NewCertPool()}
	if !in.trust.RootCAs.AppendCertsFromPEM(ca) {
		t.Fatalf("the Secret %s has no CA", secret)
	}
	return in
}

// createCaller returns the token of a new account with the callers' role.
func (in installation) createCaller(t *testing.T) string {
	t.Helper()
	in.kubectl(t, "create", "serviceaccount", "deployer")
	in.kubectl(t, "create", "clusterrolebinding", in.name+"-deployer", "--clusterrole="+in.name+"-caller", "--serviceaccount="+in.namespace+":deployer")
	in.letGet(t, kube.User("system:serviceaccount:"+in.namespace+":deployer"))
	return in.token(t, "deployer")
}

// letGet gives a caller the rights to the objects that the tests ask about.
func (in installation) letGet(t *testing.T, caller kube.User) {
	t.Helper()
	kubetest.Grant(t, in.Cluster, caller, "default", kubetest.Rule("deployments.apps", "get"))
	kubetest.Grant(t, in.Cluster, caller, in.namespace, kubetest.Rule("configmaps", "get"))
}

func (in installation) deployment(t *testing.T) *appsv1.Deployment {
	t.Helper()
	d, err := in.Replicas[0].Client.AppsV1().Deployments(in.namespace).Get(t.Context(), in.name, metav1.GetOptions{})
	sandboxtest.Must(t, err)
	return d
}

func (in installation) secret(t *testing.T, name string) map[string][]byte {
	t.Helper()
	s, err := in.Replicas[0].Client.CoreV1().Secrets(in.namespace).Get(t.Context(), name, metav1.GetOptions{})
	sandboxtest.Must(t, err)
	return s.Data
}

func (in installation) token(t *testing.T, account string) string {
	t.Helper()
	return strings.TrimSpace(in.kubectl(t, "create", "token", account))
}

func (in installation) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return kubetest.Kubectl(t, in.Replicas[0], "", append([]string{"-n", in.namespace}, args...)...)
}

func (in installation) createSecret(t *testing.T, name, ca, cert, key string, flags ...string) {
	t.Helper()
	in.kubectl(t, append([]string{"create", "secret", "generic", name, "--from-file=ca.crt=" + ca, "--from-file=tls.crt=" + cert, "--from-file=tls.key=" + key}, flags...)...)
}

// start runs a pod, and reaches it at the port that the Service and the probes name.
func (in installation) start(t *testing.T) *harness.Service {
	t.Helper()
	container := in.deployment(t).Spec.Template.Spec.Containers[0]
	service, err := in.Replicas[0].Client.CoreV1().Services(in.namespace).Get(t.Context(), in.name, metav1.GetOptions{})
	sandboxtest.Must(t, err)
	port := container.Ports[0]
	s := in.startPod(t).Service(t, fmt.Sprint(podIP, ":", port.ContainerPort), in.caller, in.trust)
	for _, probe := range []*corev1.HTTPGetAction{container.ReadinessProbe.HTTPGet, container.LivenessProbe.HTTPGet} {
		if probe.Port.StrVal != port.Name || probe.Scheme != corev1.URISchemeHTTPS || service.Spec.Ports[0].TargetPort != probe.Port {
			t.Fatalf("the probe %v or the Service %v misses the port %v", probe, service.Spec.Ports, port)
		}
		wantResponse(t, s.As(t, "", in.trust).Get(t, probe.Path), http.StatusOK, "ok")
	}
	return s
}
