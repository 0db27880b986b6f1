package integration

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

const (
	notOfEndpoints = "--etcd-prefix"
	otherStore     = "uses another etcd than"
	untested       = "not tested for"
)

var latestConfigMaps = question{version: latest, resource: "configmaps"}

// wantEverywhere asks check, serve, status and diff, which must all pass or all find that divergence.
func wantEverywhere(t *testing.T, q question, want answer, flags ...string) gate {
	t.Helper()
	g := newGate(t, flags...)
	g.want(t, q, want)
	diff := harness.Diff(t, flags...)
	wantParts(t, diff.Message, want.says...)
	if want.verdict == observer.VerdictObserved {
		g.wantStatus(t, 0, "healthy")
		if !diff.OK {
			t.Errorf("diff: %s", diff.Message)
		}
		return g
	}
	if diff.Verdict != want.verdict {
		t.Errorf("diff is %s: %s", diff.Verdict, diff.Message)
	}
	for _, flags := range [][]string{g.flags, g.viaService().flags} {
		sandboxtest.Eventually(t, func() error {
			r := harness.Run(t, append([]string{"status"}, flags...)...)
			if r.Exit == 0 || !strings.Contains(r.Stdout, want.says[0]) {
				return fmt.Errorf("want %q: %v", want.says[0], r)
			}
			return nil
		})
	}
	return g
}

func split(says string) answer {
	return answer{verdict: observer.VerdictDiverged, says: []string{says}}
}

// wantTested is a yes that leaves nothing out.
func wantTested(t *testing.T, all reports) {
	t.Helper()
	for way, r := range all {
		if strings.Contains(r.Message, untested) {
			t.Errorf("%s: %s", way, r.Message)
		}
	}
}

// copyOf restores a snapshot of a cluster as another.
func copyOf(t *testing.T, c *sandbox.Cluster) *sandbox.Cluster {
	t.Helper()
	snapshot, err := c.Snapshot(t.Context())
	sandboxtest.Must(t, err)
	other := sandboxtest.Start(t, sandbox.Options{Size: 1})
	sandboxtest.Must(t, other.Restore(t.Context(), snapshot, sandbox.RestoreOptions{}))
	return other
}

func TestOneStore(t *testing.T) {
	needKubernetes(t)
	t.Parallel()
	p := &plane{etcd: sandboxtest.Start(t, sandbox.Options{Size: 1})}
	p.kube = kubetest.Start(t, kube.Options{Etcd: p.etcd.Endpoints(), Replicas: 2, Hostnames: true})
	p.writer, p.other = p.kube.Replicas[0], p.kube.Replicas[1]
	flags := slices.Clip(append(p.flags(kube.Admin), "--resource=configmaps"))
	stopping := question{version: latest, resource: "configmaps", stopping: p.writer.Addr}
	stranger := sandboxtest.Start(t, sandbox.Options{Size: 1})
	sandboxtest.Put(t, stranger, "/registry/namespaces/kube-system", "another uid")

	t.Run("a sound plane", func(t *testing.T) {
		g := wantEverywhere(t, latestConfigMaps, observed(), append(flags, endpoints(p.etcd))...)
		wantTested(t, g.want(t, latestConfigMaps, observed()))
	})
	t.Run("a stale cache is of the same store", func(t *testing.T) {
		p.goStale(t)
		p.kubectl(t, "-n kube-system label leases --all stale=true")
		q := p.writeConfigMap(t, "a", "1")
		q.quorum = "1"
		both := append(p.flags(kube.Admin), endpoints(p.etcd))
		wantTested(t, newGate(t, both...).want(t, q, observed("1 of 2")))
		r := wantCheck(t, observed("2 of 2"), append(both, "2", "--expect=reached", "--resource=configmaps")...)
		wantTested(t, reports{"check": r})
	})
	t.Run("the endpoints of another cluster", func(t *testing.T) {
		wantEverywhere(t, latestConfigMaps, split(notOfEndpoints), append(flags, endpoints(stranger))...)
	})
	t.Run("another prefix", func(t *testing.T) {
		wantCheck(t, split(notOfEndpoints), append(flags, latest, endpoints(p.etcd), "--etcd-prefix=/other")...)
	})
	t.Run("few rights in Kubernetes", func(t *testing.T) {
		kubetest.Grant(t, p.kube, kube.Alice, "", kubetest.Rule("configmaps", "get", "list", "watch"))
		few := slices.Clip(append(p.flags(kube.Alice), latest, "--resource=configmaps"))
		wantCheck(t, observed(untested), append(few, endpoints(p.etcd))...)
		wantCheck(t, split(notOfEndpoints), append(few, endpoints(p.etcd), "--etcd-prefix=/other")...)
	})
	t.Run("a sampled answer", func(t *testing.T) {
		kubetest.Grant(t, p.kube, kube.Bob, "", kubetest.Rule("configmaps", "get", "list"), kubetest.Rule("namespaces", "get"))
		sampled := []string{"2", "--expect=reached", "--resource=configmaps", "--kubeconfig", p.other.Kubeconfig(kube.Bob)}
		r := wantCheck(t, observed("new connections"), append(sampled, endpoints(p.etcd))...)
		wantTested(t, reports{"check": r})
		wantCheck(t, split(notOfEndpoints), append(sampled, endpoints(stranger))...)
	})
	t.Run("an etcd that is slower than the first try", func(t *testing.T) {
		far := newLink(t, p.etcd.Member(0).Addr)
		far.Delay(300 * time.Millisecond)
		r := wantCheck(t, observed(), append(flags, "2", "--expect=reached", "--endpoints", far.URL())...)
		wantTested(t, reports{"check": r})
	})
	t.Run("a copy of the store", func(t *testing.T) {
		running := newGate(t, flags...)
		running.want(t, stopping, observed("safe to stop"))
		copied := copyOf(t, p.etcd)
		p.other.Stop()
		servers := slices.Index(p.other.Flags, "--etcd-servers="+p.other.Etcd.URL())
		p.other.Flags[servers] = "--etcd-servers=" + copied.Member(0).ClientURL
		kubetest.Restart(t, p.other)
		p.writeConfigMap(t, "only-here", "1")

		sandboxtest.Eventually(t, func() error { return running.begin(t, stopping).reports(t).judge(split(otherStore)) })
		g := wantEverywhere(t, latestConfigMaps, split(otherStore), flags...)
		g.want(t, question{version: "2", expect: "reached", resource: "configmaps"}, split(otherStore))
		wantCheck(t, split(notOfEndpoints), latest, "--resource=configmaps", endpoints(p.etcd),
			"--kubeconfig", p.other.Kubeconfig(kube.Admin), "--apiservers", p.other.URL)
	})
}

// The replica encrypts all that it stores, and keeps its Leases in another etcd.
func TestOneStoreThatIsHardToRecognize(t *testing.T) {
	needKubernetes(t)
	t.Parallel()
	main := sandboxtest.Start(t, sandbox.Options{Size: 1, TLS: true, Auth: true})
	aside := sandboxtest.Start(t, sandbox.Options{Size: 1})
	const everything = `---
{apiVersion: apiserver.config.k8s.io/v1, kind: EncryptionConfiguration,
 resources: [{resources: ["*.*"], providers: [{aesgcm: {keys: [{name: a, secret: %q}]}}]}]}`
	encryption, secret := filepath.Join(t.TempDir(), "encryption"), base64.StdEncoding.EncodeToString(make([]byte, 32))
	sandboxtest.Must(t, os.WriteFile(encryption, fmt.Appendf(nil, everything, secret), 0o600))
	override := "--etcd-servers-overrides=coordination.k8s.io/leases#" + aside.Member(0).ClientURL
	r := kubetest.Start(t, kube.Options{
		Etcd: main.Endpoints(), EtcdTLS: main.Member(0).ClientConfig(main.Root).TLS,
		Flags: []string{"--encryption-provider-config=" + encryption, override},
	}).Replicas[0]
	as := func(user sandbox.User, more ...string) []string {
		return append(more, latest, "--resource=configmaps", "--kubeconfig", r.Kubeconfig(kube.Admin), "--apiservers", r.URL,
			"--cacert", main.CA.File, "--cert", user.Cert.CertFile, "--key", user.Cert.KeyFile)
	}

	wantCheck(t, observed(), as(main.Root, endpoints(main), override)...)
	wantCheck(t, observed(untested), as(main.Root, endpoints(main))...)
	onePrefix := "--watch-prefix=" + sandbox.LimitedPrefix
	wantCheck(t, observed(untested), as(main.Limited, endpoints(main), "--hash=false", onePrefix)...)
	wantCheck(t, split(notOfEndpoints), as(main.Root, endpoints(aside), override)...)
}
