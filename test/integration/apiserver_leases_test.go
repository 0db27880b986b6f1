package integration

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

func discoverable(t *testing.T) *plane {
	p := &plane{etcd: sandboxtest.Start(t, sandbox.Options{Size: 1})}
	p.kube = kubetest.StartDiscoverable(t, kube.Options{Etcd: p.etcd.Endpoints(), Replicas: 2, Hostnames: true})
	p.writer, p.other = p.kube.Replicas[0], p.kube.Replicas[1]
	return p
}

// addNodes gives each replica the Node that a kubelet would.
func (p *plane) addNodes(t *testing.T) {
	sandboxtest.Must(t, p.writer.CreateNodes(t.Context(), p.kube.Replicas...))
}

// wantQuiet runs the command, which must say yes without a warning.
func wantQuiet(t *testing.T, count string, args ...string) {
	t.Helper()
	if r := wantCheck(t, observed(count), args...); len(r.Warnings) > 0 {
		t.Errorf("a sound cluster has the warnings %q", r.Warnings)
	}
}

func TestStaleReplicaLeavesTheEndpointSlice(t *testing.T) {
	needKubernetes(t)
	t.Parallel()
	kubetest.Isolated(t, func(t *testing.T) {
		p := discoverable(t)
		kubeconfig := p.writer.Kubeconfig(kube.Admin)
		g := newGate(t, "--kubeconfig", kubeconfig)

		// As the README has it: no flag at all.
		readme := harness.Command{
			Args: []string{"check", "-f", "-"}, Stdin: p.apply(t, configMap("found", "old"), "json"),
			Env: []string{"KUBECONFIG=" + kubeconfig},
		}.Run(t)
		if wantExit(t, readme, 0, "2 of 2", p.other.Addr); strings.Contains(readme.Stdout, "warning") {
			t.Errorf("a sound cluster has a warning: %v", readme)
		}
		stop := question{version: latest, resource: "cm", stopping: p.other.Addr}
		g.want(t, stop, observed("safe to stop"))

		p.other.Etcd.Hold()
		kubetest.WaitListed(t, p.writer, p.writer)
		write := p.writeConfigMap(t, "found", "new")
		wantCached(t, p.other, "found", "old")
		waiting := g.viaService().begin(t, write)
		g.want(t, write, behind(p.other.Addr, "1 of 2"))
		_, args := write.spell()
		wantCheck(t, behind(p.other.Addr, "1 of 2"), append(args, "--kubeconfig", p.other.Kubeconfig(kube.Admin))...)
		for _, command := range []string{"status", "diff"} {
			r := harness.Run(t, command, "--resource=cm", "--timeout=6s", "--kubeconfig", kubeconfig)
			if r.Exit == 0 || !strings.Contains(r.Stdout, "1 of 2") || !strings.Contains(r.Stdout, p.other.Addr) {
				t.Errorf("it does not count the replica that has left: %v", r)
			}
		}

		// A compaction takes its address, unless its Lease or its Node has that.
		sandboxtest.Must(t, p.etcd.Compact(t.Context(), sandboxtest.Put(t, p.etcd, "/compact", "")))
		args = append(args, g.flags...)
		if !strings.Contains(p.kubectl(t, "get leases -o json --namespace=kube-system"), p.other.Addr) {
			sandboxtest.Eventually(t, func() error {
				r := harness.Check(t, append(args, "--timeout=3s")...)
				if r.OK {
					t.Fatalf("a stale replica no longer counts: %s", r.Message)
				} else if !strings.Contains(r.Message, "replica-1 is unreachable: its Lease has lapsed") {
					return r.Err()
				}
				return nil
			})
			wantCheck(t, observed("safe to stop replica-1"), append([]string{latest, "--resource=cm", "--stopping=replica-1"}, g.flags...)...)
		}
		p.addNodes(t)
		wantCheck(t, behind(p.other.Addr, "1 of 2"), args...)
		opensOn(t, p.other.Etcd.Release, waiting)
	})
}

func TestReplicaThatIsGone(t *testing.T) {
	needKubernetes(t)
	t.Parallel()
	kubetest.Isolated(t, func(t *testing.T) {
		p := discoverable(t)
		flags := []string{"--kubeconfig", p.writer.Kubeconfig(kube.Admin)}
		args := append([]string{latest, "--resource=cm"}, flags...)
		service := newGate(t, flags...).viaService()

		p.other.Stop()
		wantQuiet(t, "1 of 1", args...)
		service.want(t, question{version: latest, resource: "cm"}, observed("1 of 1"))

		kubetest.Restart(t, p.other)
		kubetest.WaitListed(t, p.writer, p.writer, p.other)
		p.addNodes(t)
		wantQuiet(t, "2 of 2", args...)
		wantCheck(t, observed("safe to stop "+p.other.Addr), append(args, "--stopping=replica-1")...)

		p.other.Kill()
		kubetest.WaitListed(t, p.writer, p.writer)
		sandboxtest.Must(t, p.etcd.Compact(t.Context(), sandboxtest.Put(t, p.etcd, "/compact", "")))
		wantQuiet(t, "1 of 1", args...)
		wantExit(t, harness.Run(t, append([]string{"status", "--resource=cm"}, flags...)...), 1, "1 of 2", "replica-1 is unreachable")
		wantCheck(t, observed("safe to stop replica-1"), append(args, "--stopping=replica-1")...)
		sandboxtest.Eventually(t, func() error {
			r := harness.Check(t, append(args, "--stopping=replica-0", "--timeout=2s")...)
			if r.OK {
				t.Fatalf("no replica would be left: %s", r.Message)
			} else if !strings.Contains(r.Message, "no replica runs there") {
				return r.Err()
			}
			return nil
		})
	})
}

func TestANameStandsForTheReplicasAtAllItsAddresses(t *testing.T) {
	needKubernetes(t)
	t.Parallel()
	p := &plane{etcd: sandboxtest.Start(t, sandbox.Options{Size: 1})}
	p.kube = kubetest.Start(t, kube.Options{Etcd: p.etcd.Endpoints(), Replicas: 2, Hostnames: true})
	p.writer, p.other = p.kube.Replicas[0], p.kube.Replicas[1]
	n, kubeconfig := newName(t, p.writer.Addr, p.other.Addr), filepath.Join(t.TempDir(), "kubeconfig")
	sandboxtest.Must(t, p.kube.WriteKubeconfig(kubeconfig, "https://"+strings.TrimPrefix(n.flag, "--endpoints="), kube.Admin))
	n.flag = "--kubeconfig=" + kubeconfig
	wantExit(t, n.command("check", latest, "--resource=cm").Run(t), 0, "2 of 2")
	p.goStale(t)
	p.writeConfigMap(t, "names", "1")
	wantExit(t, n.command("check", latest, "--resource=cm", "--timeout=10s").Run(t), 1, "1 of 2", "is behind")
}
