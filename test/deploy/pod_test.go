//go:build linux

package deploy

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/test/harness"
)

const (
	namespace = "rvobserver"
	// podIP is local inside kubetest.Isolated, and is no loopback address.
	podIP = "192.0.2.100"
	// volumes is where a pod's files must lie, since only that folder is replaced.
	volumes = "/var/run"
)

// overlay writes a user's kustomization of the base and the components, and returns its folder.
func overlay(t *testing.T, namespace string, components ...string) string {
	t.Helper()
	dir := t.TempDir()
	relative := func(name string) string {
		path, err := filepath.Rel(dir, shipped(t, "deploy/kubernetes/"+name))
		sandboxtest.Must(t, err)
		return path
	}
	text := fmt.Sprintf("namespace: %q\nresources: [%q]\ncomponents:\n", namespace, relative("base"))
	for _, name := range components {
		text += fmt.Sprintf("  - %q\n", relative("components/"+name))
	}
	write(t, dir, "kustomization.yaml", text)
	return dir
}

// apply leaves the namespace as it is shipped. A warning is a failure.
func apply(t *testing.T, r *kube.Replica, components ...string) {
	t.Helper()
	kubetest.Kubectl(t, r, "", "apply", "--warnings-as-errors", "--validate=strict", "-k", overlay(t, "", components...))
}

func deployment(t *testing.T, r *kube.Replica) *appsv1.Deployment {
	t.Helper()
	d, err := r.Client.AppsV1().Deployments(namespace).Get(t.Context(), "rvobserver", metav1.GetOptions{})
	sandboxtest.Must(t, err)
	return d
}

func secret(t *testing.T, r *kube.Replica, name string) map[string][]byte {
	t.Helper()
	s, err := r.Client.CoreV1().Secrets(namespace).Get(t.Context(), name, metav1.GetOptions{})
	sandboxtest.Must(t, err)
	return s.Data
}

func token(t *testing.T, r *kube.Replica, account string, flags ...string) string {
	t.Helper()
	return strings.TrimSpace(kubetest.Kubectl(t, r, "", append([]string{"create", "token", account, "-n", namespace}, flags...)...))
}

// startPod does the kubelet's part for the Deployment as the apiserver holds it: arguments, variables,
// read-only Secret volumes and the ServiceAccount's files. The binary is given no kubeconfig.
func startPod(t *testing.T, c *kube.Cluster) *harness.Process {
	t.Helper()
	r, root := c.Replicas[0], t.TempDir()
	pod := deployment(t, r).Spec.Template.Spec
	container := pod.Containers[0]

	account := root + "/secrets/kubernetes.io/serviceaccount"
	write(t, account, "token", token(t, r, pod.ServiceAccountName))
	write(t, account, "ca.crt", read(t, c.CA.File))
	write(t, account, "namespace", namespace)
	secrets := map[string]string{}
	for _, v := range pod.Volumes {
		secrets[v.Name] = v.Secret.SecretName
	}
	for _, mount := range container.VolumeMounts {
		for key, data := range secret(t, r, secrets[mount.Name]) {
			write(t, filepath.Join(root, strings.TrimPrefix(mount.MountPath, volumes)), key, string(data))
		}
	}

	host, port, _ := net.SplitHostPort(r.Addr)
	command := harness.Command{Args: container.Args, Env: []string{"KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port}}
	for _, v := range container.Env {
		value := valueOf(t, r, v)
		command.Env = append(command.Env, v.Name+"="+value)
		for i, arg := range command.Args {
			command.Args[i] = strings.ReplaceAll(arg, "$("+v.Name+")", value)
		}
	}
	command.Under = []string{
		tools.Need(t, "unshare"), "--mount", "/bin/sh", "-ec", `"$1" --no-mtab --bind -o ro "$2" "$3"; shift 3; exec "$@"`,
		"sh", tools.Need(t, "mount"), root, volumes,
	}
	return command.Start(t)
}

func valueOf(t *testing.T, r *kube.Replica, v corev1.EnvVar) string {
	t.Helper()
	switch from := v.ValueFrom; {
	case from == nil:
	case from.SecretKeyRef != nil:
		return string(secret(t, r, from.SecretKeyRef.Name)[from.SecretKeyRef.Key])
	case from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace":
		return namespace
	default:
		t.Fatalf("cannot work out the variable %v", v)
	}
	return v.Value
}
