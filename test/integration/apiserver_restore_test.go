package integration

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/rvobserver/rvobserver/client"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
)

// deleteConfigMap returns the question of the delete.
func (p *plane) deleteConfigMap(t *testing.T, last question) question {
	t.Helper()
	maps := p.writer.Client.CoreV1().ConfigMaps(last.namespace)
	events, err := maps.Watch(t.Context(), metav1.ListOptions{
		ResourceVersion: last.version, FieldSelector: "metadata.name=" + last.name,
	})
	sandboxtest.Must(t, err)
	defer events.Stop()
	sandboxtest.Must(t, maps.Delete(t.Context(), last.name, metav1.DeleteOptions{}))
	last.version, last.expect = (<-events.ResultChan()).Object.(*corev1.ConfigMap).ResourceVersion, "delete"
	return last
}

// program writes ConfigMaps through a client.Recorder.
type program struct {
	*client.Recorder
	maps typedv1.ConfigMapInterface
}

func (p *plane) newProgram(t *testing.T, g gate) program {
	t.Helper()
	service, err := client.New(client.Config{Server: g.service.URL})
	sandboxtest.Must(t, err)
	r := client.NewRecorder(service, observer.Question{Timeout: longTimeout})
	return program{r, typedv1.NewForConfigOrDie(r.Wrap(p.writer.Config(kube.Admin))).ConfigMaps("default")}
}

func (p program) create(t *testing.T, name string) program {
	t.Helper()
	_, err := p.maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	sandboxtest.Must(t, err)
	return p
}

func (p program) delete(t *testing.T, name string) program {
	t.Helper()
	sandboxtest.Must(t, p.maps.Delete(t.Context(), name, metav1.DeleteOptions{}))
	return p
}

func (p program) want(t *testing.T, want error) {
	t.Helper()
	if err := p.Wait(t.Context()); !errors.Is(err, want) {
		t.Errorf("Wait gave %v, want %v", err, want)
	}
}

func TestCacheOutlivesARestore(t *testing.T) {
	needKubernetes(t)
	t.Parallel()
	p := &plane{etcd: sandboxtest.Start(t, sandbox.Options{Size: 1})}
	p.kube = kubetest.Start(t, kube.Options{Etcd: p.etcd.Endpoints()})
	p.writer = p.kube.Replicas[0]
	kubetest.Grant(t, p.kube, kube.Alice, "default", kubetest.Rule("configmaps", "list", "watch"))
	flags := []string{"--kubeconfig", p.writer.Kubeconfig(kube.Admin), "--apiservers", p.writer.URL}
	replica, both := newGate(t, flags...), newGate(t, append(flags, endpoints(p.etcd))...)

	kept := map[string]question{}
	for _, name := range []string{"kept", "overwritten", "removed", "reused", "updated", "updated-again", "deleted"} {
		kept[name] = p.writeConfigMap(t, name, "1")
	}
	p.writeConfigMap(t, "overwritten", "2")
	kept["a delete"], kept["a delete of a reused name"] = p.deleteConfigMap(t, kept["removed"]), p.deleteConfigMap(t, kept["reused"])
	p.writeConfigMap(t, "reused", "2")
	snapshot, err := p.etcd.Snapshot(t.Context())
	sandboxtest.Must(t, err)
	// The replica's own writes must not bring etcd's counter back up to the lost one by themselves.
	const gap = 100
	advance := func(n int) (revision int64) {
		for range n {
			revision = sandboxtest.Put(t, p.etcd, "/filler", "")
		}
		return revision
	}
	advance(gap)
	created := p.writeConfigMap(t, "created", "lost")
	lost := map[string]question{
		"a create":               created,
		"a create, unnamed":      {version: created.version, resource: "cm", namespace: "default"},
		"a create, made again":   p.writeConfigMap(t, "made-again", "lost"),
		"an update":              p.writeConfigMap(t, "updated", "lost"),
		"an update, overwritten": p.writeConfigMap(t, "updated-again", "lost"),
		"a delete":               p.deleteConfigMap(t, kept["deleted"]),
	}
	for _, name := range []string{"updated", "updated-again", "deleted"} {
		delete(kept, name)
	}
	replica.want(t, created, observed())
	both.want(t, created, observed())

	sandboxtest.Must(t, p.etcd.Restore(t.Context(), snapshot, sandbox.RestoreOptions{}))
	wantCached(t, p.writer, "created", "lost")
	both.want(t, created, diverged(p.writer.Addr))
	replica.want(t, created, diverged(p.writer.Addr))
	replica.want(t, question{version: latest, resource: "cm"}, diverged(p.writer.Addr))

	// etcd's counter overtakes the cache, so that audits pass again.
	advance(2 * gap)
	p.writeConfigMap(t, "made-again", "2")
	p.writeConfigMap(t, "updated-again", "2")
	replica.want(t, created, diverged(p.writer.Addr))
	newGate(t, flags...).wantServed(t, created, diverged(p.writer.Addr))
	check := func(t *testing.T, q question, want answer) {
		t.Helper()
		_, args := q.spell()
		wantCheck(t, want, append(args, flags...)...)
		// She may not get, and her rights in one namespace make it a sample.
		wantCheck(t, want, append(args, "--kubeconfig", p.writer.Kubeconfig(kube.Alice))...)
	}
	checkAll := func(t *testing.T) {
		for name, q := range lost {
			t.Run("lost "+name, func(t *testing.T) { check(t, q, diverged(p.writer.Addr)) })
		}
		for name, q := range kept {
			t.Run("kept "+name, func(t *testing.T) { check(t, q, observed()) })
		}
	}
	t.Run("caught up", checkAll)

	sandboxtest.Must(t, p.etcd.Compact(t.Context(), advance(1)))
	stopMoving := p.keepMoving(t)
	check(t, lost["a create, made again"], expired("gone without a delete"))
	delete(lost, "a create, made again")
	delete(lost, "an update, overwritten") // Nothing tells it from one that was kept.
	t.Run("compacted", checkAll)
	stopMoving()

	// A restart rebuilds the cache.
	kubetest.Restart(t, p.writer)
	both.want(t, kept["kept"], observed())
	both.want(t, lost["an update"], mismatch())
	replica.want(t, p.writeConfigMap(t, "new", "1"), observed())
}

// TestPrintedObjectIsGone tells an object that a restore lost from one that was deleted.
func TestPrintedObjectIsGone(t *testing.T) {
	needKubernetes(t)
	t.Parallel()
	p := &plane{etcd: sandboxtest.Start(t, sandbox.Options{Size: 1})}
	p.writer = kubetest.Start(t, kube.Options{Etcd: p.etcd.Endpoints()}).Replicas[0]
	flags := []string{"--kubeconfig", p.writer.Kubeconfig(kube.Admin), "--apiservers", p.writer.URL}
	gates := map[string]gate{"apiserver": newGate(t, flags...), "both tiers": newGate(t, append(flags, endpoints(p.etcd))...)}
	wantOfEach := func(t *testing.T, printed string, want answer) {
		t.Helper()
		for name, g := range gates {
			t.Run(name, func(t *testing.T) { g.want(t, question{input: printed}, want) })
		}
	}
	labelled := func(name string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {app: shop}}}`, name)
	}
	prune := func(t *testing.T, keep string) string {
		t.Helper()
		return kubetest.Kubectl(t, p.writer, "---\n"+labelled(keep), "apply", "--validate=false", "-f", "-", "-o", "json",
			"--prune", "-l", "app=shop", "--prune-allowlist=core/v1/ConfigMap")
	}
	compact := func(t *testing.T) {
		t.Helper()
		sandboxtest.Must(t, p.etcd.Compact(t.Context(), sandboxtest.Put(t, p.etcd, "/filler", "")))
	}

	p.writeConfigMap(t, "updated", "old")
	p.writeConfigMap(t, "undeleted", "old")
	p.apply(t, labelled("old-release"), "json")
	p.writeConfigMap(t, "to-delete", "old")
	newProgram := func() program { return p.newProgram(t, gates["apiserver"]) }
	kept := newProgram().create(t, "stays").create(t, "goes").delete(t, "goes").create(t, "is-overwritten")
	p.writeConfigMap(t, "is-overwritten", "2")
	snapshot, err := p.etcd.Snapshot(t.Context())
	sandboxtest.Must(t, err)
	created := p.apply(t, configMap("created", "lost"), "json")
	madeAgain := p.apply(t, configMap("made-again", "lost"), "json")
	updated := p.apply(t, configMap("updated", "lost"), "json")
	deleted := p.kubectl(t, "delete --raw /api/v1/namespaces/default/configmaps/undeleted")
	creator, deleter := newProgram().create(t, "recorded"), newProgram().delete(t, "to-delete")
	p.writer.Kill()
	sandboxtest.Must(t, p.etcd.Restore(t.Context(), snapshot, sandbox.RestoreOptions{BumpRevision: 1_000_000}))
	kubetest.Restart(t, p.writer)

	t.Run("a lost create", func(t *testing.T) { wantOfEach(t, created, expired()) })
	t.Run("a lost update", func(t *testing.T) { wantOfEach(t, updated, mismatch()) })
	t.Run("a lost delete", func(t *testing.T) { wantOfEach(t, deleted, mismatch()) })
	t.Run("a lost create whose name is used again", func(t *testing.T) {
		p.writeConfigMap(t, "made-again", "another")
		wantOfEach(t, madeAgain, expired())
		newGate(t, endpoints(p.etcd)).want(t, question{input: madeAgain, tier: "etcd"}, expired())
		// This delete is of another object.
		p.kubectl(t, "delete configmap made-again")
		wantOfEach(t, madeAgain, expired())
	})
	t.Run("a recorder", func(t *testing.T) {
		creator.create(t, "after").want(t, observer.ErrExpired)
		deleter.want(t, observer.ErrMismatch)
		kept.create(t, "after-too").want(t, nil)
	})
	t.Run("deleted later", func(t *testing.T) {
		printed := p.apply(t, configMap("short-lived", "1"), "json")
		p.kubectl(t, "delete configmap short-lived")
		wantOfEach(t, printed, observed())
		compact(t)
		wantOfEach(t, printed, observed())
	})
	t.Run("overwritten, on etcd alone", func(t *testing.T) {
		printed := p.apply(t, configMap("overwritten", "1"), "json")
		p.writeConfigMap(t, "overwritten", "2")
		compact(t)
		newGate(t, endpoints(p.etcd)).want(t, question{input: printed, tier: "etcd"}, observed())
	})
	// kubectl prints a pruned object as it was last written, here before all the history that is left.
	t.Run("pruned", func(t *testing.T) {
		printed := prune(t, "new-release")
		wantOfEach(t, printed, observed("2 of 2 items"))
		compact(t)
		wantOfEach(t, printed, observed("2 of 2 items"))
	})
}
