package integration

import (
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

func (p *plane) testObjectMadeAgain(t *testing.T) {
	first := p.writeConfigMap(t, "phoenix", "1")
	p.kubectl(t, "delete configmap phoenix")
	second := p.writeConfigMap(t, "phoenix", "1")
	p.both.want(t, second, observed())
	p.both.want(t, first, observed())
	second.uid = first.uid
	p.replicas.want(t, second, mismatch("uid"))
	p.both.want(t, second, mismatch("uid"))
}

func (p *plane) createCustom(t *testing.T, crd kubetest.CRD, name string) string {
	t.Helper()
	manifest, err := crd.Object(name).MarshalJSON()
	sandboxtest.Must(t, err)
	// kubectl would remember the scope of an earlier CRD.
	return kubetest.Kubectl(t, p.writer, string(manifest), "create", "--validate=false", "-f", "-", "-o", "json", "--cache-dir", t.TempDir())
}

func (p *plane) testNewCRD(t *testing.T) {
	crd := kubetest.CRD{Kind: "Widget"}
	p.goStale(t)
	kubetest.CreateCRD(t, crd, p.writer)
	printed := p.createCustom(t, crd, "first")
	if _, err := p.other.Dynamic.Resource(crd.Resource()).List(t.Context(), metav1.ListOptions{}); err == nil {
		t.Fatal("the stale replica serves the CRD already")
	}
	p.heldBack(t, p.both, question{input: printed}, about(t, "widgets.v1.example.com", printed))
}

func (p *plane) testCRDMadeAgain(t *testing.T) {
	crd := kubetest.CRD{Kind: "Gadget"}
	for _, crd.ClusterScoped = range []bool{false, false, true} {
		kubetest.CreateCRD(t, crd, p.writer)
		printed := p.createCustom(t, crd, "same")
		p.both.want(t, question{input: printed}, observed("3 of 3 etcd members", "2 of 2 replicas"))
		p.replicas.want(t, about(t, "gadgets", printed), observed("2 of 2"))
		kubetest.DeleteCRD(t, crd, p.writer)
	}

	// A resource that is gone everywhere is no reason to page anybody.
	sandboxtest.Eventually(t, func() error {
		status := p.replicas.service.Status(t)
		for _, tier := range status.Tiers {
			if tier.Resource == "gadgets.example.com" || !tier.Healthy {
				return fmt.Errorf("the status still has %+v", tier)
			}
		}
		return nil
	})
}

func (p *plane) testApply(t *testing.T) {
	app := func(release int) string {
		return fmt.Sprintf(`# Three objects
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Secret, metadata: {name: app, namespace: shop}, stringData: {token: unchanged}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: app, namespace: shop}, data: {release: "%d"}}
`, release)
	}
	viaService := p.both.viaService()
	p.both.want(t, question{input: p.apply(t, app(1), "json")}, observed("3 of 3 items"))

	p.goStale(t)
	second := question{input: p.apply(t, app(2), "yaml")}
	for way, r := range viaService.want(t, second, behind(p.other.Addr, "2 of 3 items", "shop/app")) {
		if got := []bool{r.Items[0].OK, r.Items[1].OK, r.Items[2].OK}; !slices.Equal(got, []bool{true, true, false}) {
			t.Errorf("%s: only the changed object should be missing, but ok is %v", way, got)
		}
	}
	p.heldBack(t, p.both, second)
	viaService.want(t, second, observed("3 of 3 items"))
}

func (p *plane) testPrintedBefore(t *testing.T) {
	p.replicas.want(t, p.writeConfigMap(t, "labelled", "1"), observed())
	p.replicas.want(t, question{input: p.kubectl(t, "create deployment scaled --image=none -o json")}, observed())
	p.goStale(t)
	labelled := p.kubectl(t, "label configmap labelled colour=red -o json")
	scaled := p.kubectl(t, "scale deployment scaled --replicas=3 -o json")
	t.Logf("kubectl label printed version %s for a write at %s", about(t, "", labelled).version,
		about(t, "", p.kubectl(t, "get configmap labelled -o json")).version)
	p.heldBack(t, p.both, question{input: labelled}, question{input: scaled})
}

func (p *plane) testDeletes(t *testing.T) {
	t.Run("plain", func(t *testing.T) {
		p.replicas.want(t, p.writeConfigMap(t, "doomed", "1"), observed())
		absent := question{version: latest, expect: "delete", resource: "cm", namespace: "default", name: "doomed"}
		p.both.want(t, absent, mismatch())
		p.goStale(t)
		status := p.kubectl(t, "delete --raw /api/v1/namespaces/default/configmaps/doomed")
		p.heldBack(t, p.both, question{input: status}, absent)
		wantCached(t, p.other, "doomed", "")
	})
	t.Run("with a finalizer", func(t *testing.T) {
		p.writeConfigMap(t, "lingering", "1")
		p.kubectl(t, `patch configmap lingering --type=merge -p {"metadata":{"finalizers":["example.com/keep"]}}`)
		finalizing := p.kubectl(t, "delete --raw /api/v1/namespaces/default/configmaps/lingering")
		p.both.want(t, question{input: finalizing}, observed())
		deleted := about(t, "cm", finalizing)
		deleted.expect = "delete"
		p.both.want(t, deleted, mismatch())

		// This patch deletes the object, and prints a version that the stale replica has.
		p.goStale(t)
		p.heldBack(t, p.both, question{input: p.kubectl(t, `patch configmap lingering --type=merge -p {"metadata":{"finalizers":null}} -o yaml`)})
		wantCached(t, p.other, "lingering", "")
	})
}

func (p *plane) testRefusals(t *testing.T) {
	write := p.writeConfigMap(t, "rights", "1")
	p.replicas.want(t, question{version: write.version, resource: "confgmaps"}, invalid("confgmaps", "configmaps"))
	p.both.want(t, question{version: write.version}, invalid("resource", "etcd"))
	p.replicas.want(t, question{input: p.kubectl(t, "create configmap dry --dry-run=server -o yaml")}, invalid("dry"))
	p.replicas.want(t, question{input: p.kubectl(t, "create configmap plain")}, invalid("-o json"))

	denied := unavailable("grant", "configmaps")
	denied.members = states{p.writer.Addr: observer.StateDenied, p.other.Addr: observer.StateDenied}
	write.waitAll = true
	newGate(t, p.flags(kube.Alice)...).want(t, write, denied)

	kubetest.Grant(t, p.kube, kube.Bob, "default", kubetest.Rule("configmaps", "get", "list", "watch"))
	bob := newGate(t, p.flags(kube.Bob)...)
	bob.want(t, write, observed("2 of 2"))
	bob.want(t, question{version: latest, resource: "cm", namespace: "kube-system", waitAll: true}, denied)
}

func (p *plane) testCanary(t *testing.T) {
	canary := append([]string{"--canary", "--resource=cm"}, p.both.flags...)
	want := observed()
	want.members = states{"m2": observer.StateObserved, p.other.Addr: observer.StateObserved}
	wantCheck(t, want, canary...)

	p.goStale(t)
	wantCheck(t, behind(p.other.Addr, "3 of 3 etcd members"), canary...)
	p.other.ReleaseWatches()
	if left := p.kubectl(t, "get leases -n default -o name"); left != "" {
		t.Errorf("the canary left %s", left)
	}

	service := harness.Serve(t, append([]string{"--canary-interval=1s"}, p.both.flags...)...)
	service.WaitMetric(t, "rvobserver_canary_last_success_timestamp_seconds", nil, func(at float64) bool { return at > 0 })
}
