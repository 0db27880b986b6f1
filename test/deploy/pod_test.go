//go:build linux

package deploy

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/test/harness"
)

const (
	// podIP is local inside kubetest.Isolated, and is no loopback address.
	podIP = "192.0.2.100"
	// volumes is where a pod's files must lie, since only that folder is replaced.
	volumes = "/var/run"
)

// startPod does the kubelet's part for the Deployment as the apiserver holds it: arguments, variables,
// read-only Secret volumes and the ServiceAccount's files. The binary is given no kubeconfig.
func (in installation) startPod(t *testing.T) *harness.Process {
	t.Helper()
	root := t.TempDir()
	pod := in.deployment(t).Spec.Template.Spec
	container := pod.Containers[0]

	account := root + "/secrets/kubernetes.io/serviceaccount"
	write(t, account, "token", in.token(t, pod.ServiceAccountName))
	write(t, account, "ca.crt", read(t, in.CA.File))
	write(t, account, "namespace", in.namespace)
	secrets := map[string]string{}
	for _, v := range pod.Volumes {
		secrets[v.Name] = v.Secret.SecretName
	}
	for _, mount := range container.VolumeMounts {
		for key, data := range in.secret(t, secrets[mount.Name]) {
			write(t, filepath.Join(root, strings.TrimPrefix(mount.MountPath, volumes)), key, string(data))
		}
	}

	host, port, _ := net.SplitHostPort(in.Replicas[0].Addr)
	command := harness.Command{Args: container.Args, Env: []string{"KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port}}
	for _, v := range container.Env {
		value := in.valueOf(t, v)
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

func (in installation) valueOf(t *testing.T, v corev1.EnvVar) string {
	t.Helper()
	switch from := v.ValueFrom; {
	case from == nil:
	case from.SecretKeyRef != nil:
		return string(in.secret(t, from.SecretKeyRef.Name)[from.SecretKeyRef.Key])
	case from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace":
		return in.namespace
	default:
		t.Fatalf("cannot work out the variable %v", v)
	}
	return v.Value
}
