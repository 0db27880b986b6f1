package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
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
		figures(b, map[string]float64{"requests/s": c.requestRate(b, over), "MiB": peakMiB(b, s)})
		if status := s.Status(b); !status.Healthy {
			b.Errorf("not healthy: %+v", status.Tiers)
		}
	}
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

// BenchmarkAwaitedEffect counts the requests of a check that waits for an APIService, among other objects.
func BenchmarkAwaitedEffect(b *testing.B) {
	const neverServed = `{"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
		"metadata": {"name": "v1.never.example.com"}, "spec": {"group": "never.example.com", "version": "v1",
		"groupPriorityMinimum": 1, "versionPriority": 1, "service": {"namespace": "default", "name": "none"}}}`
	c := startAudited(b)
	kubetest.Kubectl(b, c.Replicas[0], neverServed, "create", "--validate=false", "-f", "-")
	args := []string{"check", "latest", "--timeout=1m",
		"apiservice/v1.never.example.com", "ns/default", "svc/kubernetes", "clusterrole/admin"}
	check := harness.Command{Args: append(args, c.flags()...)}.Start(b)
	sandboxtest.Must(b, link.Sleep(b.Context(), time.Second))
	figures(b, map[string]float64{"requests/s": c.requestRate(b, 5*time.Second)})
	if !check.Running() {
		b.Fatalf("it did not wait: %v", check.Wait(b))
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

	s, client := harness.Serve(b, flagsFor(c, kube.Admin)...), newClient(b)
	sandboxtest.Must(b, get(b.Context(), client, s.URL+gate+"?resourceVersion=latest&resource=configmaps&timeout=1m"))
	cost := func(questions int) func() float64 {
		return func() float64 {
			before := replicasCPU(b, c)
			var asking errgroup.Group
			for i := range questions {
				// Each is older than the one before, which is the worst order.
				v := versions[(questions-1-i)*len(versions)/100]
				asking.Go(func() error { return get(b.Context(), client, about(s.URL+gate, v)+"&resource=configmaps&timeout=30s") })
			}
			sandboxtest.Must(b, asking.Wait())
			sandboxtest.Must(b, link.Sleep(b.Context(), 3*time.Second)) // A replica goes on encoding after the answer.
			return replicasCPU(b, c) - before
		}
	}
	r := compete(cost(0), cost(1), cost(100))
	one, hundred := r[1]-r[0], r[2]-r[0]
	figures(b, map[string]float64{"cpu-s-for-one": one, "cpu-s-for-100": hundred, "x-one": hundred / one})
}

// BenchmarkManyObjects holds check latest against one metadata list of each replica, in either form that it has.
func BenchmarkManyObjects(b *testing.B) {
	for _, objects := range []int{5000, 50_000} {
		b.Run(fmt.Sprint(objects), func(b *testing.B) {
			etcd := sandboxtest.Start(b, sandbox.Options{Size: 1})
			c := kubetest.Start(b, kube.Options{Etcd: etcd.Endpoints(), Replicas: 2})
			copyConfigMap(b, etcd, createConfigMaps(b, c.Replicas[0], 1, 100)[0], objects)
			lists := func(mediaType string) func() float64 {
				return func() float64 {
					start := time.Now()
					for _, r := range c.Replicas {
						request := r.Client.RESTClient().Get().AbsPath("/api/v1/configmaps").
							SetHeader("Accept", mediaType+";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")
						_, err := request.DoRaw(b.Context())
						sandboxtest.Must(b, err)
					}
					return time.Since(start).Seconds()
				}
			}
			for name, more := range map[string][]string{
				"kubeconfig": nil, "one resource": {"--resource=configmaps"}, "both tiers": {"--endpoints", etcd.Endpoints()[0]},
			} {
				b.Run(name, func(b *testing.B) {
					var peak float64
					r := compete(lists("application/json"), lists("application/vnd.kubernetes.protobuf"), func() float64 {
						cost := measured(b, slices.Concat([]string{"check", "latest"}, flagsFor(c, kube.Admin), more)...)
						if peak = max(peak, cost.peakMiB); cost.Exit != 0 {
							b.Fatal(cost.Result)
						}
						return cost.seconds
					})
					figures(b, map[string]float64{
						"s": r[2], "x-json-lists": r[2] / r[0], "x-protobuf-lists": r[2] / r[1], "MiB": peak,
					})
				})
			}
		})
	}
}

// copyConfigMap stores copies under other names of the same length, which is far quicker than creating them.
func copyConfigMap(b *testing.B, etcd *sandbox.Cluster, of *corev1.ConfigMap, copies int) {
	const folder = "/registry/configmaps/default/"
	client := etcd.Member(0).Client()
	stored, err := client.Get(b.Context(), folder+of.Name)
	sandboxtest.Must(b, err)
	var writing errgroup.Group
	writing.SetLimit(32)
	for i := range copies {
		name := fmt.Sprintf("%0*d", len(of.Name), i)
		writing.Go(func() error {
			_, err := client.Put(b.Context(), folder+name, strings.Replace(string(stored.Kvs[0].Value), of.Name, name, 1))
			return err
		})
	}
	sandboxtest.Must(b, writing.Wait())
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
