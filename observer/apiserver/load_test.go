package apiserver_test

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

func (w *world) testOneProbe(t *testing.T) {
	var blocked, probes atomic.Int64
	s := serve(t, tapped(w.config(kube.Admin), func(req *http.Request) func() {
		if q := req.URL.Query(); req.URL.Host != w.b.Addr || q.Get("resourceVersionMatch") != "NotOlderThan" || q.Get("resourceVersion") == "1" {
			return nil
		}
		if probes.Add(1); blocked.Add(1) > 1 {
			t.Error("two probes are blocked at once")
		}
		return func() { blocked.Add(-1) }
	}))
	must(t, s.ask(t, ask(w.put(t, newName()))).Err())
	w.b.HoldWatches()
	write := w.put(t, newName())

	probes.Store(0)
	items := make([]observer.Item, 500)
	for i := range items {
		c := write
		c.Version += versioner.Version(i % 50)
		items[i] = observer.Item{c}
	}
	if r := s.ObserveItems(t.Context(), observer.Question{Timeout: brief}, items); r.Verdict != observer.VerdictTimeout {
		t.Errorf("got %s: %s", r.Verdict, r.Message)
	}
	if n := probes.Load() + blocked.Load(); n == 0 || n > 5 {
		t.Errorf("%d questions made %d probes", len(items), n)
	}
}

// testIdleLoad has a resource in each of two stores, so each needs an audit of its own.
func (w *world) testIdleLoad(t *testing.T) {
	resources := strings.Fields(kubetest.Kubectl(t, w.a, "", "api-resources", "--verbs=watch", "-o", "name"))[:40]
	var mainAudits, eventAudits atomic.Int64
	cfg, requests := counting(w.config(kube.Admin), w.b.Addr, func(req *http.Request) bool {
		if req.URL.Query().Get("resourceVersionMatch") == "Exact" {
			map[bool]*atomic.Int64{true: &eventAudits, false: &mainAudits}[strings.HasSuffix(req.URL.Path, "/events")].Add(1)
		}
		return true
	})
	cfg.Resources = resources
	s := serve(t, cfg)
	// The rate is taken over six audits of each store, and again until the start is over. A slow machine only lowers it.
	var start time.Time
	sandboxtest.Eventually(t, func() error {
		n, rate := min(mainAudits.Load(), eventAudits.Load()), float64(requests.Load())/time.Since(start).Seconds()
		if n < 6 {
			return fmt.Errorf("%d audits of the main store, and %d of that of events", mainAudits.Load(), eventAudits.Load())
		}
		if !start.IsZero() && rate <= 10 && s.Tried() {
			return nil
		}
		start = time.Now()
		for _, count := range []*atomic.Int64{requests, &mainAudits, &eventAudits} {
			count.Store(0)
		}
		return fmt.Errorf("%.1f requests a second, want at most 10", rate)
	})
}

func (w *world) testSharedReplay(t *testing.T) {
	var items []observer.Item
	for name := newName(); len(items) < 40; {
		items = append(items, observer.Item{unnamed(w.put(t, name))})
	}
	slices.Reverse(items)
	cfg, replays := counting(w.config(kube.Admin), w.b.Addr, func(req *http.Request) bool { return req.URL.Query().Get("timeoutSeconds") == "3" })
	s := serve(t, cfg)
	must(t, s.ask(t, ask(latest("configmaps"))).Err())
	// A busy machine may spread one try's questions out.
	sandboxtest.Eventually(t, func() error {
		replays.Store(0)
		must(t, s.ObserveItems(t.Context(), observer.Question{Timeout: patience}, items).Err())
		if n := replays.Load(); n == 0 || n > 3 {
			return fmt.Errorf("%d replays for %d versions, want 1 to 3", n, len(items))
		}
		return nil
	})
}

func (w *world) testStaleCacheCost(t *testing.T) {
	const size = 500_000
	large := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: newName()}, Data: map[string]string{"value": strings.Repeat("v", size)}}
	large, err := w.a.Client.CoreV1().ConfigMaps("default").Create(t.Context(), large, metav1.CreateOptions{})
	must(t, err)
	defer func() {
		must(t, w.a.Client.CoreV1().ConfigMaps("default").Delete(t.Context(), large.Name, metav1.DeleteOptions{}))
	}()
	// A watch's last event is read again from etcd. So no watch may begin before both caches hold the large object.
	write := w.put(t, newName())
	for _, r := range []*kube.Replica{w.a, w.b} {
		sandboxtest.Eventually(t, func() error {
			cached := metav1.ListOptions{ResourceVersion: write.Version.String(), FieldSelector: "metadata.name=" + write.Name}
			_, err := r.Client.CoreV1().ConfigMaps("default").List(t.Context(), cached)
			return err
		})
	}
	cfg, lists := counting(w.config(kube.Admin), w.b.Addr, isFullList)
	s := serve(t, cfg)
	must(t, s.ask(t, ask(write)).Err())
	w.b.HoldWatches()
	w.put(t, newName())
	before := w.b.Etcd.BytesFromTarget()
	// A consistent read and then a list each wait 3 s for the cache, before they go to etcd.
	r := s.ask(t, observer.Question{Claim: latest("configmaps"), Timeout: 5 * brief})
	if sent := w.b.Etcd.BytesFromTarget() - before; r.OK || lists.Load() > 0 || sent == 0 || sent >= size {
		t.Errorf("%d lists, %d bytes from etcd, and %s", lists.Load(), sent, r.Message)
	}
}

func (w *world) testUnknownNames(t *testing.T) {
	var looks atomic.Int64
	s := serve(t, tapped(w.config(kube.Admin), func(req *http.Request) func() {
		if req.URL.Path == "/apis" && req.URL.Host == w.a.Addr {
			looks.Add(1)
		}
		return nil
	}))
	start := time.Now()
	var flood sync.WaitGroup
	for i := range 500 {
		flood.Go(func() {
			if r := s.ask(t, ask(latest(fmt.Sprint("unknown", i)))); r.Verdict != observer.VerdictInvalid {
				t.Errorf("got %s: %s", r.Verdict, r.Message)
			}
		})
	}
	must(t, s.ask(t, ask(w.put(t, newName()))).Err())
	flood.Wait()
	if n, allowed := looks.Load(), 1+int64(time.Since(start)/(500*time.Millisecond)); n == 0 || n > allowed {
		t.Errorf("discovery was read %d times, want 1 to %d", n, allowed)
	}
}

func (w *world) testManyWatches(t *testing.T) {
	// Rights in each namespace but not in all at once give every namespace a watch of its own.
	kubetest.Grant(t, w.Cluster, kube.Dave, "", kubetest.Rule("secrets", "list", "watch"))
	kubetest.Grant(t, w.Cluster, kube.Dave, "default", kubetest.Rule("configmaps", "list", "watch"))
	var secretWatches atomic.Int64
	cfg := w.config(kube.Dave)
	cfg.Replicas, cfg.Resources = cfg.Replicas[:1], []string{"secrets"}
	cfg.Listener = func(e tier.FeedEvent) {
		if e.Kind == tier.Began && e.Feed.Resource == "secrets" {
			secretWatches.Add(1)
		}
	}
	var namespaces sync.Map
	cfg = tapped(cfg, func(req *http.Request) func() {
		var n int
		if _, err := fmt.Sscanf(req.URL.Path, "/api/v1/namespaces/flood-%d/configmaps", &n); err == nil {
			req.Header.Set("Authorization", "Bearer "+w.Token(kube.Admin))
			namespaces.Store(n, true)
		}
		return nil
	})
	s := serve(t, cfg)

	ctx, stop := context.WithCancel(t.Context())
	var flood sync.WaitGroup
	defer flood.Wait()
	defer stop()
	const flooded = 70
	for i := range flooded {
		never := observer.Claim{Version: 1 << 40, Resource: "configmaps", Namespace: fmt.Sprint("flood-", i)}
		flood.Go(func() { s.Observe(ctx, observer.Question{Claim: never, Timeout: 2 * patience}) })
	}
	sandboxtest.Eventually(t, func() error {
		for i := range flooded {
			if _, ok := namespaces.Load(i); !ok {
				return fmt.Errorf("namespace %d has not had its turn", i)
			}
		}
		return nil
	})
	must(t, s.ask(t, ask(w.put(t, newName()))).Err())
	must(t, s.ask(t, ask(w.putSecret(t))).Err())
	if n := s.Watches(); n != 64 {
		t.Errorf("%d watches, want the limit of 64", n)
	}
	if n := secretWatches.Load(); n != 1 {
		t.Errorf("the configured resource was watched %d times, want once", n)
	}
}

// BenchmarkObjects shows that neither memory nor the cost of a question grows with the number of objects.
// The heap is what the tier holds on to after the questions, for two replicas.
func BenchmarkObjects(b *testing.B) {
	w := newWorld(b)
	made := 0
	for _, objects := range []int{1_000, 10_000} {
		var creating errgroup.Group
		for creating.SetLimit(16); made < objects; made++ {
			cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: newName()}}
			creating.Go(func() error {
				_, err := w.a.Client.CoreV1().ConfigMaps("default").Create(b.Context(), cm, metav1.CreateOptions{})
				return err
			})
		}
		must(b, creating.Wait())
		write := w.put(b, newName())
		for _, kind := range []string{"write", "latest"} {
			b.Run(fmt.Sprint(kind, "/", objects), func(b *testing.B) {
				before := liveHeap()
				s := serve(b, w.config(kube.Admin))
				must(b, s.ask(b, ask(write)).Err())
				for b.Loop() {
					q := ask(write)
					if kind == "latest" {
						b.StopTimer()
						w.putSecret(b)
						b.StartTimer()
						q = observer.Question{Claim: latest("configmaps"), SkipHash: true}
					}
					must(b, s.ask(b, q).Err())
				}
				b.ReportMetric(float64(liveHeap()-before)/1024, "heap-KiB")
			})
		}
	}
}

// liveHeap takes the lowest of a few readings, since the etcd in this process allocates too.
func liveHeap() int64 {
	readings := make([]int64, 5)
	for i := range readings {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		readings[i] = int64(stats.HeapAlloc)
	}
	return slices.Min(readings)
}
