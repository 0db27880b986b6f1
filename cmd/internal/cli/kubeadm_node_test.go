package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/rvobserver/rvobserver/internal/sandbox/child"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

// The fixed version keeps kubeadm from looking one up, and the socket from looking for a container runtime.
const kubeadmConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: %[1]s}
nodeRegistration: {name: %[2]s, criSocket: "unix:///none"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
encryptionAlgorithm: ECDSA-P256
etcd: %[3]s
apiServer: {extraArgs: [{name: bind-address, value: %[1]s}, %[4]s]}
`

// A kubeadmNode is a folder that the real kubeadm takes for the root of a machine. It needs kubetest.Isolated,
// which lets kubeadm change its root, and has local addresses that kubeadm and the EndpointSlice accept.
type kubeadmNode struct {
	root string
	// dir is its /etc/kubernetes.
	dir string
}

// newKubeadmNode takes parts of kubeadmConfig.
func newKubeadmNode(t *testing.T, name, address, etcd, apiserverArgs string) kubeadmNode {
	root := filepath.Dir(writeFile(t, "kubeadm.yaml", fmt.Sprintf(kubeadmConfig, address, name, etcd, apiserverArgs)))
	return kubeadmNode{root: root, dir: filepath.Join(root, "etc", "kubernetes")}
}

func (n kubeadmNode) init(t *testing.T, phases ...string) {
	t.Helper()
	for _, phase := range phases {
		cmd := exec.CommandContext(t.Context(), tools.Need(t, "kubeadm"), slices.Concat(
			[]string{"init", "phase"}, strings.Fields(phase), []string{"--rootfs", n.root, "--config", "/kubeadm.yaml"})...)
		cmd.Env = []string{}
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("kubeadm init phase %s: %v\n%s", phase, err, output)
		}
	}
}

// copyAuthorities does what the join of a further control-plane node starts with.
func (n kubeadmNode) copyAuthorities(t *testing.T, from kubeadmNode) {
	sandboxtest.Must(t, os.MkdirAll(filepath.Join(n.dir, "pki", "etcd"), 0o700))
	for _, name := range []string{"ca.crt", "ca.key", "sa.pub", "sa.key", "front-proxy-ca.crt", "front-proxy-ca.key", "etcd/ca.crt", "etcd/ca.key"} {
		sandboxtest.Must(t, os.Link(filepath.Join(from.dir, "pki", name), filepath.Join(n.dir, "pki", name)))
	}
}

// startPod runs the command of a static pod as a plain process, with the node's files.
func (n kubeadmNode) startPod(t *testing.T, name string) *child.Process {
	manifest, err := os.ReadFile(filepath.Join(n.dir, "manifests", name+".yaml"))
	sandboxtest.Must(t, err)
	var pod corev1.Pod
	sandboxtest.Must(t, yaml.Unmarshal(manifest, &pod))
	var args []string
	inRoot := strings.NewReplacer("=/etc/", "="+n.root+"/etc/", "=/var/", "="+n.root+"/var/")
	for _, arg := range pod.Spec.Containers[0].Command[1:] {
		// The installed etcd may be older than these flags.
		if !strings.HasPrefix(arg, "--feature-gates=") && !strings.HasPrefix(arg, "--watch-progress-notify-interval=") {
			args = append(args, inRoot.Replace(arg))
		}
	}
	logFile := filepath.Join(n.root, name+".log")
	process, err := child.Start(logFile, tools.Need(t, name), args...)
	sandboxtest.Must(t, err)
	t.Cleanup(func() {
		process.Kill()
		if log, _ := os.ReadFile(logFile); t.Failed() {
			t.Logf("%s ends:\n%s", logFile, log[max(0, len(log)-1500):])
		}
	})
	return process
}

// awaitReplicas returns a client of the node's replica, once that is ready and lists so many.
func (n kubeadmNode) awaitReplicas(t *testing.T, count int) *kubernetes.Clientset {
	access, err := clientcmd.BuildConfigFromFlags("", filepath.Join(n.dir, "super-admin.conf"))
	sandboxtest.Must(t, err)
	access.QPS = -1
	client, err := kubernetes.NewForConfig(access)
	sandboxtest.Must(t, err)
	ready := func() error {
		if err := client.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(t.Context()).Error(); err != nil {
			return err
		}
		slice, err := client.DiscoveryV1().EndpointSlices("default").Get(t.Context(), "kubernetes", metav1.GetOptions{})
		if err == nil && len(slice.Endpoints) != count {
			err = fmt.Errorf("%d replicas are listed, want %d", len(slice.Endpoints), count)
		}
		return err
	}
	// On a busy machine a replica's start can outlast sandboxtest.Eventually.
	if wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, 3*sandboxtest.Patience, true, func(context.Context) (bool, error) {
		err = ready()
		return err == nil, nil
	}) != nil {
		t.Fatalf("the replica did not start: %v", err)
	}
	return client
}
