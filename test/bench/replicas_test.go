package bench

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

// BenchmarkIdleResources counts the requests to one of two replicas while nobody asks.
func BenchmarkIdleResources(b *testing.B) {
	const over = 30 * time.Second // Every watch is renewed once in that time.
	c := startAudited(b)
	resources := strings.Fields(kubetest.Kubectl(b, c.Replicas[0], "", "api-resources", "--verbs=watch", "-o", "name"))[:40]
	measure := func(b *testing.B, s *harness.Service) {
		sandboxtest.Must(b, link.Sleep(b.Context(), 5*time.Second))
		cpu := gauge(b, s, "process_cpu_seconds_total")
		rate := c.requestRate(b, over)
		figures(b, map[string]float64{"requests/s": rate, "cores": (gauge(b, s, "process_cpu_seconds_total") - cpu) / over.Seconds(), "MiB": residentMiB(b, s)})
		if status := s.Status(b); !status.Healthy {
			b.Errorf("not healthy: %+v", status.Tiers)
		}
	}
	b.Run("1 configured", func(b *testing.B) { measure(b, harness.Serve(b, append(c.flags(), "--resource", "configmaps")...)) })
	b.Run("40 configured", func(b *testing.B) {
		measure(b, harness.Serve(b, append(c.flags(), "--resource", strings.Join(resources, ","))...))
	})
	b.Run("40 asked about once", func(b *testing.B) {
		s, client := harness.Serve(b, c.flags()...), newClient(b)
		for _, resource := range resources {
			sandboxtest.Must(b, get(b.Context(), client, s.URL+gate+"?resourceVersion=latest&resource="+resource))
		}
		measure(b, s)
	})
}

// BenchmarkStaleCache counts what etcd sends to a replica whose watches are held, while nobody asks.
func BenchmarkStaleCache(b *testing.B) {
	const objects, objectBytes, over = 500, 20_000, 40 * time.Second
	c := startAudited(b)
	stale := c.Replicas[1]
	createConfigMaps(b, c.Replicas[0], objects, objectBytes)
	s := harness.Serve(b, append(c.flags(), "--resource", "configmaps")...)
	stale.HoldWatches()
	defer stale.ReleaseWatches()
	createConfigMaps(b, c.Replicas[0], 1, 1)
	before := stale.Etcd.BytesFromTarget() + c.Replicas[0].Etcd.BytesFromTarget()
	rate := c.requestRate(b, over)
	sent := stale.Etcd.BytesFromTarget() + c.Replicas[0].Etcd.BytesFromTarget() - before
	figures(b, map[string]float64{"MB-from-etcd": float64(sent) / 1e6, "requests/s": rate})
	if s.Status(b).Healthy {
		b.Error("the stale cache was not noticed")
	}
}

// BenchmarkOldVersions asks about versions from before the service started, with no name.
func BenchmarkOldVersions(b *testing.B) {
	const back = 30_000
	etcd := sandboxtest.Start(b, sandbox.Options{Size: 1})
	c := kubetest.Start(b, kube.Options{Etcd: etcd.Endpoints(), Replicas: 2})
	// A copy under each key is far quicker than a create, and a cache keeps only the last 75 s of events.
	first := createConfigMaps(b, c.Replicas[0], 1, 100)[0]
	stored, err := etcd.Member(0).Client().Get(b.Context(), "/registry/configmaps/default/"+first.Name)
	sandboxtest.Must(b, err)
	var writing errgroup.Group
	writing.SetLimit(32)
	for range back {
		writing.Go(func() error {
			_, err := etcd.Member(0).Client().Put(b.Context(), string(stored.Kvs[0].Key), string(stored.Kvs[0].Value))
			return err
		})
	}
	sandboxtest.Must(b, writing.Wait())
	var versions []int64
	watching, stop := context.WithCancel(b.Context())
	oldest := <-etcd.Member(0).Client().Watch(watching, string(stored.Kvs[0].Key), clientv3.WithRev(stored.Kvs[0].ModRevision+1))
	stop()
	for _, e := range oldest.Events[:1000] {
		versions = append(versions, e.Kv.ModRevision)
	}

	s, client := harness.Serve(b, "--kubeconfig", c.Replicas[0].Kubeconfig(kube.Admin), "--apiservers", strings.Join(c.URLs(), ",")), newClient(b)
	sandboxtest.Must(b, get(b.Context(), client, s.URL+gate+"?resourceVersion=latest&resource=configmaps&timeout=1m"))
	cost := func(questions int) func() result {
		return func() result {
			before := replicasCPU(b, c)
			var asking errgroup.Group
			for i := range questions {
				// Each is older than the one before, which is the worst order.
				v := versions[(questions-1-i)*len(versions)/100]
				asking.Go(func() error { return get(b.Context(), client, about(s.URL+gate, v)+"&resource=configmaps&timeout=30s") })
			}
			sandboxtest.Must(b, asking.Wait())
			sandboxtest.Must(b, link.Sleep(b.Context(), 3*time.Second)) // A replica goes on encoding after the answer.
			return result{rate: replicasCPU(b, c) - before}
		}
	}
	r := compete(cost(0), cost(1), cost(100))
	one, hundred := r[1].rate-r[0].rate, r[2].rate-r[0].rate
	figures(b, map[string]float64{"cpu-s-for-one": one, "cpu-s-for-100": hundred, "x-one": hundred / one})
}

// BenchmarkBurst times a question about a resource that has no watch yet, right after a question about each of 300 others.
func BenchmarkBurst(b *testing.B) {
	const resources = 300
	etcd := sandboxtest.Start(b, sandbox.Options{Size: 1})
	c := kubetest.Start(b, kube.Options{Etcd: etcd.Endpoints(), Replicas: 2})
	for i := range resources {
		kubetest.CreateCRD(b, kubetest.CRD{Kind: fmt.Sprint("Widget", i)}, c.Replicas[0], c.Replicas[1])
	}
	others := strings.Fields(kubetest.Kubectl(b, c.Replicas[0], "", "api-resources", "--api-group=example.com", "-o", "name"))
	client := newClient(b)
	beside := func(others []string) func() result {
		return func() result {
			s := harness.Serve(b, "--kubeconfig", c.Replicas[0].Kubeconfig(kube.Admin), "--apiservers", strings.Join(c.URLs(), ","))
			defer s.Signal(b, syscall.SIGTERM)
			latest := func(resource string) error {
				return get(b.Context(), client, s.URL+gate+"?resourceVersion=latest&timeout=1m&resource="+resource)
			}
			sandboxtest.Must(b, latest("secrets"))
			var burst errgroup.Group
			for _, resource := range others {
				burst.Go(func() error { return latest(resource) })
			}
			sandboxtest.Must(b, link.Sleep(b.Context(), 200*time.Millisecond))
			start := time.Now()
			sandboxtest.Must(b, latest("configmaps"))
			took := time.Since(start)
			sandboxtest.Must(b, burst.Wait())
			return result{p50: took.Seconds(), p99: time.Since(start).Seconds()}
		}
	}
	r := compete(beside(nil), beside(others))
	figures(b, map[string]float64{"resources": float64(len(others)), "alone-s": r[0].p50, "beside-s": r[1].p50, "burst-s": r[1].p99})
}

func createConfigMaps(b *testing.B, r *kube.Replica, n, bytes int) []*corev1.ConfigMap {
	made := make([]*corev1.ConfigMap, n)
	creating, ctx := errgroup.WithContext(b.Context())
	creating.SetLimit(8)
	for i := range made {
		creating.Go(func() (err error) {
			cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "bench-"}, Data: map[string]string{"value": strings.Repeat("v", bytes)}}
			made[i], err = r.Client.CoreV1().ConfigMaps("default").Create(ctx, cm, metav1.CreateOptions{})
			return err
		})
	}
	sandboxtest.Must(b, creating.Wait())
	return made
}

func replicasCPU(b *testing.B, c *kube.Cluster) (seconds float64) {
	for _, r := range c.Replicas {
		seconds += cpuSeconds(b, r.PID())
	}
	return seconds
}
