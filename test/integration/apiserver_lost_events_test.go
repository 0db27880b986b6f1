package integration

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

// TestLostEvents has one replica's cache miss a write and move on, so that its position is current.
func TestLostEvents(t *testing.T) {
	needKubernetes(t)
	t.Parallel()
	p := &plane{etcd: startNotifying(t, sandbox.Options{Size: 1})}
	p.kube = kubetest.Start(t, kube.Options{Etcd: p.etcd.Endpoints(), Replicas: 2})
	p.writer, p.other = p.kube.Replicas[0], p.kube.Replicas[1]

	t.Run("the status shows it unasked", p.testLostEventInStatus)
	t.Run("latest and stopping", p.testLostEventFailsLatest)
	t.Run("other questions pass with a warning", p.testLostEventWarns)
	t.Run("the Status of the delete", p.testLostDeleteStatus)
	t.Run("the deleted name", p.testLostDeleteByName)
	t.Run("the created object", p.testLostCreate)
	t.Run("an update", p.testLostUpdate)
	t.Run("a custom resource", p.testLostCustomEvent)
	t.Run("every replica misses the delete", p.testDeleteLostEverywhere)
	t.Run("writing the objects again ends it", p.testLostEventRewritten)
	t.Run("a restart ends it", p.testLostEventRestart)
	t.Run("without the right to get", p.testLostEventWithoutGet)
	t.Run("diff", p.testDiffOfCaches)
	t.Run("the command compares the caches", p.testLostEventBeforeTheQuestion)
	t.Run("diff of a stale cache", p.testDiffOfStaleCache)
	t.Run("diff under writes", p.testDiffUnderWrites)
	t.Run("a service that starts later, and status", p.testLostEventBeforeTheStart)
	t.Run("a scrub", p.testScrubOfCaches)
	t.Run("another object at the same version", p.testOtherObjectAtVersion)
	// These leave many objects behind.
	t.Run("diff of what every replica missed", p.testDiffOfCommonLoss)
	t.Run("a restore", p.testRestoreUnderRunningReplicas)
}

func configMapKey(name string) string { return "/registry/configmaps/default/" + name }

func latestOf(name string) question {
	return question{version: latest, resource: "cm", namespace: "default", name: name}
}

// watching starts a service, and returns once it watches the resource on both replicas.
func (p *plane) watching(t *testing.T, user kube.User, resource string) gate {
	t.Helper()
	// The first scrub could find a loss before the watches do.
	service := harness.Serve(t, append(p.flags(user), "--resource", resource, "--scrub-interval=0")...)
	g := gate{flags: p.flags(user), service: service}
	p.waitStatus(t, g, health.StateCurrent)
	return g
}

// waitStatus waits until the status has the other replica in that state, and the writer current.
func (p *plane) waitStatus(t *testing.T, g gate, other observer.State) (status health.Status) {
	t.Helper()
	want := states{p.writer.Addr: health.StateCurrent, p.other.Addr: other}
	sandboxtest.Eventually(t, func() error {
		status = g.service.Status(t)
		ok := len(status.Tiers) > 0 && status.Healthy == (other == health.StateCurrent)
		for _, tier := range status.Tiers {
			for _, m := range tier.Members {
				ok = ok && m.State == want[m.Name]
			}
		}
		if !ok {
			return fmt.Errorf("want %v, and the status is %+v", want, status)
		}
		return nil
	})
	return status
}

// put is writeConfigMap without kubectl, which is slow to start.
func (p *plane) put(t *testing.T, name, value string) question {
	t.Helper()
	object, err := p.writer.Client.CoreV1().ConfigMaps("default").Apply(t.Context(),
		corev1apply.ConfigMap(name, "default").WithData(map[string]string{"value": value}), metav1.ApplyOptions{FieldManager: "test", Force: true})
	sandboxtest.Must(t, err)
	return question{version: object.ResourceVersion, resource: "cm", namespace: "default", name: name}
}

// settle writes a ConfigMap and waits for it in both caches, which then are past every earlier write.
func (p *plane) settle(t *testing.T) question {
	t.Helper()
	value := rand.Text()
	write := p.put(t, "later", value)
	sandboxtest.Eventually(t, func() error {
		for _, r := range p.kube.Replicas {
			if got := cachedValue(t, r, "later"); got != value {
				return fmt.Errorf("the cache of %s has later=%q, want %q", r.Addr, got, value)
			}
		}
		return nil
	})
	return write
}

// putMany makes more ConfigMaps than a question reads, and than a page holds.
func (p *plane) putMany(t *testing.T, prefix string) {
	t.Helper()
	var creating errgroup.Group
	creating.SetLimit(16)
	for i := range 501 {
		creating.Go(func() error {
			object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(prefix, i)}, Data: map[string]string{"value": "1"}}
			_, err := p.writer.Client.CoreV1().ConfigMaps("default").Create(t.Context(), object, metav1.CreateOptions{})
			return err
		})
	}
	sandboxtest.Must(t, creating.Wait())
	p.settle(t)
}

// purge writes and deletes the ConfigMaps, which takes them out of every cache, right or wrong.
func (p *plane) purge(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		p.put(t, name, "purged")
		sandboxtest.Must(t, p.writer.Client.CoreV1().ConfigMaps("default").Delete(t.Context(), name, metav1.DeleteOptions{}))
	}
	p.settle(t)
}

// loss is a delete of the ConfigMap "deleted" and a create of "created", both missed by the other replica.
type loss struct {
	// status and created are what kubectl printed.
	status, created string
	// later is a write that both replicas have seen since.
	later question
}

// lose causes a loss. The caller defers repair, since the test's context has ended by the time of a cleanup.
func (p *plane) lose(t *testing.T) (l loss, repair func()) {
	t.Helper()
	p.put(t, "deleted", "1")
	p.settle(t)
	p.other.DropEvent(configMapKey("deleted"))
	p.other.DropEvent(configMapKey("created"))
	l.status = p.kubectl(t, "delete --raw /api/v1/namespaces/default/configmaps/deleted")
	l.created = p.apply(t, configMap("created", "1"), "json")
	l.later = p.settle(t)
	wantCached(t, p.other, "deleted", "1")
	wantCached(t, p.other, "created", "")
	return l, func() { p.purge(t, "deleted", "created") }
}

// wantOtherBlamed wants the other replica diverged, and no word against the writer.
func (p *plane) wantOtherBlamed(t *testing.T, g gate, q question) {
	t.Helper()
	for way, r := range g.want(t, q, diverged(p.other.Addr)) {
		if m := member(r, p.writer.Addr); m.State == observer.StateDiverged {
			t.Errorf("%s: the replica that is right is blamed too: %s", way, r.Message)
		}
	}
}

func wantWarning(t *testing.T, all reports, part string) {
	t.Helper()
	for way, r := range all {
		if !strings.Contains(strings.Join(r.Warnings, "\n"), part) {
			t.Errorf("%s: no warning has %q: %q", way, part, r.Warnings)
		}
	}
}

func (p *plane) testLostEventInStatus(t *testing.T) {
	g := p.watching(t, kube.Admin, "cm")
	_, repair := p.lose(t)
	defer repair()
	p.waitStatus(t, g, observer.StateDiverged)
	for _, target := range []string{"/v1/status", "/metrics"} {
		if body := g.service.Get(t, target).Body; strings.Contains(body, "default/deleted") || strings.Contains(body, "default/created") {
			t.Errorf("%s names an object: %s", target, body)
		}
	}
}

func (p *plane) testLostEventFailsLatest(t *testing.T) {
	g := p.watching(t, kube.Admin, "cm").viaService()
	_, repair := p.lose(t)
	defer repair()
	p.waitStatus(t, g, observer.StateDiverged)
	p.wantOtherBlamed(t, g, question{version: latest})
	p.wantOtherBlamed(t, g, question{version: latest, resource: "cm", namespace: "default"})
	g.want(t, question{version: latest, stopping: p.writer.Addr}, diverged(p.other.Addr, "do not stop"))
	g.want(t, question{version: latest, stopping: p.other.Addr}, observed("safe to stop"))
}

func (p *plane) testLostEventWarns(t *testing.T) {
	g := p.watching(t, kube.Admin, "cm").viaService()
	l, repair := p.lose(t)
	defer repair()
	p.waitStatus(t, g, observer.StateDiverged)
	for _, q := range []question{l.later, latestOf("later"), {version: latest, resource: "cm", namespace: "kube-system"}} {
		wantWarning(t, g.want(t, q, observed("2 of 2")), p.other.Addr)
	}
}

// The next three start their service after the loss, so that only the question can find it.

func (p *plane) testLostDeleteStatus(t *testing.T) {
	l, repair := p.lose(t)
	defer repair()
	p.wantOtherBlamed(t, newGate(t, p.flags(kube.Admin)...), question{input: l.status})
	p.wantOtherBlamed(t, newGate(t, append(p.flags(kube.Admin), endpoints(p.etcd))...), question{input: l.status})
}

func (p *plane) testLostDeleteByName(t *testing.T) {
	_, repair := p.lose(t)
	defer repair()
	g := newGate(t, p.flags(kube.Admin)...)
	q := latestOf("deleted")
	for _, q.expect = range []string{"any", "delete"} {
		p.wantOtherBlamed(t, g, q)
	}
}

func (p *plane) testLostCreate(t *testing.T) {
	l, repair := p.lose(t)
	defer repair()
	g := newGate(t, p.flags(kube.Admin)...)
	p.wantOtherBlamed(t, g, question{input: l.created})
	p.wantOtherBlamed(t, g, about(t, "cm", l.created))
	p.wantOtherBlamed(t, g, latestOf("created"))
}

func (p *plane) testLostUpdate(t *testing.T) {
	g := p.watching(t, kube.Admin, "cm")
	p.writeConfigMap(t, "updated", "old")
	p.settle(t)
	defer p.purge(t, "updated")
	p.other.DropEvent(configMapKey("updated"))
	printed := p.apply(t, configMap("updated", "new"), "json")
	p.settle(t)
	wantCached(t, p.other, "updated", "old")

	p.waitStatus(t, g, observer.StateDiverged)
	p.wantOtherBlamed(t, g, question{input: printed})
	p.wantOtherBlamed(t, g, latestOf("updated"))
}

func (p *plane) testLostCustomEvent(t *testing.T) {
	crd := kubetest.CRD{Kind: "Widget"}
	kubetest.CreateCRD(t, crd, p.writer, p.other)
	defer kubetest.DeleteCRD(t, crd, p.writer)
	g := p.watching(t, kube.Admin, "widgets.example.com")
	p.other.DropEvent("/registry/example.com/widgets/default/missed")
	missed := p.createCustom(t, crd, "missed")
	p.createCustom(t, crd, "later")

	p.waitStatus(t, g, observer.StateDiverged)
	p.wantOtherBlamed(t, g, question{input: missed})
}

// The caches agree with each other here, so only etcd shows them to be wrong.
func (p *plane) testDeleteLostEverywhere(t *testing.T) {
	p.put(t, "ghost", "1")
	p.settle(t)
	defer p.purge(t, "ghost")
	p.writer.DropEvent(configMapKey("ghost"))
	p.other.DropEvent(configMapKey("ghost"))
	status := p.kubectl(t, "delete --raw /api/v1/namespaces/default/configmaps/ghost")
	p.settle(t)

	want := diverged(p.other.Addr)
	want.members[p.writer.Addr] = observer.StateDiverged
	newGate(t, p.flags(kube.Admin)...).want(t, question{input: status, waitAll: true}, want)
}

func (p *plane) wantRecovered(t *testing.T, g gate) {
	t.Helper()
	p.waitStatus(t, g, health.StateCurrent)
	for way, r := range g.viaService().want(t, question{version: latest, stopping: p.writer.Addr}, observed("safe to stop")) {
		if len(r.Warnings) > 0 {
			t.Errorf("%s still warns: %q", way, r.Warnings)
		}
	}
}

func (p *plane) testLostEventRewritten(t *testing.T) {
	g := p.watching(t, kube.Admin, "cm")
	_, repair := p.lose(t)
	defer repair()
	p.waitStatus(t, g, observer.StateDiverged)

	// One of the two is not enough.
	g.want(t, p.put(t, "created", "2"), observed("2 of 2"))
	p.wantOtherBlamed(t, g.viaService(), question{version: latest})
	p.put(t, "deleted", "2")
	p.wantRecovered(t, g)
}

func (p *plane) testLostEventRestart(t *testing.T) {
	g := p.watching(t, kube.Admin, "cm")
	l, repair := p.lose(t)
	defer repair()
	p.waitStatus(t, g, observer.StateDiverged)

	kubetest.Restart(t, p.other)
	p.wantRecovered(t, g)
	g.want(t, question{input: l.status}, observed("2 of 2"))
}

func (p *plane) testLostEventWithoutGet(t *testing.T) {
	kubetest.Grant(t, p.kube, kube.Alice, "", kubetest.Rule("configmaps", "list", "watch"))
	g := p.watching(t, kube.Alice, "cm").viaService()
	l, repair := p.lose(t)
	defer repair()
	sandboxtest.Eventually(t, func() error {
		if status := g.service.Status(t); len(status.Divergences) == 0 || status.Healthy || status.Divergences[0].Members[0] != p.other.Addr {
			return fmt.Errorf("the status does not blame %s: %+v", p.other.Addr, status)
		}
		return nil
	})
	wantWarning(t, g.want(t, l.later, observed("2 of 2")), p.other.Addr)
}

func (p *plane) testOtherObjectAtVersion(t *testing.T) {
	defer p.purge(t, "twin-a", "twin-b")
	p.other.AlterEvent(configMapKey("twin-a"), "twin-a", "twin-b")
	write := p.put(t, "twin-a", "1")
	p.settle(t)
	wantCached(t, p.other, "twin-b", "1")

	for _, resources := range [][]string{{"--resource=cm"}, {"--resource=cm", "--resource=secrets"}, {"--resource=secrets", "--resource=cm"}} {
		newGate(t, append(p.flags(kube.Admin), resources...)...).want(t, question{version: write.version}, diverged(p.other.Addr))
	}
}

// withAndWithoutEtcd gives the arguments of check latest, with a kubeconfig alone and with both tiers.
func (p *plane) withAndWithoutEtcd(more ...string) [][]string {
	alone := slices.Concat([]string{latest}, p.flags(kube.Admin), more)
	return [][]string{alone, append(slices.Clone(alone), endpoints(p.etcd))}
}

func (p *plane) testLostEventBeforeTheQuestion(t *testing.T) {
	p.put(t, "updated", "old")
	p.settle(t)
	defer p.purge(t, "updated")
	p.other.DropEvent(configMapKey("updated"))
	p.put(t, "updated", "new")
	p.settle(t)

	for _, args := range p.withAndWithoutEtcd() {
		r := wantCheck(t, diverged(p.other.Addr, "rvobserver diff"), args...)
		if member(r, p.writer.Addr).State == observer.StateDiverged {
			t.Errorf("the replica that is right is blamed too: %s", r.Message)
		}
		wantCheck(t, diverged(p.other.Addr, "do not stop"), append(args, "--stopping", p.writer.Addr)...)
		wantCheck(t, observed("safe to stop"), append(args, "--stopping", p.other.Addr)...)
		if r := wantCheck(t, observed(), append(args, "--resource=namespaces")...); strings.Contains(r.Message, "were also read") {
			t.Errorf("every object was read, and it says: %s", r.Message)
		}
	}
}

// The caches agree, their positions are current, and the lost write is far from being their newest.
func (p *plane) testRestoreUnderRunningReplicas(t *testing.T) {
	// The replicas' own writes must not decide when etcd's counter catches up.
	advance := func(n int) {
		for range n {
			sandboxtest.Put(t, p.etcd, "/filler", "")
		}
	}
	snapshot, err := p.etcd.Snapshot(t.Context())
	sandboxtest.Must(t, err)
	advance(50)
	p.put(t, "lost", "1")
	lostAt := time.Now()
	sandboxtest.Eventually(t, func() error {
		if cachedValue(t, p.writer, "lost") == "" || cachedValue(t, p.other, "lost") == "" {
			return errors.New("the write is not in both caches")
		}
		return nil
	})
	sandboxtest.Must(t, p.etcd.Restore(t.Context(), snapshot, sandbox.RestoreOptions{}))
	// Objects show their times to the second, and no real restore is over within one.
	for advance(150); time.Since(lostAt) < 3*time.Second; {
		advance(1)
	}
	p.putMany(t, "after-the-restore")

	for _, args := range p.withAndWithoutEtcd("--resource=cm") {
		wantCheck(t, diverged(p.writer.Addr, p.other.Addr, "rvobserver diff"), append(args, "--wait-all")...)
	}
	for _, args := range p.withAndWithoutEtcd() {
		wantCheck(t, diverged(p.other.Addr), args...)
	}
	kubetest.Restart(t, p.writer)
	for _, args := range p.withAndWithoutEtcd() {
		wantCheck(t, diverged(p.other.Addr, "do not stop"), append(args, "--stopping", p.writer.Addr)...)
		wantCheck(t, observed("safe to stop"), append(args, "--stopping", p.other.Addr)...)
	}
}
