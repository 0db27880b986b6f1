package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/port"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

// TestKeysAndStores has one replica over three etcd members, with Events in an etcd of their own.
func TestKeysAndStores(t *testing.T) {
	needKubernetes(t)
	t.Parallel()
	p := &plane{etcd: sandboxtest.Start(t, sandbox.Options{})}
	events := sandboxtest.Start(t, sandbox.Options{Names: []string{"events"}})
	overrides := "--etcd-servers-overrides=/events#" + events.Endpoints()[0]
	p.writer = kubetest.Start(t, kube.Options{Etcd: p.etcd.Endpoints(), Flags: []string{overrides}}).Replicas[0]
	flags := []string{"--kubeconfig", p.writer.Kubeconfig(kube.Admin), "--apiservers", p.writer.URL}
	p.replicas = newGate(t, flags...)
	p.both = newGate(t, append(flags, endpoints(p.etcd), overrides, "--min-members=etcd=3")...)

	t.Run("a misspelt name", p.testMisspeltName)
	t.Run("a key for the apiserver tier", p.testKeyForAPIServers)
	t.Run("a key outside the prefix", p.testKeyOutsidePrefix)
	t.Run("Events in a smaller etcd", p.testSmallerEventStore)
	t.Run("a dead conversion webhook", p.testDeadConversionWebhook)
	t.Run("an object that cannot be read from etcd", p.testUnreadableObject)
}

func (p *plane) testMisspeltName(t *testing.T) {
	p.writeConfigMap(t, "prices", "1")
	otherNamespace, etcdAlone := latestOf("prices"), latestOf("pirces")
	otherNamespace.namespace, etcdAlone.tier = "defalut", "etcd"
	for name, test := range map[string]struct {
		gate gate
		q    question
	}{
		"name":             {p.replicas, latestOf("pirces")},
		"namespace":        {p.replicas, otherNamespace},
		"name, both tiers": {p.both, latestOf("pirces")},
		"name, etcd alone": {p.both, etcdAlone},
		"key":              {p.both, question{version: latest, key: configMapKey("pirces"), tier: "etcd"}},
	} {
		t.Run(name, func(t *testing.T) {
			test.gate.want(t, test.q, mismatch("absent"))
			test.q.expect = "present"
			test.gate.want(t, test.q, mismatch())
			test.q.expect = "any"
			test.gate.want(t, test.q, observed("absent"))
		})
	}
	q := latestOf("prices")
	for _, q.expect = range []string{"", "present"} {
		for way, r := range p.both.want(t, q, observed()) {
			if strings.Contains(r.Message, "absent") {
				t.Errorf("%s calls an object absent that exists: %s", way, r.Message)
			}
		}
	}
}

func (p *plane) testKeyForAPIServers(t *testing.T) {
	write := p.writeConfigMap(t, "keyed", "1")
	for _, v := range []string{write.version, latest} {
		q := question{version: v, resource: "cm", key: "/app/never-written"}
		p.replicas.want(t, q, invalid("key"))
		q.tier = "apiserver"
		p.both.want(t, q, invalid("key"))
	}
}

func (p *plane) testKeyOutsidePrefix(t *testing.T) {
	// The resource is a setting. As a flag of check, it would be a part of the question.
	settings := filepath.Join(t.TempDir(), "settings.yaml")
	sandboxtest.Must(t, os.WriteFile(settings, []byte("resource: [cm]"), 0o600))
	g := newGate(t, append([]string{"--config", settings}, p.both.flags...)...)
	// The second key only begins like the prefix.
	for _, key := range []string{"/app/flag", "/registry-backup/flag"} {
		put := question{version: at(sandboxtest.Put(t, p.etcd, key, "on")), key: key}
		deleted := question{version: at(sandboxtest.Delete(t, p.etcd, key)), key: key, expect: "delete"}
		for _, q := range []question{put, deleted, {version: latest, key: key, expect: "any"}, {version: put.version, key: key, resource: "cm"}} {
			g.want(t, q, observed("3 of 3 etcd members", "no replica"))
		}
		p.both.want(t, put, observed("3 of 3 etcd members", "no replica"))
	}
}

func (p *plane) testSmallerEventStore(t *testing.T) {
	printed := p.apply(t, `{apiVersion: v1, kind: Event, metadata: {name: started}, involvedObject: {namespace: default}}`, "json")
	for _, q := range []question{{version: latest, resource: "events"}, {version: latest, resource: "events.events.k8s.io"}, {input: printed}} {
		p.both.want(t, q, observed("1 of 1 etcd members"))
	}
	// The minimum still holds for the main etcd.
	wantCheck(t, timeout("(missing)", observer.StateUnreachable, "3 of 4"),
		append([]string{latest, "--resource=cm", endpoints(p.etcd), "--min-members=etcd=4"}, p.replicas.flags...)...)
}

func (p *plane) testDeadConversionWebhook(t *testing.T) {
	needRelease(t, "1.34", statesNoCause)
	dead, err := port.Reserve()
	sandboxtest.Must(t, err)
	defer dead.Release()
	crd := kubetest.CRD{Kind: "Widget"}
	kubetest.CreateCRD(t, crd, p.writer)
	p.createCustom(t, crd, "private-name")
	// The stored object is of v1, so the cache of v2 cannot be filled without the webhook.
	patch, err := json.Marshal([]map[string]any{
		{"op": "add", "path": "/spec/versions/-", "value": json.RawMessage(
			`{"name": "v2", "served": true, "storage": false, "schema": {"openAPIV3Schema": {"type": "object"}}}`)},
		{"op": "add", "path": "/spec/conversion", "value": json.RawMessage(fmt.Sprintf(
			`{"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://%s/private-path"}}}`, dead.Addr))},
	})
	sandboxtest.Must(t, err)
	p.kubectl(t, "patch crd widgets.example.com --type=json -p "+string(patch))
	v2 := crd.Resource()
	v2.Version = "v2"
	sandboxtest.Eventually(t, func() error {
		_, err := p.writer.Dynamic.Resource(v2).List(t.Context(), metav1.ListOptions{Limit: 1})
		if err == nil || !strings.Contains(err.Error(), "conversion webhook") {
			return fmt.Errorf("want a list to fail for the webhook, and got %w", err)
		}
		return nil
	})

	const resource = "widgets.v2.example.com"
	g := gate{flags: p.replicas.flags, service: harness.Serve(t, append([]string{"--resource", resource}, p.replicas.flags...)...)}
	for _, q := range []question{{version: latest, resource: resource}, {version: latest, resource: resource, namespace: "default", name: "private-name"}} {
		g.want(t, q, behind(p.writer.Addr, "conversion webhook"))
	}
	sandboxtest.Eventually(t, func() error {
		if body := g.service.Get(t, "/v1/status").Body; !strings.Contains(body, "conversion webhook") {
			return fmt.Errorf("the status does not give the cause: %s", body)
		}
		return nil
	})
	if shown := g.service.Get(t, "/v1/status").Body + g.service.Log(); strings.Contains(shown, "private-") {
		t.Errorf("the status or the log repeats the server's words: %s", shown)
	}
}

// The bad value is there before its CRD, so the cache can never be filled.
func (p *plane) testUnreadableObject(t *testing.T) {
	needRelease(t, "1.34", statesNoCause)
	// Before 1.37, the server's error for an object without a kind does not say that decoding failed.
	withoutKind := "fails to list"
	if isAtLeast(t, "1.37") {
		withoutKind = "cannot decode"
	}
	for kind, test := range map[string]struct{ value, cause string }{
		"Garble": {"{not an object", "cannot decode"},
		"Blank":  {"{}", withoutKind},
		"Cipher": {"k8s:enc:aescbc:v1:lost-key:0123456789abcdef", "cannot decrypt"},
	} {
		t.Run(kind, func(t *testing.T) {
			crd := kubetest.CRD{Kind: kind}
			resource := crd.Resource().GroupResource()
			sandboxtest.Put(t, p.etcd, "/registry/example.com/"+resource.Resource+"/default/private-name", test.value)
			p.apply(t, crd.Manifest(), "name")
			sandboxtest.Eventually(t, func() error {
				_, err := p.writer.Dynamic.Resource(crd.Resource()).List(t.Context(), metav1.ListOptions{Limit: 1})
				if err == nil || apierrors.IsNotFound(err) {
					return fmt.Errorf("want a list to fail for the value, and got %w", err)
				}
				return nil
			})
			for way, r := range p.replicas.want(t, question{version: latest, resource: resource.String()}, behind(p.writer.Addr, test.cause)) {
				if strings.Contains(r.Message, "private-name") {
					t.Errorf("%s repeats the server's words: %s", way, r.Message)
				}
			}
		})
	}
}

// TestGoaway has replicas that end a connection after one request in fifty.
func TestGoaway(t *testing.T) {
	needKubernetes(t)
	t.Parallel()
	p := &plane{etcd: sandboxtest.Start(t, sandbox.Options{Size: 1})}
	p.kube = kubetest.Start(t, kube.Options{Etcd: p.etcd.Endpoints(), Replicas: 2, Flags: []string{"--goaway-chance=0.02"}})
	p.writer, p.other = p.kube.Replicas[0], p.kube.Replicas[1]
	g := p.watching(t, kube.Admin, "cm")
	write := p.writeConfigMap(t, "goaway", "1")
	logged := len(g.service.Log())

	// Each latest makes a request of each replica, so the chance of no GOAWAY at all is below one in 100,000.
	// A few connections that ended are enough.
	for i, restarts := 0, 0.0; i < 300 && restarts < 6; i++ {
		q := question{version: latest, timeout: longTimeout.String()}
		if i%3 == 0 {
			q.stopping = p.other.Addr
		}
		response, err := q.send(t.Context(), g.service)
		sandboxtest.Must(t, err)
		sandboxtest.Must(t, reports{"serve": response.Report(t)}.judge(observed()))
		metrics := g.service.Metrics(t)
		restarts, _ = metrics.Sum("rvobserver_watch_restarts_total", nil)
		if up, series := metrics.Sum("rvobserver_member_up", nil); up != 2 || series != 2 {
			t.Fatalf("after %d questions, member_up is %v over %d series, want 2 over 2", i+1, up, series)
		}
	}
	for range 5 {
		g.want(t, write, observed("2 of 2"))
	}
	p.waitStatus(t, g, health.StateCurrent)
	if log := g.service.Log()[logged:]; strings.Contains(log, "unreachable") {
		t.Errorf("the log calls a replica unreachable:\n%s", log)
	}
}

// TestPeerProxy has a replica that does not serve batch/v1, and forwards requests for it to the one that does.
func TestPeerProxy(t *testing.T) {
	needKubernetes(t)
	if err := exec.CommandContext(t.Context(), tools.Need(t, "unshare"), "--map-root-user", "--uts", tools.Need(t, "hostname"), "probe").Run(); err != nil {
		tools.Skip(t, "user namespaces are not permitted: allow them, or run as root")
	}
	t.Parallel()
	p := &plane{etcd: sandboxtest.Start(t, sandbox.Options{Size: 1})}
	options := kube.Options{
		Etcd: p.etcd.Endpoints(), Replicas: 2, PeerProxy: true, ReplicaFlags: map[int][]string{1: {"--runtime-config=batch/v1=false"}},
	}
	if !isAtLeast(t, "1.33") { // An older one learns from StorageVersions what its peers serve.
		options.Flags = []string{"--feature-gates=StorageVersionAPI=true", "--runtime-config=internal.apiserver.k8s.io/v1alpha1=true"}
	}
	p.kube = kubetest.Start(t, options)
	p.writer, p.other = p.kube.Replicas[0], p.kube.Replicas[1]
	// A replica soon gives up on learning what a peer serves, if that one is still starting.
	kubetest.Restart(t, p.other)
	job := p.kubectl(t, "create job forwarded --image=none -o json")
	sandboxtest.Eventually(t, func() error {
		_, err := p.other.Client.BatchV1().Jobs(metav1.NamespaceDefault).Get(t.Context(), "forwarded", metav1.GetOptions{})
		return err
	})
	g := newGate(t, p.flags(kube.Admin)...)
	notServed := behind(p.other.Addr, "does not serve")

	t.Run("a Job", func(t *testing.T) { g.want(t, question{input: job}, notServed) })
	t.Run("its version", func(t *testing.T) { g.want(t, about(t, "jobs.batch", job), notServed) })
	t.Run("stopping the replica that serves it", func(t *testing.T) {
		g.want(t, question{version: latest, resource: "jobs", stopping: p.writer.Addr}, behind(p.other.Addr, "do not stop"))
	})
	t.Run("stopping the replica that forwards it", func(t *testing.T) {
		g.want(t, question{version: latest, resource: "jobs", stopping: p.other.Addr}, observed("safe to stop"))
	})
	t.Run("the status", func(t *testing.T) {
		wantExit(t, harness.Run(t, append([]string{"status", "--resource=jobs"}, g.flags...)...), 1, "does not serve")
	})
	t.Run("a resource that both serve", func(t *testing.T) { g.want(t, p.writeConfigMap(t, "served", "1"), observed("2 of 2")) })
}
