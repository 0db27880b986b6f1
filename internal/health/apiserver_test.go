package health_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
)

func TestAPIServers(t *testing.T) {
	tools.Need(t, "kube-apiserver")
	t.Parallel()
	store := sandboxtest.Start(t, sandbox.Options{Size: 1})
	c := kubetest.Start(t, kube.Options{Etcd: store.Endpoints(), Replicas: 2})
	first, second := c.Replicas[0], c.Replicas[1]
	connectAs := func(t *testing.T, user kube.User, resources ...string) watched {
		return connect(t, health.Config{Resources: resources}, func(l tier.Listener) (observer.Tier, error) {
			return apiserver.New(apiserver.Config{REST: first.Config(user), Replicas: c.URLs(), Resources: resources, Listener: l})
		})
	}
	object := metav1.ObjectMeta{GenerateName: "a-"}
	write := func(t *testing.T) {
		_, err := first.Client.CoreV1().Secrets("default").Create(t.Context(), &corev1.Secret{ObjectMeta: object}, metav1.CreateOptions{})
		sandboxtest.Must(t, err)
	}

	t.Run("a quiet resource has no lag", func(t *testing.T) {
		w := connectAs(t, kube.Admin, "secret").run()
		_, err := first.Client.CoreV1().ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: object}, metav1.CreateOptions{})
		sandboxtest.Must(t, err)
		w.stayLevel(8 * time.Second)
	})
	t.Run("a held replica lags", func(t *testing.T) {
		w := connectAs(t, kube.Admin, "secrets").run()
		second.HoldWatches()
		defer second.ReleaseWatches()
		w.lagsBehind(second.Addr, func() { write(t) })
		w.awaitState(second.Addr, observer.StateBehind)
		second.ReleaseWatches()
		if s := w.awaitLevel(); len(s.Divergences) > 0 {
			t.Errorf("want no divergence: %+v", s)
		}
	})
	t.Run("replicas that are all held are not healthy", func(t *testing.T) {
		w := connectAs(t, kube.Admin, "secrets").run()
		for _, r := range c.Replicas {
			r.HoldWatches()
			defer r.ReleaseWatches()
		}
		write(t)
		written := time.Now()
		s := w.await("none current", func(s health.Status) bool { return s.Tiers[0].Current == 0 && !s.Healthy })
		t.Logf("%v after the write: %+v", time.Since(written), member(s, first.Addr))
		first.ReleaseWatches()
		second.ReleaseWatches()
		w.awaitLevel()
	})
	t.Run("with no resource, an account without the rights is told which", func(t *testing.T) {
		w := connectAs(t, kube.Alice)
		w.Apply(health.Settings{Timeout: sandboxtest.Patience})
		s := w.Survey(t.Context(), health.SurveyOptions{})
		if m := member(s, first.Addr); s.Healthy || m.State != observer.StateDenied || !strings.Contains(m.Message, "list and watch on leases") {
			t.Errorf("want the right named: %+v", s)
		}
	})
	kubetest.Grant(t, c, kube.Alice, "kube-system", kubetest.Rule("leases.coordination.k8s.io", "list", "watch"))
	t.Run("with no resource, replicas are measured on their Leases", func(t *testing.T) {
		w := connectAs(t, kube.Alice).run()
		if r := w.observer.Observe(t.Context(), observer.Question{Claim: observer.Claim{Latest: true}}); r.Verdict != observer.VerdictInvalid {
			t.Errorf("want a question without a resource refused: %+v", r)
		}
		second.HoldWatches()
		defer second.ReleaseWatches()
		w.awaitState(second.Addr, observer.StateBehind)
		second.ReleaseWatches()
		w.awaitLevel()

		second.Etcd.Hold()
		defer second.Etcd.Release()
		t.Log(member(w.awaitState(second.Addr, observer.StateBehind), second.Addr).Message)
		second.Etcd.Release()
		w.awaitLevel()
	})
	t.Run("with no resource, the scrub compares those Leases", func(t *testing.T) {
		w := connectAs(t, kube.Alice)
		w.Apply(health.Settings{ScrubInterval: time.Hour})
		s := w.run().await("a scrub", func(s health.Status) bool { return !s.Scrub.LastSuccess.IsZero() })
		if s.Scrub.Verdict != observer.VerdictEqual || s.Scrub.Compared == 0 {
			t.Errorf("got %+v", s.Scrub)
		}
	})
	t.Run("with no resource, the Leases of nodes are not watched", func(t *testing.T) {
		w := connectAs(t, kube.Admin).run()
		const writes = 50
		for range writes {
			leases := first.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
			_, err := leases.Create(t.Context(), &coordinationv1.Lease{ObjectMeta: object}, metav1.CreateOptions{})
			sandboxtest.Must(t, err)
		}
		// The next event is an identity Lease's, and any that the watch was to show of those comes before it.
		before := member(w.Status(), first.Addr).Watch.Events
		s := w.await("a renewal", func(s health.Status) bool { return member(s, first.Addr).Watch.Events > before })
		if len(s.Tiers) != 1 || member(s, first.Addr).Watch.Events >= writes || !s.Healthy {
			t.Errorf("want one healthy watch, of kube-system: %+v", s)
		}
	})
	t.Run("with no resource, Leases are compared wherever they are watched", func(t *testing.T) {
		w := connectAs(t, kube.Admin).run()
		for _, namespace := range []string{"default", "", "kube-system"} {
			sandboxtest.Must(t, w.latestOf("leases", namespace).Err())
		}
		if s := w.awaitLevel(); len(s.Tiers) != 1 {
			t.Errorf("want one row for the Leases: %+v", s)
		}
	})
	t.Run("a resource is compared in the one namespace where it may be watched", func(t *testing.T) {
		kubetest.Grant(t, c, kube.Alice, "kube-public", kubetest.Rule("configmaps", "get", "list", "watch"))
		w := connectAs(t, kube.Alice).run()
		sandboxtest.Must(t, w.latestOf("configmaps", "kube-public").Err())
		if s := w.awaitLevel(); len(s.Tiers) != 1 {
			t.Errorf("want no row for that namespace: %+v", s)
		}

		second.DropEvent("/registry/configmaps/kube-public/lost")
		for _, name := range []string{"lost", "later"} {
			kubetest.Kubectl(t, first, "", "create", "configmap", name, "-n", "kube-public")
		}
		defer kubetest.Kubectl(t, first, "", "delete", "configmap", "lost", "-n", "kube-public")
		w = connectAs(t, kube.Alice).run() // No watch of this one has seen the loss.
		if r := w.latestOf("configmaps", "kube-public"); r.Verdict != observer.VerdictDiverged {
			t.Errorf("got %s: %s", r.Verdict, r.Message)
		}
		if text, err := json.Marshal(w.Status()); err != nil || w.Status().Healthy || strings.Contains(string(text), "kube-public") {
			t.Errorf("want it unhealthy, without the caller's words: %s %v", text, err)
		}
	})
	t.Run("a refused question pages nobody and is not quoted", func(t *testing.T) {
		w := connectAs(t, kube.Alice).run()
		r := w.observer.Observe(t.Context(), observer.Question{
			Claim: observer.Claim{Version: 5, Resource: "secrets", Namespace: "marked", Name: "marked"}, Timeout: sandboxtest.Patience,
		})
		w.Record(r)
		s := w.awaitLevel()
		if text, err := json.Marshal(s); err != nil || strings.Contains(string(text), "marked") || !strings.Contains(string(text), "denied") {
			t.Errorf("want the refusal, without the caller's words: %s %v", text, err)
		}
	})
	t.Run("the canary passes and leaves nothing", func(t *testing.T) {
		w := connectAs(t, kube.Admin, "secrets")
		if r := w.Canary(t.Context(), observer.Question{Timeout: sandboxtest.Patience}); !r.OK || len(r.Items) != 2 {
			t.Errorf("want a yes for the Lease and for secrets: %+v", r)
		}
		left, err := first.Client.CoordinationV1().Leases(health.DefaultCanaryNamespace).List(t.Context(), metav1.ListOptions{})
		if err != nil || len(left.Items) > 0 {
			t.Errorf("left behind: %v %v", left, err)
		}
	})
}
