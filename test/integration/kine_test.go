//go:build kine

package integration

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/child"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/port"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

// sqliteOptions are the defaults of kine that matter, which it drops when it is given a path.
const sqliteOptions = "_journal_mode=WAL&_busy_timeout=30000&_synchronous=NORMAL&_txlock=immediate"

// TestRealKine has two replicas over kine on SQLite.
func TestRealKine(t *testing.T) {
	kine := startKine(t)
	p := &plane{kube: kubetest.Start(t, kube.Options{Etcd: []string{kine}, Replicas: 2})}
	p.writer, p.other = p.kube.Replicas[0], p.kube.Replicas[1]
	p.replicas = newGate(t, p.flags(kube.Admin)...)
	// The parts that are shared with TestControlPlane ask every tier that there is.
	p.both = p.replicas
	watcher := newGate(t, append(p.flags(kube.Admin), "--resource", quietResource)...)

	t.Run("a write, latest and a delete", func(t *testing.T) {
		p.replicas.want(t, p.writeConfigMap(t, "kine", "1"), observed("2 of 2"))
		p.replicas.want(t, question{version: latest, resource: "cm"}, observed("2 of 2"))
		p.replicas.want(t, question{input: p.kubectl(t, "delete --raw /api/v1/namespaces/default/configmaps/kine")}, observed("2 of 2"))
		for _, r := range p.kube.Replicas {
			wantCached(t, r, "kine", "")
		}
	})
	t.Run("a stale cache", p.testStaleCache)
	t.Run("a replica cut off from kine", p.testCutOffReplica)
	t.Run("deletes and finalizers", p.testDeletes)
	t.Run("kubectl apply", p.testApply)
	t.Run("a new CRD", p.testNewCRD)
	t.Run("a quiet resource", func(t *testing.T) { p.testQuietResource(t, watcher) })
	t.Run("a lost event", p.testLostEventInStatus)
	t.Run("the etcd tier is refused", func(t *testing.T) {
		write := p.writeConfigMap(t, "refused", "1")
		for _, discover := range []string{"--discover=true", "--discover=false"} {
			g := newGate(t, "--endpoints", kine, discover)
			g.want(t, question{version: write.version, key: configMapKey("refused"), quorum: "1"}, unavailable("kine"))
			g.want(t, question{version: latest}, unavailable("kine"))
		}
		newGate(t, append(p.flags(kube.Admin), "--endpoints", kine)...).want(t, write, unavailable("kine"))
	})
}

// startKine runs the program in SANDBOX_KINE until the test ends, and returns its URL.
func startKine(t *testing.T) string {
	t.Helper()
	program := os.Getenv("SANDBOX_KINE")
	if program == "" {
		t.Fatal("SANDBOX_KINE must name the kine program: run `make matrix MATRIX=kine:1.37`")
	}
	listen, err := port.Reserve()
	sandboxtest.Must(t, err)
	t.Cleanup(listen.Release)
	dir := t.TempDir()
	log := filepath.Join(dir, "kine.log")
	process, err := child.Start(log, program, "--listen-address="+listen.Addr, "--metrics-bind-address=0",
		"--endpoint=sqlite://"+filepath.Join(dir, "state.db")+"?"+sqliteOptions)
	sandboxtest.Must(t, err)
	t.Cleanup(func() {
		process.Kill()
		if text, _ := os.ReadFile(log); t.Failed() {
			t.Logf("the log of kine ends:\n%s", text[max(0, len(text)-2000):])
		}
	})
	sandboxtest.Eventually(t, func() error {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", listen.Addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return "http://" + listen.Addr
}
