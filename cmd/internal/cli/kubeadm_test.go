package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

// grantAdmin is the first phase in which kubeadm reaches the cluster. It then gives admin.conf its rights.
const grantAdmin = "upload-config kubeadm"

func TestKubeadmWithStackedEtcd(t *testing.T) {
	t.Parallel()
	kubetest.Isolated(t, func(t *testing.T) {
		for _, program := range []string{"kubeadm", "kube-apiserver", "etcd"} {
			tools.Need(t, program)
		}
		// etcd checks a peer's certificate against the address that it dials from, which here is the same for all.
		const local = `{local: {peerCertSANs: [192.0.2.254], extraArgs: [{name: initial-cluster, value: "cp1=https://192.0.2.1:2380,cp2=https://192.0.2.2:2380"}`
		first := newKubeadmNode(t, "cp1", "192.0.2.1", local+"]}}", "")
		// The nodes share 127.0.0.1, so the second does without it.
		second := newKubeadmNode(t, "cp2", "192.0.2.2", local+`,
  {name: listen-client-urls, value: "https://192.0.2.2:2379"}, {name: listen-metrics-urls, value: "http://192.0.2.2:2381"}]}}`,
			`{name: etcd-servers, value: "https://192.0.2.2:2379"}`)
		phases := []string{"certs all", "kubeconfig all", "etcd local", "control-plane apiserver"}
		first.init(t, phases...)
		second.copyAuthorities(t, first)
		second.init(t, phases...)
		first.startPod(t, "etcd")
		second.startPod(t, "etcd")
		first.startPod(t, "kube-apiserver")
		otherReplica := second.startPod(t, "kube-apiserver")
		second.awaitReplicas(t, 2)
		client := first.awaitReplicas(t, 2)
		first.init(t, grantAdmin)

		written, err := client.CoreV1().ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "app"}}, metav1.CreateOptions{})
		sandboxtest.Must(t, err)
		kubeadm, everybody := " --kubeadm="+first.dir, []string{"2 of 2 etcd", "2 of 2 replicas"}
		gate := "check " + written.ResourceVersion + " --resource cm --name app" + kubeadm
		run(t, "KUBECONFIG=/none "+gate+" --timeout 30").expect(t, exitOK, everybody...)
		run(t, "check latest --resource cm --timeout 30"+kubeadm).expect(t, exitOK, everybody...)
		run(t, "diff --resource cm"+kubeadm).expect(t, exitOK, "cp2", "192.0.2.2:6443")

		s, stop := serve(t, "--resource cm"+kubeadm)
		s.shows("/v1/observe?resourceVersion=latest", "2 of 2 replicas")
		stop()

		// The manifest names the local member by 127.0.0.1, and its peers know it by another address.
		run(t, "check latest --tier etcd --stopping https://192.0.2.1:2379 --timeout 30"+kubeadm).expect(t, exitUnavailable, "do not stop")
		otherReplica.Pause()
		if r := run(t, gate+" --timeout 1 -o json").report(t); r.OK {
			t.Errorf("a yes without the other node's replica: %s", r.Message)
		}
	})
}

func TestKubeadmWithExternalEtcd(t *testing.T) {
	t.Parallel()
	kubetest.Isolated(t, func(t *testing.T) {
		tools.Need(t, "kubeadm")
		tools.Need(t, "kube-apiserver")
		store, events := sandboxtest.Start(t, sandbox.Options{TLS: true}), sandboxtest.Start(t, sandbox.Options{Names: []string{"events"}})
		node := newKubeadmNode(t, "cp1", "192.0.2.1",
			fmt.Sprintf("{external: {endpoints: [%q, %q], caFile: %q, certFile: %q, keyFile: %q}}",
				store.Member(0).ClientURL, store.Member(1).ClientURL, store.CA.File, store.Root.Cert.CertFile, store.Root.Cert.KeyFile),
			fmt.Sprintf("{name: etcd-prefix, value: /east}, {name: etcd-servers-overrides, value: '/events#%s'}", events.Member(0).ClientURL))
		node.init(t, "certs all", "kubeconfig all", "control-plane apiserver")
		node.startPod(t, "kube-apiserver")
		client := node.awaitReplicas(t, 1).CoreV1()
		node.init(t, grantAdmin)

		app := metav1.ObjectMeta{Name: "app"}
		configMap, err := client.ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: app}, metav1.CreateOptions{})
		sandboxtest.Must(t, err)
		event, err := client.Events("default").Create(t.Context(), &corev1.Event{ObjectMeta: app}, metav1.CreateOptions{})
		sandboxtest.Must(t, err)
		check := "check --timeout 30 --name app --kubeadm=" + node.dir + " "
		run(t, check+configMap.ResourceVersion+" --resource cm").expect(t, exitOK, "3 of 3 etcd", "1 of 1 replicas")
		run(t, check+event.ResourceVersion+" --resource events").expect(t, exitOK, "1 of 1 etcd", events.Member(0).Addr)
		run(t, check+configMap.ResourceVersion+" --resource cm --etcd-prefix /registry").expect(t, exitDiverged, "--etcd-prefix")

		sandboxtest.Must(t, os.Rename(filepath.Join(node.dir, "manifests", "kube-apiserver.yaml"), filepath.Join(node.dir, "parked")))
		run(t, check+"latest --resource cm").expect(t, exitInvalid, "kube-apiserver is stopped")
	})
}
