package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

func declared(manifest string) question {
	return question{version: latest, namespace: "default", input: manifest}
}

func deleted(manifest string) question {
	q := declared(manifest)
	q.expect = "delete"
	return q
}

// save writes files into a new folder, and returns that.
func save(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		sandboxtest.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		sandboxtest.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func (p *plane) testManifests(t *testing.T) {
	t.Run("output that shows a failure", p.testUnwritten)
	t.Run("large output", p.testLargeOutput)

	manifest := configMap("declared", "1") + "\n" + configMap("declared-too", "1")
	p.replicas.want(t, declared(manifest), mismatch("declared", "line 1", "absent"))
	p.goStale(t)
	names := p.apply(t, manifest, "name")
	p.heldBack(t, p.both, declared(manifest), declared(names))
	p.both.viaService().want(t, declared(manifest), observed("2 of 2 items"))
	p.both.want(t, deleted(manifest), mismatch("line 1"))

	dir := save(t, map[string]string{"a.json": configMap("declared", "1"), "README.md": "#", "more/b.yaml": "\n" + configMap("absent", "1")})
	check := func(args ...string) []string { return slices.Concat([]string{latest}, args, p.replicas.flags) }
	if r := wantCheck(t, observed("without -R", "more was left out"), check("-f", dir)...); len(r.Warnings) > 0 {
		t.Errorf("a yes with warnings: %q", r.Warnings)
	}
	wantCheck(t, observed("more was left out"), latest, "-n=default", "-f", dir, "--server", p.replicas.service.URL)
	wantCheck(t, mismatch("b.YAML, line 1"), check("-f", save(t, map[string]string{
		"a.json": configMap("declared", "1"), "b.YAML": configMap("absent", "1"),
	}))...)
	wantCheck(t, observed("2 of 2 items"), check("cm/declared", "cm/absent", "--expect=any")...)
	wantCheck(t, mismatch("b.yaml, line 2", "looked for in default"), check("-R", "-f", dir)...)
	wantCheck(t, mismatch("b.yaml, line 2"), latest, "-n=default", "-R", "-f", dir, "--server", p.replicas.service.URL)
	wantCheck(t, invalid("a.json, line 1", "namespace"), latest, "-f", dir, "--server", p.replicas.service.URL)
	wantCheck(t, observed("2 of 2 items"), check("cm/declared", "ns/kube-system")...)
	wantCheck(t, observed("looked for in default"), check("cm/absent", "--expect=delete")...)
	for _, q := range []question{declared("cm/declared\nwidgit.example.org/x"), deleted("cm/absent\nwidgit.example.org/x")} {
		p.replicas.want(t, q, invalid("line 2", "not a known resource"))
	}

	p.goStale(t)
	p.kubectl(t, "delete configmap declared declared-too --wait=false")
	p.heldBack(t, p.both, deleted(manifest))
}

func (p *plane) testManifestBeingDeleted(t *testing.T) {
	const manifest = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "lingering", "finalizers": ["example.com/hold"]}}`
	p.apply(t, manifest, "name")
	p.kubectl(t, "delete configmap lingering --wait=false")
	waiting := p.both.begin(t, deleted(manifest))
	p.both.want(t, deleted(manifest), answer{verdict: observer.VerdictTimeout, says: []string{"still being deleted"}})
	opensOn(t, func() { p.kubectl(t, `patch configmap lingering --type=merge -p {"metadata":{"finalizers":null}}`) }, waiting)
}

func (p *plane) testKindBesideItsCRD(t *testing.T) {
	crd := kubetest.CRD{Kind: "Sprocket"}
	object := `{"apiVersion": "example.com/v1", "kind": "Sprocket", "metadata": {"name": "first"}}`
	both := object + "\n" + crd.Manifest()
	p.replicas.want(t, deleted(object), invalid("not a known resource"))
	p.replicas.want(t, deleted(both), observed("2 of 2 items"))
	p.replicas.want(t, declared(both), answer{verdict: observer.VerdictTimeout, says: []string{"no replica serves that kind yet"}})

	kubetest.CreateCRD(t, crd, p.writer, p.other)
	p.createCustom(t, crd, "first")
	p.both.want(t, declared(both), observed("2 of 2 items"))
	p.both.want(t, deleted(both), mismatch())

	p.goStale(t)
	kubetest.DeleteCRD(t, crd, p.writer)
	p.heldBack(t, p.both, deleted(both), deleted(fmt.Sprintf("sprocket.example.com/first\ncrd/%s", crd.Resource().GroupResource())))
	if r := harness.Check(t, append([]string{latest, "--timeout=1m", "sprocket.example.com/first"}, p.flags(kube.Admin)...)...); r.OK {
		t.Errorf("an object of a deleted kind is present: %s", r.Message)
	}
}
