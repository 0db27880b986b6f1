package apiserver_test

import (
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

const storagePrefix = "/elsewhere"

func newWorld(t testing.TB) *world {
	tools.Need(t, "kube-apiserver")
	w := &world{etcd: sandboxtest.Start(t, sandbox.Options{Size: 1}), eventsEtcd: sandboxtest.Start(t, sandbox.Options{Size: 1})}
	w.Cluster = kubetest.Start(t, kube.Options{Etcd: w.etcd.Endpoints(), Replicas: 2, Flags: []string{
		"--etcd-prefix=" + storagePrefix,
		"--etcd-servers-overrides=" + w.override(),
		"--watch-cache-sizes=podtemplates#0",
	}})
	w.a, w.b = w.Replicas[0], w.Replicas[1]
	return w
}

func (w *world) override() string { return "/events#" + w.eventsEtcd.Endpoints()[0] }

// TestRealReplicas is not parallel, so it ends before the scripted tests begin. Those fill every thread
// of the process, and would starve a gate that runs on the real clock.
func TestRealReplicas(t *testing.T) {
	t.Run("sound", testSoundReplicas)
	t.Run("faults", testReplicaFaults)
	t.Run("restore", testRestore)
	t.Run("a cache rebuilt soon after a restore", testCacheRebuiltSoonAfterARestore)
}

// testSoundReplicas shares two real replicas among subtests that do them no harm. Most of those wait more than
// they work, so a few run at once, however few the cores. The maps keep them from relying on an order.
func testSoundReplicas(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { t.Run("watch ends on time", w.testLongWatch) }) // It idles for 30 s.

	var overlapping errgroup.Group
	overlapping.SetLimit(3)
	for name, test := range map[string]func(*testing.T){
		"mismatches":       w.testMismatches,
		"deletes":          w.testDeletes,
		"spellings":        w.testSpellings,
		"no cache":         w.testNoCache,
		"both tiers":       w.testBothTiers,
		"two stores":       w.testTwoStores,
		"canary":           w.testCanary,
		"rights":           w.testRights,
		"rotation":         w.testRotation,
		"duplicates":       w.testDuplicates,
		"starting replica": w.testStarting,
		"silent replica":   w.testSilent,
		"slow discovery":   w.testSlowDiscovery,
		"watch ends early": w.testEarlyEnd,
		"shared replay":    w.testSharedReplay,
	} {
		overlapping.Go(func() error {
			t.Run(name, test)
			return nil
		})
	}
	must(t, overlapping.Wait())

	// These are heavy, or another's load or writes would spoil them.
	for name, test := range map[string]func(*testing.T){
		"writes":          w.testWrites,
		"quiet resource":  w.testQuiet,
		"another cluster": w.testAnotherCluster,
		"unknown names":   w.testUnknownNames,
		"many watches":    w.testManyWatches,
		"slow audits":     w.testSlowAudits,
		"credentials":     w.testCredentials,
		"idle load":       w.testIdleLoad,
	} {
		t.Run(name, test)
	}
}

// testReplicaFaults has subtests that harm the second replica, one at a time and in any order.
func testReplicaFaults(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for name, test := range map[string]func(*testing.T){
		"printed objects":       w.testPrinted,
		"configured resources":  w.testConfigured,
		"custom resources":      w.testCustom,
		"stale cache":           w.testStaleCache,
		"cost of a stale cache": w.testStaleCacheCost,
		"one blocked probe":     w.testOneProbe,
		"cut off from etcd":     w.testCutOff,
		"discovery":             w.testDiscovery,
		"restart":               w.testRestart,
	} {
		t.Run(name, func(t *testing.T) {
			defer w.mend(t)
			test(t)
		})
	}
}

// mend ends the faults of the second replica, also after a failed test, and waits until it is ready.
func (w *world) mend(t *testing.T) {
	w.b.ReleaseWatches()
	w.b.Etcd.Release()
	if t.Failed() {
		kubetest.Restart(t, w.b) // It may have been left dead.
	}
	sandboxtest.Eventually(t, func() error { return w.b.Ready(t.Context()) })
}

func TestTheExampleRuns(t *testing.T) { kubetest.RunExample(t, Example) }
