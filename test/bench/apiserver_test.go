package bench

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

// BenchmarkAPIServerGate compares the gate with a client that probes each replica itself, with no service between.
func BenchmarkAPIServerGate(b *testing.B) {
	etcd := sandboxtest.Start(b, sandbox.Options{})
	c := kubetest.Start(b, kube.Options{Etcd: etcd.Endpoints(), Replicas: 2})
	service := harness.Serve(b, "--kubeconfig", c.Replicas[0].Kubeconfig(kube.Admin), "--apiservers", strings.Join(c.URLs(), ","), "--resource", "configmaps")
	client := newClient(b)

	create := func(ctx context.Context) (*corev1.ConfigMap, error) {
		return c.Replicas[0].Client.CoreV1().ConfigMaps("default").Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "bench-"}}, metav1.CreateOptions{})
	}
	gated := func(ctx context.Context, cm *corev1.ConfigMap) error {
		return get(ctx, client, fmt.Sprintf("%s%s?resource=configmaps&namespace=default&name=%s&resourceVersion=%s", service.URL, gate, cm.Name, cm.ResourceVersion))
	}
	polled := func(ctx context.Context, cm *corev1.ConfigMap) error {
		group, ctx := errgroup.WithContext(ctx)
		for _, replica := range c.Replicas {
			group.Go(func() error {
				_, err := replica.Client.CoreV1().ConfigMaps("default").List(ctx, metav1.ListOptions{
					FieldSelector: "metadata.name=" + cm.Name, ResourceVersion: cm.ResourceVersion, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
				})
				return err
			})
		}
		return group.Wait()
	}
	compare := func(b *testing.B, clients int, write func(context.Context) (*corev1.ConfigMap, error)) {
		through := func(wait func(context.Context, *corev1.ConfigMap) error) func() result {
			return func() result {
				return load(b, clients, func(ctx context.Context) error {
					cm, err := write(ctx)
					if err != nil {
						return err
					}
					return wait(ctx, cm)
				})
			}
		}
		r := compete(through(gated), through(polled))
		figures(b, map[string]float64{"answers/s": r[0].rate, "x-polling": r[0].rate / r[1].rate})
	}

	applied, err := create(b.Context())
	sandboxtest.Must(b, err)
	b.Run("applied write", func(b *testing.B) {
		compare(b, 64, func(context.Context) (*corev1.ConfigMap, error) { return applied, nil })
	})
	b.Run("write then gate", func(b *testing.B) { compare(b, 32, create) })
}
