package apiserver_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/etcd"
)

func (w *world) etcdTier(t *testing.T, prefix string) observer.Tier {
	tier, err := etcd.New(etcd.Config{Endpoints: w.etcd.Endpoints(), StoragePrefix: prefix, Overrides: []string{w.override()}})
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { tier.Run(ctx) })
	t.Cleanup(func() { cancel(); running.Wait() })
	return tier
}

func (w *world) testBothTiers(t *testing.T) {
	g := newGate(t, w.config(kube.Admin), w.etcdTier(t, storagePrefix))
	write := w.put(t, newName())
	if r := g.passes(write)[0]; len(r.Tiers) != 2 {
		t.Errorf("%d tiers answered, want both", len(r.Tiers))
	}
	newGate(t, w.config(kube.Admin), w.etcdTier(t, "")).want(ask(write), observer.VerdictDiverged, "--etcd-prefix",
		observer.StateDiverged, observer.StateDiverged)

	crd := kubetest.CRD{Kind: "Gadget"}
	kubetest.CreateCRD(t, crd, w.a)
	gadget, err := w.a.Dynamic.Resource(crd.Resource()).Namespace("default").Create(t.Context(), crd.Object(newName()), metav1.CreateOptions{})
	must(t, err)
	g.passes(claimOf(t, "gadget", gadget))

	// The table of built-in resources must agree with the server, on names and on keys.
	node, err := w.a.Client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: newName()}}, metav1.CreateOptions{})
	must(t, err)
	for _, c := range []observer.Claim{
		claimOf(t, "nodes", node), {Resource: "svc", Namespace: "default", Name: "kubernetes"},
		{Resource: "crd", Name: "gadgets.example.com"}, {Resource: "apiservices", Name: "v1.apps"}, {Resource: "clusterroles", Name: "system:discovery"},
	} {
		c, err := g.Tier.Resolve(t.Context(), c)
		must(t, err)
		if builtin, _ := resource.Builtin(c.Resource); builtin != c.Resolved {
			t.Errorf("%s is %+v in the table and %+v on the server", c.Resource, builtin, c.Resolved)
		}
		c.Version, _, err = g.Current(t.Context(), c)
		must(t, err)
		c.UID = "" // Only apiservers know it.
		must(t, g.ask(t, observer.Question{Claim: c, Tier: observer.Etcd}).Err())
	}
}

func (w *world) testTwoStores(t *testing.T) {
	made, err := w.a.Client.CoreV1().Events("default").Create(t.Context(), &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: newName()}, InvolvedObject: corev1.ObjectReference{Namespace: "default"},
	}, metav1.CreateOptions{})
	must(t, err)
	event := claimOf(t, "events", made)
	g := newGate(t, w.config(kube.Admin), w.etcdTier(t, storagePrefix))
	g.passes(event)
	g.passes(claimOf(t, "events.events.k8s.io", made))
	g.passes(latest("events"))

	// The same number is another write in the main store, which the Event says nothing about.
	cfg := w.config(kube.Admin)
	cfg.Resources, cfg.Overrides = []string{"configmaps", "events"}, []string{w.override()}
	g = newGate(t, cfg)
	g.want(ask(observer.Claim{Version: event.Version}), observer.VerdictInvalid, "events are kept in another etcd")
	g.passes(event)
	g.passes(observer.Claim{Latest: true})
}

func (w *world) testCanary(t *testing.T) {
	g := newGate(t, w.config(kube.Admin))
	canaries := func() int {
		list, err := w.a.Client.CoordinationV1().Leases("default").List(t.Context(), metav1.ListOptions{})
		must(t, err)
		return len(list.Items)
	}
	ours, tidyOurs, err := g.Canary(t.Context(), "default")
	must(t, err)
	theirs, tidyTheirs, err := serve(t, w.config(kube.Admin)).Canary(t.Context(), "default")
	must(t, err)
	g.passes(ours)
	if tidyOurs(t.Context()); canaries() != 1 {
		t.Errorf("%d Leases are left, want only that of the other instance", canaries())
	}
	g.passes(theirs)
	if tidyTheirs(t.Context()); canaries() != 0 {
		t.Errorf("%d Leases are left, want none", canaries())
	}

	_, _, err = g.Canary(t.Context(), "default")
	must(t, err)
	_, err = w.a.Client.CoordinationV1().Leases("default").Create(t.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "not-ours"}}, metav1.CreateOptions{})
	must(t, err)
	if g.SweepCanaries(t.Context(), "default", time.Now().Add(time.Hour)); canaries() != 1 {
		t.Errorf("%d Leases are left by a sweep, want only the one that is no canary", canaries())
	}

	if _, _, err := g.Canary(t.Context(), "missing"); err == nil || !strings.Contains(err.Error(), "does not exist") {
		t.Errorf("in a missing namespace: %v", err)
	}
	if _, _, err := serve(t, w.config(kube.Dave)).Canary(t.Context(), "default"); err == nil || !strings.Contains(err.Error(), "grant create on leases") {
		t.Errorf("without rights: %v", err)
	}
}
