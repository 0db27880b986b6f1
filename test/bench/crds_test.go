package bench

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/internal/sandbox"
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
			cost := c.run(b, command)
			built := max(crdCaches(b, c.Replicas[0]), crdCaches(b, c.Replicas[1]))
			cost.report(b, map[string]float64{"caches-built": float64(built)})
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
			lists := load(b, 1, c.listAll).p50
			cost := c.run(b, command)
			cost.report(b, map[string]float64{"lists-s": lists, "x-lists": cost.seconds / lists})
		})
	}
}

// crowded is two replicas with many CRDs. Each logs the requests of Alice, to whom priority and fairness applies.
type crowded struct {
	*kube.Cluster
	logs    []string
	clients []*kubernetes.Clientset
	// paths has a list for each resource that can be watched.
	paths []string
}

func startCrowded(b *testing.B) *crowded {
	dir := b.TempDir()
	policy := filepath.Join(dir, "policy.yaml")
	sandboxtest.Must(b, os.WriteFile(policy, []byte(`{"apiVersion": "audit.k8s.io/v1", "kind": "Policy",
		"omitStages": ["ResponseStarted", "ResponseComplete"], "rules": [{"level": "Metadata", "users": ["alice"]}]}`), 0o600))
	c, flags := &crowded{}, map[int][]string{}
	for i := range 2 {
		c.logs = append(c.logs, filepath.Join(dir, fmt.Sprint("audit", i)))
		flags[i] = []string{"--audit-policy-file=" + policy, "--audit-log-path=" + c.logs[i], "--audit-log-maxsize=10000"}
	}
	etcd := sandboxtest.Start(b, sandbox.Options{Size: 1})
	c.Cluster = kubetest.Start(b, kube.Options{Etcd: etcd.Endpoints(), Replicas: 2, ReplicaFlags: flags})
	all := []string{"*"}
	kubetest.Grant(b, c.Cluster, kube.Alice, "",
		rbacv1.PolicyRule{APIGroups: all, Resources: all, Verbs: []string{"get", "list", "watch"}},
		rbacv1.PolicyRule{NonResourceURLs: []string{"/metrics", "/metrics/slis"}, Verbs: []string{"get"}})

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

// commandCost is what one run of a command took. Its requests are to the replica that got most, for each resource.
type commandCost struct {
	harness.Result
	seconds, requests, peakMiB float64
}

func (c *crowded) run(b *testing.B, command string) (cost commandCost) {
	for _, log := range c.logs {
		sandboxtest.Must(b, os.Truncate(log, 0))
	}
	args := append(strings.Fields(command), "--timeout=100s",
		"--kubeconfig", c.Replicas[0].Kubeconfig(kube.Alice), "--apiservers", strings.Join(c.URLs(), ","))
	cost = measured(b, args...)
	for _, log := range c.logs {
		events, err := os.ReadFile(log)
		sandboxtest.Must(b, err)
		requests := bytes.Count(events, []byte(`"stage":"RequestReceived"`))
		cost.requests = max(cost.requests, float64(requests)/float64(len(c.paths)))
	}
	return cost
}

func measured(b *testing.B, args ...string) (cost commandCost) {
	start, process := time.Now(), harness.Command{Args: args}.Start(b)
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	peak := make(chan float64, 1)
	go func() { peak <- peakMiB(ctx, process.PID()) }()
	cost.Result = process.Wait(b)
	cost.seconds = time.Since(start).Seconds()
	stop()
	cost.peakMiB = <-peak
	return cost
}

// report puts the figures of a failed command in its error, since a failed benchmark prints none.
func (cost commandCost) report(b *testing.B, named map[string]float64) {
	named["s"], named["requests/resource"], named["MiB"] = cost.seconds, cost.requests, cost.peakMiB
	figures(b, named)
	if cost.Exit != 0 {
		lines := strings.Split(strings.TrimSpace(cost.Stdout), "\n")
		b.Errorf("exit %d, with %v:\n%.1000s\n%.1000s", cost.Exit, named, lines[len(lines)-1], cost.Stderr)
	}
}

// crdCaches counts the CRDs for which a replica has built a cache.
func crdCaches(b *testing.B, r *kube.Replica) int {
	scrape, err := r.Client.RESTClient().Get().AbsPath("/metrics").DoRaw(b.Context())
	sandboxtest.Must(b, err)
	ours := harness.Labels{"group": kubetest.CRD{}.Resource().Group}
	_, series := harness.ParseMetrics(b, string(scrape)).Sum("apiserver_watch_cache_resource_version", ours)
	return series
}
