package apiserver_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
)

// warmGate has watched ConfigMaps since before the caller's writes.
func (w *world) warmGate(t *testing.T) *gate {
	t.Helper()
	g := newGate(t, w.config(kube.Admin))
	must(t, g.ask(t, ask(w.put(t, newName()))).Err())
	return g
}

func (w *world) testWrites(t *testing.T) {
	g := w.warmGate(t)
	made := w.put(t, newName())
	reports := g.passes(made)
	if m := reports[0].Tiers[0].Members[1]; m.Evidence != observer.ByEvent || m.Event != observer.Added || m.Name != w.b.Addr || m.ID != w.b.Addr {
		t.Errorf("the feed shows %+v, want the ADDED event on %s", m, w.b.Addr)
	}
	if tier := reports[1].Tiers[0]; tier.Members[0].Evidence != observer.ByState || tier.Resource != "configmaps" {
		t.Errorf("direct shows %+v, want the state of configmaps", tier)
	}

	changed := w.put(t, made.Name)
	g.passes(made) // Overwritten, so only history shows it.
	g.passes(unnamed(changed))
	g.passes(expecting(observer.ExpectAny, changed))
	g.passes(expecting(observer.ExpectReached, unnamed(made)))
	g.passes(asItStands(changed))

	future := unnamed(changed)
	future.Version += 1_000_000
	g.want(ask(future), observer.VerdictTimeout, "", behind, behind)
	g.want(ask(expecting(observer.ExpectReached, future)), observer.VerdictTimeout, "", behind, behind)
}

func (w *world) testMismatches(t *testing.T) {
	g := w.warmGate(t)
	older, secret, write := w.put(t, newName()), w.putSecret(t), w.put(t, newName())
	w.remove(t, write)
	again := w.put(t, write.Name)

	otherObject, oldUID, otherNamespace, otherResource := older, again, unnamed(write), unnamed(secret)
	otherObject.Version = write.Version
	oldUID.UID = write.UID
	otherNamespace.Namespace = "kube-public"
	otherResource.Resource = "configmaps"
	w.putIn(t, "kube-public", newName())
	for text, c := range map[string]observer.Claim{
		"did not change that key or object": otherObject,
		"another uid":                       oldUID,
		"in namespace kube-public":          otherNamespace,
		"did not change configmaps":         otherResource,
		"is a write and not a delete":       expecting(observer.ExpectDelete, again),
	} {
		g.want(ask(c), observer.VerdictMismatch, text, mismatch, mismatch)
	}
	oldUID.Version, oldUID.Latest = 0, true
	g.want(ask(oldUID), observer.VerdictMismatch, "another uid")
}

func (w *world) testDeletes(t *testing.T) {
	g := w.warmGate(t)
	made := w.put(t, newName())
	absent := expecting(observer.ExpectDelete, asItStands(made))
	g.want(ask(absent), observer.VerdictMismatch, "still exists")
	deleted := w.remove(t, made)
	g.passes(deleted)
	g.passes(absent)
	g.passes(expecting(observer.ExpectAny, asItStands(made)))
	g.want(ask(expecting(observer.ExpectWrite, deleted)), observer.VerdictMismatch, "--expect delete")

	maps := w.a.Client.CoreV1().ConfigMaps("default")
	_, err := maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: made.Name, Finalizers: []string{"example.com/hold"}}}, metav1.CreateOptions{})
	must(t, err)
	must(t, maps.Delete(t.Context(), made.Name, metav1.DeleteOptions{}))
	finalizing, err := maps.Get(t.Context(), made.Name, metav1.GetOptions{})
	must(t, err)
	g.passes(claimOf(t, "cm", finalizing))
	g.want(ask(absent), observer.VerdictMismatch, "finalizers")
	_, err = maps.Patch(t.Context(), made.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	must(t, err)
	g.passes(absent)
}

func (w *world) testPrinted(t *testing.T) {
	g := w.warmGate(t)
	printed := w.put(t, newName())
	printed.Printed = true
	g.passes(printed)
	w.b.HoldWatches()
	changed := w.put(t, printed.Name)
	g.want(ask(printed), observer.VerdictTimeout, "has changed since", observed, behind)
	w.b.ReleaseWatches()
	w.remove(t, changed)
	g.want(ask(printed), observer.VerdictObserved, "is gone since")
}

func (w *world) testSpellings(t *testing.T) {
	g := w.warmGate(t)
	c := w.put(t, newName())
	for _, c.Resource = range []string{"cm", "ConfigMap", "configmap", "ConfigMap.v1."} {
		g.passes(c)
	}
	namespace, err := w.a.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: newName()}}, metav1.CreateOptions{})
	must(t, err)
	clusterWide := claimOf(t, "ns", namespace)
	clusterWide.Namespace = "dropped"
	g.passes(clusterWide)
	g.passes(asItStands(clusterWide))

	c.Namespace = ""
	g.want(ask(c), observer.VerdictInvalid, "namespace: configmaps are namespaced")
	g.want(ask(latest("confgmaps")), observer.VerdictInvalid, "did you mean configmaps")
	g.want(ask(latest("tokenreviews")), observer.VerdictInvalid, "cannot be listed and watched")
	g.want(ask(latest("")), observer.VerdictInvalid, "tier=etcd")
}

func (w *world) testQuiet(t *testing.T) {
	g := w.warmGate(t)
	elsewhere := w.putSecret(t)
	for _, r := range g.passes(latest("configmaps")) {
		if r.OK && r.Tiers[0].ResourceVersion < elsewhere.Version {
			t.Errorf("latest came to mean %d, before the write at %d", r.Tiers[0].ResourceVersion, elsewhere.Version)
		}
	}
	g.passes(observer.Claim{Version: w.putSecret(t).Version, Resource: "configmaps", Expect: observer.ExpectReached})
}

func (w *world) testNoCache(t *testing.T) {
	g := newGate(t, w.config(kube.Admin))
	g.passes(latest("podtemplates"))
	templates := w.a.Client.CoreV1().PodTemplates("default")
	template, err := templates.Create(t.Context(), &corev1.PodTemplate{
		ObjectMeta: metav1.ObjectMeta{Name: newName()},
		Template:   corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "none"}}}},
	}, metav1.CreateOptions{})
	must(t, err)
	c := claimOf(t, "podtemplates", template)
	g.passes(c)
	must(t, templates.Delete(t.Context(), c.Name, metav1.DeleteOptions{}))
	g.passes(unnamed(c))
	g.passes(expecting(observer.ExpectDelete, asItStands(c)))
	c.Version += 1_000_000
	g.want(ask(c), observer.VerdictTimeout, "", behind, behind)
}

func (w *world) testConfigured(t *testing.T) {
	cfg := w.config(kube.Admin)
	cfg.Resources = []string{"cm", "secrets"}
	showed := make(chan tier.FeedEvent, 1000)
	listening := cfg
	listening.Listener = func(e tier.FeedEvent) { showed <- e }
	g := &gate{serve(t, listening), t, cfg, nil, brief}
	sandboxtest.Eventually(t, func() error {
		var up []string
		for _, f := range g.Feeds() {
			if f.Up {
				up = append(up, f.Resource+" "+f.Member.Name)
			}
		}
		if len(up) != 4 || up[0] != "configmaps "+w.a.Addr || !g.Tried() {
			return fmt.Errorf("up: %v", up)
		}
		return nil
	})

	secret := w.putSecret(t)
	g.passes(observer.Claim{Version: secret.Version})
	for e := range showed {
		if e.Kind == tier.Showed && e.Version == secret.Version && e.Feed.Resource == "secrets" {
			break
		}
	}
	g.passes(observer.Claim{Latest: true})

	w.b.HoldWatches()
	held := w.putSecret(t)
	g.want(ask(observer.Claim{Version: held.Version}), observer.VerdictTimeout, "", observed, behind)
	// ConfigMaps are current on both, and that is not enough.
	g.want(observer.Question{Claim: observer.Claim{Version: held.Version, Expect: observer.ExpectReached}}, observer.VerdictTimeout, "")
	w.b.ReleaseWatches()

	cfg.Resources = []string{"secrts"}
	newGate(t, cfg).want(ask(observer.Claim{Latest: true}), observer.VerdictUnavailable, "did you mean secrets")
}

func (w *world) testCustom(t *testing.T) {
	g := w.warmGate(t)
	crd := kubetest.CRD{Kind: "Widget"}
	create := func(namespace string) observer.Claim {
		o, err := w.a.Dynamic.Resource(crd.Resource()).Namespace(namespace).Create(t.Context(), crd.Object(newName()), metav1.CreateOptions{})
		must(t, err)
		return claimOf(t, "Widget.v1.example.com", o)
	}

	w.b.HoldWatches()
	kubetest.CreateCRD(t, crd, w.a)
	widget := create("default")
	g.want(ask(widget), observer.VerdictTimeout, "does not serve", observed, behind)
	w.b.ReleaseWatches()
	g.passes(widget)

	kubetest.DeleteCRD(t, crd, w.a)
	kubetest.CreateCRD(t, crd, w.a)
	widget = create("default")
	widget.Resource = "widgets"
	g.passes(widget)

	// No replica can be reached when the question comes, so nobody knows the resource's version.
	var network routes
	cfg := w.config(kube.Admin)
	cfg.REST.Dial = network.dial
	widget.Resource = "widgets.example.com"
	q := observer.Question{Claim: widget, Timeout: patience}
	q.Progress = func(r observer.Report) {
		if members := r.Tiers[0].Members; len(members) == 2 && members[1].State == observer.StateUnreachable {
			network.Store(w.a.Addr, w.a.Addr)
			network.Store(w.b.Addr, w.b.Addr)
		}
	}
	must(t, serve(t, cfg).ask(t, q).Err())

	kubetest.DeleteCRD(t, crd, w.a)
	sandboxtest.Eventually(t, func() error {
		if feeds := fmt.Sprint(g.Feeds()); strings.Contains(feeds, "widgets") {
			return fmt.Errorf("a deleted resource is still watched: %s", feeds)
		}
		return nil
	})
	crd.ClusterScoped = true
	kubetest.CreateCRD(t, crd, w.a)
	g.passes(create(""))
}
