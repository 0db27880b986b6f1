package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/test/harness"
)

const (
	roundTrip = 200 * time.Millisecond
	// tripRuns is how often a command runs at each distance. The quickest run counts, since noise only adds time.
	tripRuns = 3
	// manyItems is the size of a file for check -f.
	manyItems = 300
)

// relays are the ways to the servers of one cluster.
type relays []interface{ Distance(roundTrip time.Duration) }

// to adds a relay before a host:port, and returns the relay's own.
func (r *relays) to(b *testing.B, target string) string {
	l, err := link.New(target)
	sandboxtest.Must(b, err)
	b.Cleanup(l.Close)
	*r = append(*r, l)
	return l.Addr()
}

// A command runs once, from cold, and ends the benchmark unless it succeeds.
type command func(*testing.B)

// check has a long timeout, so that a slow row is measured too.
func check(stdin string, args ...string) command {
	return func(b *testing.B) {
		if r := (harness.Command{Args: append([]string{"check", "--timeout", "100s"}, args...), Stdin: stdin}).Run(b); r.Exit != 0 {
			b.Fatal(r)
		}
	}
}

// trips counts the round trips of a command: its time through distant relays, less its seconds through near ones.
func (r relays) trips(b *testing.B, run command) (trips, near float64) {
	harness.Binary(b) // built before the clock starts
	quickest := func(distance time.Duration) float64 {
		for _, l := range r {
			l.Distance(distance)
		}
		times := make([]float64, tripRuns)
		for i := range times {
			start := time.Now()
			run(b)
			times[i] = time.Since(start).Seconds()
		}
		return slices.Min(times)
	}
	far, near := quickest(roundTrip), quickest(0)
	return (far - near) / roundTrip.Seconds(), near
}

func (r relays) row(b *testing.B, name string, run command) {
	b.Run(name, func(b *testing.B) {
		trips, near := r.trips(b, run)
		figures(b, map[string]float64{"round-trips": trips, "near-ms": near * 1e3})
	})
}

func BenchmarkRoundTripsToEtcd(b *testing.B) {
	etcdctl := tools.Need(b, "etcdctl")
	c := sandboxtest.Start(b, sandbox.Options{})
	var far relays
	var url string
	for _, m := range c.Members() {
		url = "http://" + far.to(b, m.Addr)
		m.Advertise(url)
		sandboxtest.Must(b, m.Restart(b.Context()))
	}
	for i := range manyItems {
		sandboxtest.Put(b, c, fmt.Sprint("/bench/", i), "v")
	}
	sandboxtest.Must(b, c.WaitHealthy(b.Context()))
	list := exec.CommandContext(b.Context(), etcdctl, "get", "--prefix", "/bench/", "-w", "json", "--endpoints", url)
	list.Env = []string{}
	keys, err := list.Output()
	sandboxtest.Must(b, err)

	far.row(b, "latest", check("", "latest", "--hash", "--endpoints", url))
	far.row(b, "300 keys", check(string(keys), "-f", "-", "--endpoints", url))
}

func BenchmarkRoundTripsToAPIServers(b *testing.B) {
	etcd := sandboxtest.Start(b, sandbox.Options{Size: 1})
	c := kubetest.Start(b, kube.Options{Etcd: etcd.Endpoints(), Replicas: 2, Hostnames: true})
	var far relays
	var urls []string
	for _, r := range c.Replicas {
		urls = append(urls, "https://"+far.to(b, r.Addr))
	}
	kubeconfig := filepath.Join(b.TempDir(), "kubeconfig")
	sandboxtest.Must(b, c.WriteKubeconfig(kubeconfig, urls[0], kube.Admin))
	named := func(args ...string) []string {
		return append(args, "--kubeconfig", kubeconfig, "--apiservers", strings.Join(urls, ","))
	}
	one := createConfigMaps(b, c.Replicas[0], manyItems, 0)[0]
	objects := kubetest.Kubectl(b, c.Replicas[0], "", "get", "configmaps", "-o", "json")

	oneObject := named(one.ResourceVersion, "--resource=configmaps", "-n=default", "--name", one.Name)
	far.row(b, "one object", check("", oneObject...))
	far.row(b, "300 objects", check(objects, named("-f", "-")...))
	far.row(b, "every resource", check("", named("latest")...))
}
