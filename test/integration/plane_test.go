package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

// plane is a control plane of three etcd members and two replicas.
type plane struct {
	etcd *sandbox.Cluster
	kube *kube.Cluster
	// kubectl writes through the writer, and faults befall the other.
	writer, other *kube.Replica
	// replicas asks the apiserver tier alone, and both asks etcd too.
	replicas, both gate
}

// quietResource is watched from the start, and never written.
const quietResource = "limitranges"

// TestControlPlane shares one plane, since replicas take seconds to start. Each part leaves it healthy.
func TestControlPlane(t *testing.T) {
	needKubernetes(t)
	t.Parallel()
	p := &plane{etcd: sandboxtest.Start(t, sandbox.Options{})}
	p.kube = kubetest.Start(t, kube.Options{Etcd: p.etcd.Endpoints(), Replicas: 2})
	p.writer, p.other = p.kube.Replicas[0], p.kube.Replicas[1]
	p.replicas = newGate(t, p.flags(kube.Admin)...)
	p.both = newGate(t, append(p.flags(kube.Admin), endpoints(p.etcd))...)
	watcher := newGate(t, append(p.flags(kube.Admin), "--resource", quietResource)...)

	t.Run("a stale cache", p.testStaleCache)
	t.Run("a replica cut off from etcd", p.testCutOffReplica)
	t.Run("an object made again", p.testObjectMadeAgain)
	t.Run("a new CRD", p.testNewCRD)
	t.Run("a CRD made again", p.testCRDMadeAgain)
	t.Run("both tiers", p.testBothTiers)
	t.Run("kubectl apply", p.testApply)
	t.Run("objects printed from before the write", p.testPrintedBefore)
	t.Run("deletes and finalizers", p.testDeletes)
	t.Run("watch events", p.testWatchEvents)
	t.Run("bad input and missing rights", p.testRefusals)
	t.Run("the canary", p.testCanary)
	t.Run("diff of both tiers", p.testDiffOfBothTiers)
	t.Run("marked data", p.testMarkedData)
	t.Run("a quiet resource", func(t *testing.T) { p.testQuietResource(t, watcher) })
	t.Run("a replica restarts", p.testRestart)
}

func needKubernetes(t *testing.T) {
	tools.Need(t, "kube-apiserver")
	tools.Need(t, "kubectl")
}

// flags put the faulty replica first and in the kubeconfig, where it would most mislead.
func (p *plane) flags(user kube.User) []string {
	return []string{"--kubeconfig", p.other.Kubeconfig(user), "--apiservers", p.other.URL + "," + p.writer.URL}
}

// kubectl takes a command line with no quoting.
func (p *plane) kubectl(t *testing.T, line string) string {
	t.Helper()
	return kubetest.Kubectl(t, p.writer, "", strings.Fields(line)...)
}

func (p *plane) apply(t *testing.T, manifest, format string) string {
	t.Helper()
	// An older kubectl takes YAML that begins with a brace for JSON.
	if strings.HasPrefix(manifest, "{apiVersion") || strings.Contains(manifest, "}\n---\n") {
		manifest = "---\n" + manifest
	}
	return kubetest.Kubectl(t, p.writer, manifest, "apply", "--validate=false", "-f", "-", "-o", format)
}

// goStale holds the other replica's watches until the test ends, at the latest.
func (p *plane) goStale(t *testing.T) {
	p.other.HoldWatches()
	t.Cleanup(p.other.ReleaseWatches)
}

// heldBack checks that the questions fail for the other replica, and pass once its watches flow.
func (p *plane) heldBack(t *testing.T, g gate, questions ...question) {
	t.Helper()
	var waiting []*asked
	for _, q := range questions {
		waiting = append(waiting, g.begin(t, q))
		g.want(t, q, behind(p.other.Addr, "1 of 2 replicas"))
	}
	opensOn(t, p.other.ReleaseWatches, waiting...)
}

// about is the question of the write that left an object as kubectl printed it in JSON.
func about(t *testing.T, resource, printed string) question {
	t.Helper()
	var object metav1.PartialObjectMetadata
	sandboxtest.Must(t, json.Unmarshal([]byte(printed), &object))
	return question{version: object.ResourceVersion, resource: resource, namespace: object.Namespace, name: object.Name, uid: string(object.UID)}
}

func configMap(name, value string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": %q}, "data": {"value": %q}}`, name, value)
}

func (p *plane) writeConfigMap(t *testing.T, name, value string) question {
	t.Helper()
	return about(t, "cm", p.apply(t, configMap(name, value), "json"))
}

// cachedValue reads a ConfigMap from the replica's cache, as an informer does. It is empty if there is none.
func cachedValue(t *testing.T, r *kube.Replica, name string) string {
	t.Helper()
	list, err := r.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault).List(t.Context(),
		metav1.ListOptions{ResourceVersion: "0", FieldSelector: "metadata.name=" + name})
	sandboxtest.Must(t, err)
	if len(list.Items) == 0 {
		return ""
	}
	return list.Items[0].Data["value"]
}

func wantCached(t *testing.T, r *kube.Replica, name, want string) {
	t.Helper()
	if got := cachedValue(t, r, name); got != want {
		t.Fatalf("the cache of %s has %s=%q, want %q", r.Addr, name, got, want)
	}
}
