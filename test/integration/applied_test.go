package integration

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

func (p *plane) testMistypedName(t *testing.T) {
	p.writeConfigMap(t, "prices", "1")
	for _, g := range []gate{p.replicas, p.both, p.both.viaService()} {
		q := question{version: latest, resource: "cm", namespace: "default", name: "prices"}
		g.want(t, q, observed())
		q.name = "pricse"
		g.want(t, q, mismatch("absent", "expect=any"))
		q.expect = "any"
		g.want(t, q, observed("absent"))
	}
	p.both.want(t, question{version: latest, key: "/registry/configmaps/default/prices", tier: "etcd"}, observed())
	p.both.want(t, question{version: latest, key: "/nope"}, mismatch("absent"))
	named := question{version: latest, resource: "cm", namespace: "default", name: "prices", tier: "etcd"}
	p.both.want(t, named, observed())
	named.uid = "another"
	p.both.want(t, named, invalid("uid", "only to apiservers"))

	for prefix, want := range map[string]int{"/registry/configmaps/": 0, "/nope": 4} {
		if result := harness.Run(t, "diff", "--prefix", prefix, endpoints(p.etcd)); result.Exit != want {
			t.Errorf("diff of %s: want exit code %d: %v", prefix, want, result)
		}
	}
}

func deployment(name, image, more string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: %s}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      hostNetwork: false
      containers:
        - {name: web, image: %s, resources: {requests: {cpu: "0.5"}}%s}
`, name, image, more)
}

func (p *plane) testOtherManifest(t *testing.T) {
	const debug = ", args: [--debug]"
	notApplied := mismatch("another manifest was applied last")
	p.apply(t, deployment("shop", "shop:1", debug), "name")
	for _, g := range []gate{p.both, p.replicas.viaService()} {
		g.want(t, declared(deployment("shop", "shop:1", debug)), observed())
		g.want(t, declared(deployment("shop", "shop:2", debug)), notApplied)
		g.want(t, declared(deployment("shop", "shop:1", "")), notApplied)
	}
	p.kubectl(t, "label deployment shop team=sales")
	p.replicas.want(t, declared(deployment("shop", "shop:2", debug)), notApplied)
	p.apply(t, deployment("shop", "shop:2", debug), "name")
	p.replicas.want(t, declared(deployment("shop", "shop:2", debug)), observed())
	overridden := deployment("shop", "shop:1", debug) + "---\n" + deployment("shop", "shop:2", debug)
	p.replicas.viaService().want(t, declared(overridden), observed())
	p.kubectl(t, "rollout restart deployment shop")
	p.replicas.want(t, declared(deployment("shop", "shop:2", "")), notApplied)
}

func (p *plane) testManifestWithAdditions(t *testing.T) {
	manifest := deployment("added", "web:1", "")
	printed := p.apply(t, strings.Replace(manifest, "{name: added}", "{name: added, labels: {managed-by: a-tool}}", 1), "yaml")
	p.kubectl(t, "scale deployment added --replicas=5")
	p.replicas.want(t, declared(manifest), observed())
	p.replicas.want(t, declared(printed), observed())

	// These leave the annotation as it was.
	second := strings.Replace(deployment("added", "web:2", ""), `"0.5"`, `"0.25"`, 1)
	kubetest.Kubectl(t, p.writer, second, "apply", "--server-side", "--field-manager=pipeline", "--force-conflicts", "-f", "-")
	p.replicas.want(t, declared(second), observed())
	chart := save(t, map[string]string{"Chart.yaml": chartFile, "templates/web.yaml": deployment("added", "web:3", "")})
	p.replicas.want(t, question{version: latest, input: p.helm(t, "install", "added", chart, "--take-ownership", "--force-conflicts")}, observed())
}

const chartFile = "apiVersion: v2\nname: shop\nversion: 1.0.0\n"

// helm returns the release as JSON. It keeps its record in a ConfigMap, since one replica cannot read Secrets.
func (p *plane) helm(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), tools.Need(t, "helm"), append(args, "-o", "json")...)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = []string{"HOME=" + t.TempDir(), "HELM_DRIVER=configmap", "KUBECONFIG=" + p.writer.Kubeconfig(kube.Admin)}, &stderr
	release, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, &stderr)
	}
	return string(release)
}

func (p *plane) testTerminatingNamespace(t *testing.T) {
	const manifest = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "doomed", "namespace": "doomed"}}`
	p.kubectl(t, "create namespace doomed")
	p.apply(t, manifest, "name")
	q := question{version: latest, input: manifest}
	p.both.want(t, q, observed())
	kubetest.Grant(t, p.kube, kube.Bob, "doomed", kubetest.Rule("configmaps", "get", "list", "watch"))
	wantCheck(t, observed("the right to get the namespace doomed"), append([]string{latest, "-n=doomed", "cm/doomed"}, p.flags(kube.Bob)...)...)

	p.kubectl(t, "delete namespace doomed --wait=false")
	p.apply(t, manifest, "name")
	p.both.want(t, q, mismatch("its namespace doomed is being deleted"))
	p.both.want(t, declared("ns/doomed"), mismatch("it is being deleted"))
}

func (p *plane) testExpiredJob(t *testing.T) {
	const job = `{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "migrate"}, "spec": {%s
		"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "migrate", "image": "migrate"}]}}}}`
	expiring := fmt.Sprintf(job, `"ttlSecondsAfterFinished": 0,`)
	p.apply(t, expiring, "name")
	p.both.want(t, declared(expiring), observed())
	p.goStale(t)
	p.kubectl(t, "delete job migrate --wait=false")
	p.heldBack(t, p.both, declared(expiring))
	p.both.viaService().want(t, declared(expiring), observed("ttlSecondsAfterFinished: migrate"))
	p.both.want(t, question{version: latest, namespace: "never-made", input: expiring}, mismatch("so is its namespace"))
	p.both.want(t, declared(fmt.Sprintf(job, "")), mismatch("absent"))
}

func (p *plane) testChartCRDs(t *testing.T) {
	chart := func(versions ...string) string {
		return save(t, map[string]string{
			"Chart.yaml": chartFile, "templates/map.yaml": configMap("levers", "1"), "crds/lever.json": gizmoCRD("levers", "Lever", versions...),
		})
	}
	release := func(args ...string) question { return question{version: latest, input: p.helm(t, args...)} }
	p.both.want(t, release("install", "levers", chart("v1"), "--skip-crds"), observed("since they are absent: levers.gizmo.example.com"))
	p.apply(t, gizmoCRD("levers", "Lever", "v1"), "name")
	same := release("upgrade", "levers", chart("v1"))
	p.both.want(t, same, observed("2 of 2 items"))
	upgraded := release("upgrade", "levers", chart("v1", "v2"))
	for _, g := range []gate{p.both, p.both.viaService()} {
		g.want(t, upgraded, mismatch("does not serve version v2"))
	}

	kubetest.Grant(t, p.kube, kube.Alice, "default", kubetest.Rule("configmaps", "get", "list", "watch"))
	file := filepath.Join(save(t, map[string]string{"release.json": same.input}), "release.json")
	wantCheck(t, observed("since we may not read them: levers."), append([]string{latest, "-f", file}, p.flags(kube.Alice)...)...)
}

func (p *plane) testPolicyInEffect(t *testing.T) {
	const policy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: prompt}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  validations: [{expression: "object.metadata.name != 'prompt'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: prompt}
spec: {policyName: prompt, validationActions: [Deny]}`
	ask := func(q question) {
		response, err := q.send(t.Context(), p.replicas.service)
		sandboxtest.Must(t, err)
		sandboxtest.Must(t, response.Report(t).Err())
	}
	for _, q := range []question{declared(policy), {}} {
		if printed := p.apply(t, policy, "json"); q.input == "" {
			q.input = printed
		}
		q.timeout = longTimeout.String()
		ask(q)
		p.wantDenied(t, "prompt", true)
		kubetest.Kubectl(t, p.writer, policy, "delete", "--wait=false", "-f", "-")
		ask(question{version: latest, expect: "delete", input: policy, timeout: q.timeout})
		p.wantDenied(t, "prompt", false)
	}
}

// encryptSecrets returns the flag of a replica that has a key, as in the middle of a rotation.
func encryptSecrets(t *testing.T) string {
	const config = `{"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": [{"resources": ["secrets"],
		"providers": [{"aescbc": {"keys": [{"name": "new", "secret": "MDEyMzQ1Njc4OWFiY2RlZg=="}]}}, {"identity": {}}]}]}`
	return "--encryption-provider-config=" + filepath.Join(save(t, map[string]string{"keys.json": config}), "keys.json")
}

func (p *plane) testUndecryptableSecret(t *testing.T) {
	needRelease(t, "1.34", statesNoCause)
	printed := p.kubectl(t, "create secret generic sealed --from-literal=a=b -o json")
	cannotDecrypt := answer{verdict: observer.VerdictTimeout, says: []string{p.other.Addr, "cannot decrypt"}}
	for _, q := range []question{{input: printed}, about(t, "secret", printed), declared("secret/sealed"), {version: latest, resource: "secrets"}} {
		p.replicas.want(t, q, cannotDecrypt)
	}
}
