package bench

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

var manyCRDs = flag.Int("crds", 500, "how many CRDs BenchmarkManyCRDs defines")

// BenchmarkManyCRDs runs the commands that cover every resource: before any CRD has a cache, and once all have.
func BenchmarkManyCRDs(b *testing.B) {
	c := startCrowded(b)
	for _, command := range []string{"check latest", "status", "diff"} {
		b.Run("no caches/"+command, func(b *testing.B) {
			for _, r := range c.Replicas {
				if crdCaches(b, r) > 0 {
					kubetest.Restart(b, r) // Nothing else drops a cache.
				}
			}
			c.settle(b)
			named := c.run(b, command)
			named["caches-built"] = float64(max(crdCaches(b, c.Replicas[0]), crdCaches(b, c.Replicas[1])))
			figures(b, named)
		})
	}
	for _, command := range []string{"check latest", "status"} {
		b.Run("every cache/"+command, func(b *testing.B) {
			sandboxtest.Must(b, c.listAll(b.Context()))
			for _, r := range c.Replicas {
				if built := crdCaches(b, r); built != *manyCRDs {
					b.Fatalf("%s shows %d caches for %d CRDs", r.Addr, built, *manyCRDs)
				}
			}
			c.settle(b)
			lists := 1 / throughput(b, 1, c.listAll)
			named := c.run(b, command)
			named["lists-s"], named["x-lists"] = lists, named["s"]/lists
			figures(b, named)
		})
	}
}

// crowded is two replicas with many CRDs.
type crowded struct {
	audited
	clients []*kubernetes.Clientset
	// paths has a list for each resource that can be watched.
	paths []string
}

func startCrowded(b *testing.B) *crowded {
	c := &crowded{audited: startAudited(b)}
	crds := make([]kubetest.CRD, *manyCRDs)
	for i := range crds {
		crds[i].Kind = fmt.Sprint("Widget", i)
	}
	kubetest.DefineCRDs(b, c.Cluster, crds)

	for _, r := range c.Replicas {
		config := r.Config(kube.Alice)
		config.WarningHandler = rest.NoWarnings{}
		c.clients = append(c.clients, kubernetes.NewForConfigOrDie(config))
	}
	served, err := c.clients[0].ServerPreferredResources()
	sandboxtest.Must(b, err)
	for _, group := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "watch"}}, served) {
		root := "/apis/"
		if group.GroupVersion == "v1" {
			root = "/api/"
		}
		for _, resource := range group.APIResources {
			c.paths = append(c.paths, root+group.GroupVersion+"/"+resource.Name)
		}
	}
	return c
}

// listAll is the baseline: one plain list of each resource on each replica, 16 at once.
func (c *crowded) listAll(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, path := range c.paths {
		for _, client := range c.clients {
			group.Go(func() error { return client.RESTClient().Get().AbsPath(path).Do(ctx).Error() })
		}
	}
	return group.Wait()
}

// settle waits until the replicas use under half a core, since they go on working after new CRDs or a restart.
func (c *crowded) settle(b *testing.B) {
	for range 60 {
		before := replicasCPU(b, c.Cluster)
		sandboxtest.Must(b, link.Sleep(b.Context(), time.Second))
		if replicasCPU(b, c.Cluster)-before < 0.5 {
			return
		}
	}
	b.Log("the replicas are still busy")
}

// run returns the figures of one command. Those of a failed one go in its error, since a failed benchmark prints none.
func (c *crowded) run(b *testing.B, command string) map[string]float64 {
	var cost commandCost
	requests := c.requestsDuring(b, func() {
		cost = measured(b, slices.Concat(strings.Fields(command), c.flags(), []string{"--timeout=100s"})...)
	})
	named := map[string]float64{"s": cost.seconds, "requests/resource": requests / float64(len(c.paths)), "MiB": cost.peakMiB}
	if cost.Exit != 0 {
		lines := strings.Split(strings.TrimSpace(cost.Stdout), "\n")
		b.Errorf("exit %d, with %v:\n%.1000s\n%.1000s", cost.Exit, named, lines[len(lines)-1], cost.Stderr)
	}
	return named
}

// crdCaches counts the CRDs for which a replica has built a cache.
func crdCaches(b *testing.B, r *kube.Replica) int {
	scrape, err := r.Client.RESTClient().Get().AbsPath("/metrics").DoRaw(b.Context())
	sandboxtest.Must(b, err)
	ours := harness.Labels{"group": kubetest.CRD{}.Resource().Group}
	_, series := harness.ParseMetrics(b, string(scrape)).Sum("apiserver_watch_cache_resource_version", ours)
	return series
}
