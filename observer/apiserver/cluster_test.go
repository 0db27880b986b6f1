package apiserver_test

import (
	"testing"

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

// TestReplicas shares two real replicas among its subtests, the most harmful last.
func TestReplicas(t *testing.T) {
	w := newWorld(t)
	testResumed := w.beginLongWatch(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"writes", w.testWrites},
		{"mismatches", w.testMismatches},
		{"deletes", w.testDeletes},
		{"printed objects", w.testPrinted},
		{"spellings", w.testSpellings},
		{"quiet resource", w.testQuiet},
		{"no cache", w.testNoCache},
		{"configured resources", w.testConfigured},
		{"custom resources", w.testCustom},
		{"both tiers", w.testBothTiers},
		{"two stores", w.testTwoStores},
		{"canary", w.testCanary},
		{"rights", w.testRights},
		{"credentials", w.testCredentials},
		{"rotation", w.testRotation},
		{"duplicates", w.testDuplicates},
		{"another cluster", w.testAnotherCluster},
		{"unknown names", w.testUnknownNames},
		{"many watches", w.testManyWatches},
		{"starting replica", w.testStarting},
		{"silent replica", w.testSilent},
		{"slow audits", w.testSlowAudits},
		{"slow discovery", w.testSlowDiscovery},
		{"watch ends early", w.testEarlyEnd},
		{"watch ends on time", testResumed},
		{"stale cache", w.testStaleCache},
		{"one blocked probe", w.testOneProbe},
		{"cut off from etcd", w.testCutOff},
		{"discovery", w.testDiscovery},
		{"restart", w.testRestart},
		{"restore", w.testRestore},
	} {
		t.Run(test.name, test.run)
	}
}
