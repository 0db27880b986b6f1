package apiserver_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
	"github.com/rvobserver/rvobserver/versioner"
)

func (w *world) testStaleCache(t *testing.T) {
	g := w.warmGate(t)
	doomed, old := w.put(t, newName()), w.put(t, newName())
	g.passes(old)
	w.b.HoldWatches()
	write := w.put(t, old.Name)
	deleted := w.remove(t, doomed)
	must(t, w.b.Ready(t.Context()))

	for _, c := range []observer.Claim{write, unnamed(write), deleted, asItStands(write)} {
		g.want(ask(c), observer.VerdictTimeout, w.b.Addr+" is behind", observed, behind)
	}
	g.passes(old)
	g.want(observer.Question{Claim: write, Quorum: observer.Quorums{APIServer: 1}}, observer.VerdictObserved, "1 of 2")

	// These go on to other proofs once the cache has blocked their reads for 3 s.
	items := []observer.Item{{latest("configmaps")}, {expecting(observer.ExpectReached, write)}, {asItStands(deleted)}}
	// The stale replica's late read raises the target, and on a busy machine the deadline may find the other one following it.
	timeout := 6 * brief
	sandboxtest.Eventually(t, func() (err error) {
		for _, item := range g.ObserveItems(t.Context(), observer.Question{Timeout: timeout}, items).Items {
			if item.Verdict != observer.VerdictTimeout {
				t.Fatalf("%s %s: %s: %s", item.Expect, item.ResourceVersion, item.Verdict, item.Message)
			}
			err = errors.Join(err, differs(item, observer.VerdictTimeout, "", []observer.State{observed, behind}))
		}
		timeout += brief
		return err
	})

	waiting := make(chan observer.Report)
	go func() { waiting <- g.ObserveItems(t.Context(), observer.Question{Timeout: patience}, items) }()
	w.b.ReleaseWatches()
	g.passes(write)
	must(t, (<-waiting).Err())
}

func (w *world) testCutOff(t *testing.T) {
	g := w.warmGate(t)
	w.b.Etcd.Hold()
	write := w.put(t, newName())
	g.want(ask(write), observer.VerdictTimeout, w.b.Addr+" is behind", observed, behind)
	g.want(ask(latest("configmaps")), observer.VerdictTimeout, w.b.Addr+" is behind", observed, behind)
	sandboxtest.Eventually(t, func() error {
		q := stopping(w.a.Addr)
		q.Timeout = 3 * brief
		return differs(g.ask(t, q), observer.VerdictTimeout, "/readyz", []observer.State{observer.StateStopping, observer.StateUnready})
	})
	g.want(stopping(w.b.Addr), observer.VerdictObserved, "")
	w.b.Etcd.Release()
	g.passes(write)
}

func (w *world) testRestart(t *testing.T) {
	g := w.warmGate(t)
	overwritten := w.put(t, newName())
	write := w.put(t, overwritten.Name)
	g.passes(write)

	w.b.Kill()
	sandboxtest.Eventually(t, func() error {
		if !slices.ContainsFunc(g.Feeds(), func(f tier.FeedStatus) bool { return f.Resource == "configmaps" && !f.Up }) {
			return errors.New("the end of the connection has not reached the service")
		}
		return nil
	})
	g.want(ask(write), observer.VerdictTimeout, "", observed, observer.StateUnreachable)
	g.want(stopping(w.b.Addr), observer.VerdictObserved, "")
	waiting := make(chan [2]observer.Report)
	go func() { waiting <- g.both(observer.Question{Claim: write, Timeout: 3 * patience}) }()
	kubetest.Restart(t, w.b)
	for _, r := range <-waiting {
		if must(t, r.Err()); r.Tiers[0].Members[1].Evidence != observer.ByState {
			t.Errorf("the restarted replica shows %+v, want the state", r.Tiers[0].Members[1])
		}
	}
	g.want(ask(overwritten), observer.VerdictExpired, "expect=reached", observed, observer.StateExpired)
	g.want(ask(unnamed(write)), observer.VerdictExpired, "--name", observed, observer.StateExpired)
	g.passes(expecting(observer.ExpectReached, overwritten))
}

// A restore would undo the writes of other tests, so this one has servers of its own.
func testRestore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	toB := linkTo(t, w.b)
	cfg := w.config(kube.Admin)
	cfg.Replicas[1] = toB.Addr()
	g := newGate(t, cfg)
	g.passes(w.put(t, newName()))
	snapshot, err := w.etcd.Snapshot(t.Context())
	must(t, err)
	// The replicas' own writes must not catch up with the lost ones.
	for range 200 {
		sandboxtest.Put(t, w.etcd, "/padding", "")
	}
	lost := w.put(t, newName())
	g.passes(lost)

	// While its etcd is away, a cache proves nothing: that may be a restore.
	w.etcd.Member(0).Kill()
	sandboxtest.Eventually(t, func() error {
		return differs(g.ask(t, observer.Question{Claim: lost, Timeout: brief}), observer.VerdictTimeout, "its etcd does not answer", nil)
	})
	must(t, w.etcd.Restore(t.Context(), snapshot, sandbox.RestoreOptions{}))
	for _, c := range []observer.Claim{lost, unnamed(lost), expecting(observer.ExpectReached, lost), latest("configmaps")} {
		g.want(ask(c), observer.VerdictDiverged, "restart this replica")
	}
	bothDiverged := func() error {
		if feeds := g.Feeds(); feeds[0].State != diverged || feeds[1].State != diverged {
			return fmt.Errorf("the feeds are %+v", feeds)
		}
		return nil
	}
	sandboxtest.Eventually(t, bothDiverged)

	// etcd's counter passes the lost version, and the connection breaks: the cache is still the old one.
	for range 400 {
		sandboxtest.Put(t, w.etcd, "/padding", "")
	}
	toB.Cut()
	sandboxtest.Eventually(t, func() error {
		if restarts := g.Feeds()[1].Restarts; len(restarts) == 0 {
			return fmt.Errorf("the feed has not restarted")
		}
		return bothDiverged()
	})

	w.a.Kill()
	w.b.Kill()
	kubetest.Restart(t, w.a)
	kubetest.Restart(t, w.b)
	g.passes(w.put(t, newName()))
	g.want(ask(lost), observer.VerdictMismatch, "as after a restore")
}

// A replica restarts before etcd's counter has caught up, and is next heard from after that.
// Its cache then stands as high as the old one did, and has a history that goes as far back.
func testCacheRebuiltSoonAfterARestore(t *testing.T) {
	t.Parallel()
	tools.Need(t, "kube-apiserver")
	etcd := sandboxtest.Start(t, sandbox.Options{Size: 1})
	replica := kubetest.Start(t, kube.Options{Etcd: etcd.Endpoints()}).Replicas[0]
	toReplica := linkTo(t, replica)
	g := newGate(t, apiserver.Config{REST: replica.Config(kube.Admin), Replicas: []string{toReplica.Addr()}, Resources: []string{"configmaps"}})
	writeAfter := func(padding int) observer.Claim {
		for range padding {
			sandboxtest.Put(t, etcd, "/padding", "")
		}
		made, err := replica.Client.CoreV1().ConfigMaps("default").Create(t.Context(),
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: newName()}}, metav1.CreateOptions{})
		must(t, err)
		version, err := versioner.Parse(made.ResourceVersion)
		must(t, err)
		return observer.Claim{Version: version, Resource: "configmaps", Namespace: "default", Name: made.Name}
	}
	g.passes(writeAfter(0))
	snapshot, err := etcd.Snapshot(t.Context())
	must(t, err)
	lost := writeAfter(200)
	g.passes(lost)
	must(t, etcd.Restore(t.Context(), snapshot, sandbox.RestoreOptions{}))
	sandboxtest.Eventually(t, func() error {
		return differs(g.ask(t, observer.Question{Claim: lost, Timeout: brief}), observer.VerdictDiverged, "restart this replica", nil)
	})

	toReplica.Hold()
	replica.Kill()
	kubetest.Restart(t, replica)
	written := writeAfter(400)
	toReplica.Cut()
	toReplica.Release()
	sandboxtest.Eventually(t, func() error {
		return g.ask(t, observer.Question{Claim: written, Timeout: brief}).Err()
	})
}
