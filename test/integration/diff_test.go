package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

// wantDiff wants the verdict, and exactly those differences, each as "kind resource namespace/name on member".
func wantDiff(t *testing.T, args []string, verdict observer.Verdict, want ...string) observer.DiffReport {
	t.Helper()
	r := harness.Diff(t, args...)
	var got []string
	for _, d := range r.Differences {
		for _, side := range d.Sides[1:] {
			got = append(got, fmt.Sprintf("%s %s %s/%s on %s", d.Kind, d.Resource, d.Namespace, d.Name, side.Members[0].Name))
		}
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); r.Verdict != verdict || diff != "" {
		t.Fatalf("diff %q: got %s, want %s: %s\n%s", args, r.Verdict, verdict, r.Message, diff)
	}
	return r
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func TestDiffNamesKeysAndShowsNoValue(t *testing.T) {
	t.Parallel()
	const odd, object, secret = "/app/\x1b[2J\n\xff\"\\", "/registry/secrets/shop/token", "hunter2"
	c := sandboxtest.Start(t, sandbox.Options{})
	first := sandboxtest.Put(t, c, object, secret)
	sandboxtest.Put(t, c, odd, secret)
	sandboxtest.Put(t, c, "/app/last", "1")
	wantDiff(t, []string{endpoints(c)}, observer.VerdictEqual)

	m := alterValue(t, c, object, secret+"!")
	sandboxtest.Damage(t, m, func() error { return m.DropKey(odd) })
	r := wantDiff(t, []string{endpoints(c)}, observer.VerdictDiverged, "missing  / on "+m.Name, "altered secrets shop/token on "+m.Name)
	if got := string(r.Differences[0].Key); got != odd {
		t.Errorf("JSON gave the key back as %q", got)
	}
	asJSON, _ := json.Marshal(r)
	text := harness.Run(t, "diff", endpoints(c))
	wantParts(t, text.Stdout, `/app/\x1b[2J\n\xff"\\`, m.Name+": absent", "the majority is with", "the earliest version that differs is "+at(first))
	if all := text.Stdout + text.Stderr + string(asJSON); text.Exit != 5 || strings.Contains(all, secret) || strings.ContainsRune(all, '\x1b') {
		t.Errorf("want exit 5, no value and no control character: %v\n%s", text, asJSON)
	}
	wantParts(t, harness.Run(t, "diff", endpoints(c), "--limit=1").Stdout, "and 1 more")

	for _, narrowed := range [][]string{{"--prefix=/registry/"}, {"--resource=secret"}, {"-n=shop"}} {
		wantDiff(t, append(narrowed, endpoints(c)), observer.VerdictDiverged, "altered secrets shop/token on "+m.Name)
	}
	for _, narrowed := range [][]string{{"--prefix=/app/l"}, {"--resource=cm"}, {"--resource=secret", "-n=sho"}} {
		wantDiff(t, append(narrowed, endpoints(c)), observer.VerdictEqual)
	}
}

func waitScrub(t *testing.T, s *harness.Service, what string, holds func(health.Status) bool) (status health.Status) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		if status = s.Status(t); status.Scrub == nil || !holds(status) {
			return fmt.Errorf("want %s: %+v, with the scrub %+v", what, status, status.Scrub)
		}
		return nil
	})
	return status
}

func scrubbed(differences int) func(health.Status) bool {
	return func(s health.Status) bool {
		return !s.Scrub.LastSuccess.IsZero() && s.Scrub.Differences == differences && s.Healthy == (differences == 0)
	}
}

func TestAScrubFindsDamageUnasked(t *testing.T) {
	tools.Long(t)
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	sandboxtest.Put(t, c, "/app/private-name", "on")
	later := question{version: at(sandboxtest.Put(t, c, "/app/other", "1"))}
	m := alterValue(t, c, "/app/private-name", "no")
	g := gate{service: harness.Serve(t, endpoints(c), "--scrub-interval=1h")}
	waitScrub(t, g.service, "one difference", scrubbed(1))
	g.service.WaitMetric(t, "rvobserver_scrub_differences", nil, func(n float64) bool { return n == 1 })
	g.service.WaitMetric(t, "rvobserver_member_diverged", harness.Labels{"member": m.Name}, func(n float64) bool { return n == 1 })
	g.wantServed(t, question{version: latest, stopping: sandboxtest.Leader(t, c).Name}, diverged(m.Name, "do not stop", "rvobserver diff"))
	g.wantServed(t, question{version: latest, stopping: m.Name}, observed("safe to stop"))
	g.wantServed(t, later, observed(m.Name+" is known to have diverged"))
	if shown := g.service.Get(t, "/v1/status").Body + g.service.Get(t, "/metrics").Body + g.service.Log(); strings.Contains(shown, "private-name") {
		t.Errorf("the service names the key:\n%s", shown)
	}

	m.Stop()
	waitScrub(t, g.service, "the scrub's finding while its member is down", scrubbed(1))
	sandboxtest.Must(t, m.Start(t.Context()))
	g.wantServed(t, question{version: latest}, diverged(m.Name))

	// The repair shows long before the next scrub is due.
	sandboxtest.Put(t, c, "/app/private-name", "on")
	waitScrub(t, g.service, "no difference", scrubbed(0))
	g.wantServed(t, question{version: latest}, observed())
}

func TestAScrubWaitsForAMemberThatIsDown(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	m := sandboxtest.Follower(t, c)
	m.Stop()
	s := harness.Serve(t, endpoints(c), "--scrub-interval=1s")
	status := waitScrub(t, s, "it postponed", func(s health.Status) bool { return strings.HasPrefix(s.Scrub.Postponed, m.Name+" is unreachable") })
	if !status.Scrub.LastRun.IsZero() {
		t.Errorf("it has run: %+v", status.Scrub)
	}
	sandboxtest.Must(t, m.Start(t.Context()))
	first := waitScrub(t, s, "a scrub", scrubbed(0)).Scrub.LastSuccess
	waitScrub(t, s, "the next", func(s health.Status) bool { return s.Scrub.LastSuccess.After(first) })
}

func (p *plane) testDiffOfBothTiers(t *testing.T) {
	r := wantDiff(t, p.both.flags, observer.VerdictEqual)
	wantParts(t, r.Message, "in etcd, 3 of 3", "2 of 2")
	if len(r.Scopes) < 40 {
		t.Errorf("with no resource given, it compared only %d", len(r.Scopes)-1)
	}
	objects := len(strings.Fields(p.kubectl(t, "get all -n default -o name")))
	wantParts(t, wantDiff(t, append([]string{"--resource=all", "-n=default"}, p.both.flags...), observer.VerdictEqual).Message,
		fmt.Sprintf("in etcd, 3 of 3 members agree on %d key", objects), fmt.Sprintf("2 of 2 replicas agree on %d object", objects))
	wantParts(t, wantDiff(t, append([]string{"--resource=nosuchthing"}, p.both.flags...), observer.VerdictInvalid).Message, "nosuchthing")
}

func (p *plane) diffOfConfigMaps(user kube.User, more ...string) []string {
	return slices.Concat(p.flags(user), []string{"--resource=cm"}, more)
}

func (p *plane) testDiffOfCaches(t *testing.T) {
	p.put(t, "updated", "old")
	defer p.purge(t, "updated")
	_, repair := p.lose(t)
	defer repair()
	p.other.DropEvent(configMapKey("updated"))
	p.put(t, "updated", "new")
	p.settle(t)

	on := " on " + p.other.Addr
	want := []string{"deleted configmaps default/deleted" + on, "missing configmaps default/created" + on, "outdated configmaps default/updated" + on}
	wantParts(t, wantDiff(t, p.flags(kube.Admin), observer.VerdictDiverged, want...).Message, "restart "+p.other.Addr)
	wantDiff(t, p.diffOfConfigMaps(kube.Admin, "-n=kube-system"), observer.VerdictEqual)

	kubetest.Grant(t, p.kube, kube.Alice, "", kubetest.Rule("configmaps", "list", "watch"))
	wantDiff(t, p.flags(kube.Alice), observer.VerdictDiverged, want...)
	wantDiff(t, p.diffOfConfigMaps(kube.Alice, "-n=kube-system"), observer.VerdictEqual)
	wantDiff(t, append(p.flags(kube.Alice), "--resource=secrets"), observer.VerdictUnavailable)
}

// There are more objects than a page holds, so this also fails if a cache ever heeds the limit of a list from 0.
func (p *plane) testDiffOfCommonLoss(t *testing.T) {
	for _, name := range []string{"ghost", "outdated"} {
		p.put(t, name, "1")
	}
	p.putMany(t, "after-the-ghost")
	defer p.purge(t, "ghost", "outdated", "unseen")
	for _, r := range p.kube.Replicas {
		for _, name := range []string{"ghost", "outdated", "unseen"} {
			r.DropEvent(configMapKey(name))
		}
	}
	p.kubectl(t, "delete configmap ghost --wait=false")
	p.put(t, "outdated", "2")
	p.put(t, "unseen", "1")
	p.settle(t)

	on := func(replicas ...*kube.Replica) (named, missing []string) {
		for _, r := range replicas {
			named = append(named, "deleted configmaps default/ghost on "+r.Addr, "outdated configmaps default/outdated on "+r.Addr)
			missing = append(missing, "missing configmaps default/unseen on "+r.Addr)
		}
		return named, missing
	}
	named, missing := on(p.writer, p.other)
	wantDiff(t, p.diffOfConfigMaps(kube.Admin, endpoints(p.etcd)), observer.VerdictDiverged, append(named, missing...)...)
	one := []string{"--kubeconfig", p.other.Kubeconfig(kube.Admin), "--apiservers", p.other.URL, "--resource=cm"}
	namedOnOne, missingOnOne := on(p.other)
	wantDiff(t, append(one, endpoints(p.etcd)), observer.VerdictDiverged, append(namedOnOne, missingOnOne...)...)

	// Whether a kubeconfig alone shows the create depends on the release.
	p.purge(t, "unseen")
	kubetest.Grant(t, p.kube, kube.Alice, "", kubetest.Rule("configmaps", "list", "watch"))
	for _, user := range []kube.User{kube.Admin, kube.Alice} {
		wantDiff(t, p.diffOfConfigMaps(user), observer.VerdictDiverged, named...)
	}
	wantDiff(t, one, observer.VerdictDiverged, namedOnOne...)
}

func (p *plane) testDiffOfStaleCache(t *testing.T) {
	defer p.purge(t, "late")
	p.other.HoldWatches()
	defer p.other.ReleaseWatches()
	p.put(t, "late", "1")
	r := harness.Diff(t, p.diffOfConfigMaps(kube.Admin, "--timeout=12s")...)
	if r.Verdict != observer.VerdictTimeout || !strings.Contains(r.Message, p.other.Addr) {
		t.Errorf("got %s, want a timeout that names %s: %s", r.Verdict, p.other.Addr, r.Message)
	}
}

func (p *plane) testDiffUnderWrites(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	defer writing.Wait()
	defer stop()
	writing.Go(func() {
		objects := p.writer.Client.CoreV1().ConfigMaps("kube-public")
		for i := 0; ctx.Err() == nil; i++ {
			object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("busy-", i%4)}, Data: map[string]string{"n": fmt.Sprint(i)}}
			if _, err := objects.Update(ctx, object, metav1.UpdateOptions{}); err != nil {
				_, _ = objects.Create(ctx, object, metav1.CreateOptions{})
			} else if i%3 == 0 {
				_ = objects.Delete(ctx, object.Name, metav1.DeleteOptions{})
			}
		}
	})
	for range 3 {
		wantDiff(t, p.diffOfConfigMaps(kube.Admin), observer.VerdictEqual)
	}
	for _, flags := range [][]string{p.flags(kube.Admin), append(p.flags(kube.Admin), endpoints(p.etcd))} {
		wantDiff(t, append(flags, "--resource=cm", "-n=kube-public"), observer.VerdictEqual)
		wantCheck(t, observed(), append(flags, latest)...)
	}
}

// The service starts after the loss, so its watches cannot have seen it.
func (p *plane) testScrubOfCaches(t *testing.T) {
	_, repair := p.lose(t)
	defer repair()
	g := gate{service: harness.Serve(t, p.diffOfConfigMaps(kube.Admin, "--scrub-interval=1h")...)}
	waitScrub(t, g.service, "two differences", scrubbed(2))
	p.wantOtherBlamed(t, g.viaService(), question{version: latest})
	repair()
	waitScrub(t, g.service, "no difference", scrubbed(0))
	p.wantRecovered(t, g)
}

// Each replica reads its own etcd member, as kubeadm stacks them, and each cache is true to its member.
func TestDiffOfReplicasOverDivergedMembers(t *testing.T) {
	needKubernetes(t)
	t.Parallel()
	p := &plane{etcd: startNotifying(t, sandbox.Options{})}
	p.kube = kubetest.Start(t, kube.Options{Etcd: p.etcd.Endpoints()[:2], Replicas: 2})
	p.writer, p.other = p.kube.Replicas[0], p.kube.Replicas[1]
	p.put(t, "dropped", "1")
	p.settle(t)
	p.other.Kill()
	sandboxtest.Damage(t, p.etcd.Member(1), func() error { return p.etcd.Member(1).DropKey(configMapKey("dropped")) })

	// With one replica down, the other's comparison still counts.
	check := append([]string{latest}, p.diffOfConfigMaps(kube.Admin)...)
	if r := harness.Check(t, append(check, "--quorum=1", "--timeout=9s")...); !r.OK {
		t.Errorf("with a quorum of one: %s", r.Message)
	}
	kubetest.Restart(t, p.other)
	r := wantDiff(t, p.diffOfConfigMaps(kube.Admin), observer.VerdictDiverged, "tied configmaps default/dropped on "+p.writer.Addr)
	wantParts(t, r.Message, "etcd members disagree")
	wantCheck(t, diverged(p.other.Addr), check...)

	// A tier that cannot be compared does not hide what the other has found.
	p.other.Kill()
	p.writer.Kill()
	wantDiff(t, append(p.flags(kube.Admin), endpoints(p.etcd), "--timeout=6s"), observer.VerdictDiverged, "missing configmaps default/dropped on m1")
}
