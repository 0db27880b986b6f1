package integration

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/test/harness"
)

func TestEndpointsThatEtcdctlAccepts(t *testing.T) {
	program := tools.Need(t, "etcdctl")
	t.Parallel()
	m := sandboxtest.Start(t, sandbox.Options{Size: 1}).Member(0)
	timeout := longTimeout.String()
	for _, form := range []string{"@,", ",@", "@,,@", "@, @", "@\n", `"@","http://@"`, "HTTP://@/", "http://@/v3", "http://@?a=b"} {
		env := []string{"ETCDCTL_API=3", "ETCDCTL_ENDPOINTS=" + strings.ReplaceAll(form, "@", m.Addr)}
		cmd := exec.CommandContext(t.Context(), program, "get", "a", "--dial-timeout", timeout, "--command-timeout", timeout)
		cmd.Env = env
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%q: etcdctl: %v\n%s", form, err, output)
		}
		r := harness.Command{Args: []string{"check", latest, "-o", "json", "--timeout", timeout}, Env: env}.Run(t)
		if !strings.Contains(r.Stdout, "1 of 1 etcd members") {
			t.Errorf("%q: %v", form, r)
		}
	}
}

func (p *plane) testWatchEvents(t *testing.T) {
	before := p.writeConfigMap(t, "watched", "1")
	p.goStale(t)
	p.writeConfigMap(t, "watched", "2")
	p.kubectl(t, "delete configmap watched")
	p.writeConfigMap(t, "watched-last", "1")
	var events string
	sandboxtest.Eventually(t, func() error {
		events = p.kubectl(t, "get --raw /api/v1/namespaces/default/configmaps?watch=1&allowWatchBookmarks=true&timeoutSeconds=3&resourceVersion="+before.version)
		if !strings.Contains(events, "watched-last") {
			return fmt.Errorf("the watch showed only %s", events)
		}
		return nil
	})
	p.heldBack(t, p.both, question{input: events})
}

func (p *plane) testUnwritten(t *testing.T) {
	sh := newShell(t, p.writer.Kubeconfig(kube.Admin))
	dir := save(t, map[string]string{
		"Chart.yaml":       "{apiVersion: v2, name: c, version: 1.0.0}",
		"templates/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Values.name }}}",
		"held.json":        `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "held", "finalizers": ["example.com/hold"]}}`,
	})
	const twoNamespaces = "for ns in default kube-public; do kubectl -n $ns create cm twin; kubectl -n $ns label cm twin twin=1; done"
	for _, step := range []struct {
		before, script string
		ask            func(string) question
		want           answer
	}{
		{":", "helm install r . --set name=released -o json", declared, observed()},
		{":", "helm template r . --set name=released", declared, observed()},
		{":", "helm upgrade r . --set name=released --dry-run=server -o yaml", declared, invalid("dry run")},
		{":", "helm upgrade r . --set name=BAD -o json 2>&1 || :", declared, invalid("is an error")},
		{":", "helm status r -o json", declared, invalid("has failed")},
		{"helm upgrade r . --set name=released; helm uninstall r --keep-history", "helm status r -o json", declared, invalid("uninstalled")},
		{":", "helm status r -o json", deleted, observed()},
		{"kubectl apply -f held.json", "kubectl apply -f held.json -o json 2>&1", asPrinted, observed()},
		{":", `kubectl patch cm held -p '{"nope": 1}' -o json 2>&1`, asPrinted, invalid("unknown field")},
		{"kubectl delete cm held --wait=false", "kubectl apply -f held.json -o json 2>&1", asPrinted, invalid("being deleted")},
		{twoNamespaces, "kubectl delete cm -A -l twin -o name", deleted, invalid("namespaces")},
		{twoNamespaces, "kubectl delete cm -l twin -o name", deleted, observed()},
	} {
		sandboxtest.Must(t, sh.run(t, dir, step.before))
		output, err := sh.command(t, dir, step.script).Output()
		if err != nil {
			t.Fatalf("%s: %v", step.script, err)
		}
		t.Log(step.script)
		p.replicas.want(t, step.ask(string(output)), step.want)
	}
}

func asPrinted(output string) question { return question{input: output} }

// testLargeOutput is past the service's limit for a body.
func (p *plane) testLargeOutput(t *testing.T) {
	var manifest string
	for i := range 8 {
		manifest += configMap(fmt.Sprint("large-", i), strings.Repeat("x", 900_000))
	}
	output := kubetest.Kubectl(t, p.writer, manifest, "create", "-f", "-", "-o", "json")
	defer kubetest.Kubectl(t, p.writer, manifest, "delete", "-f", "-", "--wait=false")
	path := filepath.Join(save(t, map[string]string{"out.json": output}), "out.json")
	wantCheck(t, observed("8 of 8 items"), "-f", path, "--server", p.replicas.service.URL)
	wantCheck(t, observed("8 of 8 items"), latest, "-f", path, "--server", p.replicas.service.URL)
}
