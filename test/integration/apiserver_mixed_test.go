//go:build mixed

package integration

import (
	"os"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

// TestMixedReleases has a replica of 1.36 beside one of 1.37, with peer proxying, as in the middle of an upgrade.
func TestMixedReleases(t *testing.T) {
	programs := strings.Split(os.Getenv("SANDBOX_MIXED"), ",")
	if len(programs) != 2 {
		t.Fatal("SANDBOX_MIXED must list a kube-apiserver of 1.36 and one of 1.37: run `make matrix MATRIX=3.7:1.36+1.37`")
	}
	etcd := sandboxtest.Start(t, sandbox.Options{})
	cluster := kubetest.Start(t, kube.Options{
		Etcd: etcd.Endpoints(), Replicas: 2, Programs: programs, PeerProxy: true,
		// 1.37 has dropped this version.
		ReplicaFlags: map[int][]string{0: {"--runtime-config=networking.k8s.io/v1beta1=true"}},
	})
	older, newer := cluster.Replicas[0], cluster.Replicas[1]
	// The other replica is the one in the kubeconfig, so each release takes a turn at resolving names.
	planeOf := func(t *testing.T, writer, other *kube.Replica) *plane {
		p := &plane{etcd: etcd, kube: cluster, writer: writer, other: other}
		p.replicas, p.both = newGate(t, p.flags(kube.Admin)...), newGate(t, append(p.flags(kube.Admin), endpoints(etcd))...)
		return p
	}

	t.Run("written through the newer", func(t *testing.T) {
		// A replica soon gives up on learning what a peer serves, if that one is still starting.
		kubetest.Restart(t, older)
		p := planeOf(t, newer, older)
		t.Run("a healthy pair", p.testHealthyPair)
		t.Run("a stale cache", p.testStaleCache)
		t.Run("deletes and finalizers", p.testDeletes)
		t.Run("a group that the older lacks", func(t *testing.T) {
			p.testServedByWriterAlone(t, "storagemigration.k8s.io", "v1", "storageversionmigrations",
				`"kind": "StorageVersionMigration", "spec": {"resource": {"group": "example.com", "resource": "widgets"}}`)
		})
		t.Run("a resource that the older lacks", func(t *testing.T) {
			p.testServedByWriterAlone(t, "resource.k8s.io", "v1", "devicetaintrules",
				`"kind": "DeviceTaintRule", "spec": {"taint": {"key": "example.com/broken", "effect": "NoSchedule"}}`)
		})
	})
	t.Run("written through the older", func(t *testing.T) {
		kubetest.Restart(t, newer)
		p := planeOf(t, older, newer)
		t.Run("a healthy pair", p.testHealthyPair)
		t.Run("a stale cache", p.testStaleCache)
		t.Run("a new CRD", p.testNewCRD)
		t.Run("a version that the newer lacks", func(t *testing.T) {
			printed := p.testServedByWriterAlone(t, "networking.k8s.io", "v1beta1", "servicecidrs",
				`"kind": "ServiceCIDR", "spec": {"cidrs": ["10.1.0.0/24"]}`)
			p.both.want(t, about(t, "servicecidrs", printed), observed("3 of 3 etcd members", "2 of 2 replicas"))
		})
	})
}

func (p *plane) testHealthyPair(t *testing.T) {
	write := p.writeConfigMap(t, "mixed", p.writer.Addr)
	p.both.want(t, write, observed("3 of 3 etcd members", "2 of 2 replicas"))
	for _, r := range p.kube.Replicas {
		p.replicas.want(t, question{version: latest, resource: "cm", stopping: r.Addr}, observed("safe to stop"))
	}
	p.watching(t, kube.Admin, "cm")
}

// testServedByWriterAlone creates an object without a namespace from these fields, and returns it as printed.
func (p *plane) testServedByWriterAlone(t *testing.T, group, version, plural, fields string) string {
	path, resource := "/apis/"+group+"/"+version+"/"+plural, plural+"."+version+"."+group
	manifest := `{"apiVersion": "` + group + "/" + version + `", "metadata": {"name": "one-sided"}, ` + fields + "}"
	printed := kubetest.Kubectl(t, p.writer, manifest, "create", "--raw", path, "-f", "-")

	// A reader of the other replica gets the object, but only from its peer.
	client := p.other.Client.RESTClient()
	sandboxtest.Eventually(t, func() error { return client.Get().AbsPath(path, "one-sided").Do(t.Context()).Error() })
	if err := client.Get().AbsPath(path).SetHeader("X-Kubernetes-Peer-Proxied", "true").Do(t.Context()).Error(); !apierrors.IsNotFound(err) {
		t.Fatalf("want %s not to serve %s itself, and got %v", p.other.Addr, resource, err)
	}

	write := about(t, resource, printed)
	notServed := behind(p.other.Addr, "1 of 2", "does not serve")
	for _, q := range []question{write, {input: printed}, {version: latest, resource: resource}} {
		p.replicas.want(t, q, notServed)
	}
	p.both.want(t, write, behind(p.other.Addr, "3 of 3 etcd members", "1 of 2 replicas"))
	write.quorum = "1"
	p.replicas.want(t, write, observed("1 of 2"))
	p.replicas.want(t, question{version: latest, resource: resource, stopping: p.writer.Addr}, behind(p.other.Addr, "do not stop"))
	p.replicas.want(t, question{version: latest, resource: resource, stopping: p.other.Addr}, observed("safe to stop"))
	wantExit(t, harness.Run(t, append([]string{"status", "--resource", resource}, p.replicas.flags...)...), 1, "does not serve")
	return printed
}
