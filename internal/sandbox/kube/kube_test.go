package kube_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

func create(t *testing.T, r *kube.Replica, name string) {
	t.Helper()
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := r.Client.CoreV1().ConfigMaps("default").Create(t.Context(), object, metav1.CreateOptions{})
	sandboxtest.Must(t, err)
}

// inCache reads the replica's cache, and inEtcd reads through it.
func inCache(t *testing.T, r *kube.Replica, name string) error {
	_, err := r.Client.CoreV1().ConfigMaps("default").Get(t.Context(), name, metav1.GetOptions{ResourceVersion: "1"})
	return err
}

func inEtcd(t *testing.T, r *kube.Replica, name string) error {
	_, err := r.Client.CoreV1().ConfigMaps("default").Get(t.Context(), name, metav1.GetOptions{})
	return err
}

func TestReplicas(t *testing.T) {
	tools.Need(t, "kube-apiserver")
	etcd := sandboxtest.Start(t, sandbox.Options{Size: 1})
	c := kubetest.Start(t, kube.Options{Etcd: etcd.Endpoints(), Replicas: 2})
	a, b := c.Replicas[0], c.Replicas[1]

	t.Run("held watches give stale reads while readyz passes", func(t *testing.T) {
		b.HoldWatches()
		defer b.ReleaseWatches()
		create(t, a, "late")
		sandboxtest.Eventually(t, func() error { return inCache(t, a, "late") })
		sandboxtest.Must(t, inEtcd(t, b, "late"))
		sandboxtest.Must(t, b.Ready(t.Context()))
		if err := inCache(t, b, "late"); !apierrors.IsNotFound(err) {
			t.Errorf("cached read on the held replica: got %v, want not found", err)
		}
		b.ReleaseWatches()
		sandboxtest.Eventually(t, func() error { return inCache(t, b, "late") })
	})

	t.Run("a dropped event is missing from one cache, and later ones arrive", func(t *testing.T) {
		b.DropEvent("/registry/configmaps/default/dropped")
		create(t, a, "dropped")
		create(t, a, "after-dropped")
		sandboxtest.Eventually(t, func() error { return errors.Join(inCache(t, a, "dropped"), inCache(t, b, "after-dropped")) })
		if err := inCache(t, b, "dropped"); !apierrors.IsNotFound(err) {
			t.Errorf("cached read of the dropped object: got %v, want not found", err)
		}
	})

	t.Run("an altered event puts another object in one cache", func(t *testing.T) {
		b.AlterEvent("/registry/configmaps/default/real", "real", "fake")
		create(t, a, "real")
		sandboxtest.Eventually(t, func() error { return errors.Join(inCache(t, a, "real"), inCache(t, b, "fake")) })
		sandboxtest.Must(t, inEtcd(t, b, "real"))
	})

	t.Run("a grant opens one namespace to one user", func(t *testing.T) {
		kubetest.Grant(t, c, kube.Alice, "default", kubetest.Rule("configmaps", "list"))
		for _, user := range []kube.User{kube.Alice, kube.Bob} {
			for _, namespace := range []string{"default", "kube-system"} {
				_, err := kubernetes.NewForConfigOrDie(b.Config(user)).CoreV1().ConfigMaps(namespace).List(t.Context(), metav1.ListOptions{})
				if allowed := user == kube.Alice && namespace == "default"; (err == nil) != allowed {
					t.Errorf("%s in %s: got %v, want allowed %t", user, namespace, err, allowed)
				}
			}
		}
	})

	t.Run("a custom resource comes, goes and comes again", func(t *testing.T) {
		widgets := kubetest.CRD{Kind: "Widget"}
		kubetest.CreateCRD(t, widgets, a, b)
		_, err := b.Dynamic.Resource(widgets.Resource()).Namespace("default").Create(t.Context(), widgets.Object("w"), metav1.CreateOptions{})
		sandboxtest.Must(t, err)
		if got := kubetest.Kubectl(t, a, "", "get", "widgets", "-o", "name"); got != "widget.example.com/w\n" {
			t.Errorf("kubectl listed %q", got)
		}
		kubetest.DeleteCRD(t, widgets, a)
		kubetest.CreateCRD(t, widgets, a)
		if got := kubetest.Kubectl(t, a, "", "get", "widgets", "-o", "name"); got != "" {
			t.Errorf("kubectl still listed %q", got)
		}
	})

	t.Run("a cache outlives a restore, until its replica restarts", func(t *testing.T) {
		snapshot, err := etcd.Snapshot(t.Context())
		sandboxtest.Must(t, err)
		create(t, a, "lost")
		sandboxtest.Eventually(t, func() error { return inCache(t, b, "lost") })
		sandboxtest.Must(t, etcd.Restore(t.Context(), snapshot, sandbox.RestoreOptions{}))
		sandboxtest.Eventually(t, func() error {
			if err := inEtcd(t, b, "lost"); !apierrors.IsNotFound(err) {
				return fmt.Errorf("etcd did not lose the write: %w", err)
			}
			return nil
		})
		sandboxtest.Must(t, inCache(t, b, "lost"))

		kubetest.Restart(t, b)
		if err := inCache(t, b, "lost"); !apierrors.IsNotFound(err) {
			t.Errorf("cached read after the restart: got %v, want not found", err)
		}
	})
}

func TestAStoppedReplicaLeavesTheEndpointSlice(t *testing.T) {
	kubetest.Isolated(t, func(t *testing.T) {
		etcd := sandboxtest.Start(t, sandbox.Options{Size: 1})
		c := kubetest.StartDiscoverable(t, kube.Options{Etcd: etcd.Endpoints(), Replicas: 2})
		c.Replicas[1].Stop()
		kubetest.WaitListed(t, c.Replicas[0], c.Replicas[0])
	})
}

func TestAFailedStartShowsTheLog(t *testing.T) {
	tools.Need(t, "kube-apiserver")
	etcd := sandboxtest.Start(t, sandbox.Options{Size: 1})
	_, err := kube.Start(t.Context(), kube.Options{Etcd: etcd.Endpoints(), Flags: []string{"--no-such-flag"}})
	if err == nil || !strings.Contains(err.Error(), "unknown flag: --no-such-flag") {
		t.Errorf("got %v, want the apiserver's own complaint", err)
	}
}

func TestStartSaysWhatIsMissing(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("PATH", "")
	t.Setenv("KUBEBUILDER_ASSETS", "")
	etcd := []string{"http://127.0.0.1:0"}
	for want, options := range map[string]kube.Options{
		"needs an endpoint":      {},
		"1 hosts for 2 replicas": {Etcd: etcd, Replicas: 2, Hosts: []string{"127.0.0.1"}},
		"make tools":             {Etcd: etcd},
	} {
		if _, err := kube.Start(t.Context(), options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
