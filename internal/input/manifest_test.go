package input

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/yaml"

	"github.com/rvobserver/rvobserver/internal/core/applied"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

const (
	prices    = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: prices\ndata: {pin: hunter2}\n"
	widget    = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: first, namespace: own}\n"
	widgetCRD = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: widgets.example.com}\nspec:\n  names: {kind: Widget, shortNames: [wd]}\n"
	crdItem   = "CustomResourceDefinition.v1.apiextensions.k8s.io "
)

func release(manifest string) string {
	quoted, _ := json.Marshal(manifest)
	return fmt.Sprintf(`{"name": "r", "info": {}, "chart": {"files": [{"name": "README.md", "data": "!"}, {"name": "crds/w.yaml", "data": %q}]},
		"manifest": %s, "hooks": [{"manifest": "kind: Job"}], "namespace": "rel"}`, base64.StdEncoding.EncodeToString([]byte(widgetCRD)), quoted)
}

func declaredIn(r Request) (all []string) {
	for _, item := range r.Items {
		c := item[0]
		all = append(all, strings.TrimSpace(fmt.Sprintf("%s %s/%s %s @%s %s", c.Resource, c.Namespace, c.Name, c.Expect, c.Declared.Origin, c.Declared.DefinedBy)))
	}
	return all
}

func TestManifests(t *testing.T) {
	for name, tc := range map[string]struct {
		input, fields string
		want          []string
	}{
		"documents": {"---\n# Source: a\n" + prices + "---\n---\n" + widget, "&namespace=shop",
			[]string{"ConfigMap.v1. shop/prices present @f, line 3", "Widget.v1.example.com own/first present @f, line 10"}},
		"items of a list": {"kind: List\nitems:\n- {kind: A, metadata: {name: a}}\n\n- kind: B\n  metadata: {name: b}\n" +
			"{\"items\": [\n\n{\"kind\": \"C\", \"metadata\": {\"name\": \"c\"}}]}", "",
			[]string{"A /a present @f, line 3", "B /b present @f, line 5", "C /c present @f, line 9"}},
		"a printed object": {`{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "resourceVersion": "5", "uid": "u"}}]}`,
			"&expect=delete", []string{"Node.v1. /n delete @f, line 1"}},
		"a merge key":                        {"x: &m {name: a, namespace: b}\napiVersion: v1\nkind: Secret\nmetadata:\n  <<: *m\n  name: c\n", "", []string{"Secret.v1. b/c present @f, line 1"}},
		"repeated keys, as charts have them": {"apiVersion: v1\nkind: Secret\ntype: a\nmetadata:\n  name: s\n  labels: {}\n  labels: {}\ntype: b\n", "", []string{"Secret.v1. /s present @f, line 1"}},
		"Flux's Kustomization": {"apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: k}\n", "",
			[]string{"Kustomization.v1.kustomize.toolkit.fluxcd.io /k present @f, line 1"}},
		"an odd plural": {"crd/gateways.example.com gateway.example.com/a", "", []string{"crd /gateways.example.com present @f, line 1", "gateway.example.com /a present @f, line 1 gateways.example.com"}},
		"names": {"Warning: old\r\ndeployment.apps/web  \r\n\r\nclusterrole/system:x cm/a\n", "",
			[]string{"deployment.apps /web present @f, line 2", "clusterrole /system:x present @f, line 4", "cm /a present @f, line 4"}},
		"a kind and its CRD": {widget + "---\n" + widgetCRD + "---\n" + strings.Replace(widget, "Widget", "Gadget", 1) + "---\n" + strings.Replace(widget, "example.com", "example.org", 1), "", []string{
			"Widget.v1.example.com own/first present @f, line 1 widgets.example.com", crdItem + "/widgets.example.com present @f, line 5",
			"Gadget.v1.example.com own/first present @f, line 11", "Widget.v1.example.org own/first present @f, line 15",
		}},
		"the same by name": {"crd/policies.example.com policy.example.com/a policies.v1.example.com/b policy.other.example.com/c police/d", "", []string{
			"crd /policies.example.com present @f, line 1", "policy.example.com /a present @f, line 1 policies.example.com",
			"policies.v1.example.com /b present @f, line 1 policies.example.com", "policy.other.example.com /c present @f, line 1", "police /d present @f, line 1",
		}},
		"a release": {release("---\n" + prices), "&namespace=other&served=false", []string{"ConfigMap.v1. rel/prices present @f, the release's manifest, line 2"}},
		"a release, served": {release(prices), "", []string{
			crdItem + "rel/widgets.example.com present @f, the chart's crds/w.yaml, line 1", "ConfigMap.v1. rel/prices present @f, the release's manifest, line 1",
		}},
		"a release, uninstalled": {release(prices), "&served=true&expect=delete", []string{"ConfigMap.v1. rel/prices delete @f, the release's manifest, line 1"}},
	} {
		t.Run(name, func(t *testing.T) {
			fields := query(t, "resourceVersion=latest"+tc.fields)
			r, err := FromFile(File{Name: "f", Data: []byte(tc.input)}, fields)
			if diff := cmp.Diff(tc.want, declaredIn(r)); err != nil || diff != "" {
				t.Fatalf("%v\n%s", err, diff)
			}
			sent, err := FromInput(r.Compact, fields)
			if diff := cmp.Diff(tc.want, declaredIn(sent)); err != nil || diff != "" || strings.Contains(string(r.Compact), "hunter2") {
				t.Errorf("as a service gets it: %v\n%s%s", err, r.Compact, diff)
			}
		})
	}
}

func TestWhatAManifestDeclares(t *testing.T) {
	const (
		yamlObject = "apiVersion: v1\nkind: A\nmetadata: {name: a, labels: &l {x: hunter2}}\n" +
			"spec:\n  on: [yes, 0440, '1']\n  twice: 1\n  twice: 2\n  merged: {<<: *l}\n  text: |\n    end"
		jsonObject = `{"apiVersion": "v1", "kind": "A", "metadata": {"name": "a", "labels": {"x": "hunter2"}},
			"spec": {"true": [true, 288, "1"], "twice": 2, "merged": {"x": "hunter2"}, "text": "end\n"}}`
		job      = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: j}\n"
		ttl      = "spec: {ttlSecondsAfterFinished: 0}\n"
		versions = "  versions: [{name: v1, served: true}, {name: v2, served: false}, {name: v3, served: yes}]\n"
	)
	digest := func(object string) applied.Digest {
		converted, err := yaml.YAMLToJSON([]byte(object))
		d, digestErr := applied.Of(converted)
		if err != nil || digestErr != nil {
			t.Fatal(err, digestErr)
		}
		return d
	}
	type all = []tier.Declared
	whole, second := tier.Declared{Values: digest(jsonObject)}, tier.Declared{Values: digest(prices)}
	for name, tc := range map[string]struct {
		input, fields string
		want          all
	}{
		"YAML":           {yamlObject, "", all{whole}},
		"JSON":           {jsonObject, "", all{whole}},
		"KYAML":          {"---\n{\n  kind: \"ConfigMap\",\n  metadata: {name: \"a\"},\n  data: {pin: \"hunter2\",},\n}\n", "", all{second}},
		"a list in JSON": {`{"kind": "List", "items": [` + jsonObject + "," + jsonObject + "]}", "", all{{}, whole}}, // The later one is applied over it.
		"two objects":    {jsonObject + strings.Replace(jsonObject, `"A"`, `"B"`, 1), "", all{whole, {Values: digest(strings.Replace(jsonObject, `"A"`, `"B"`, 1))}}},
		"a list in YAML": {"kind: List\nitems:\n- " + strings.ReplaceAll(yamlObject, "\n", "\n  "), "", all{whole}},
		"no --- between": {prices + yamlObject + "\n" + prices, "", all{{}, whole, second}},
		"a mark in a value": {"\uFEFF" + strings.Replace(jsonObject, "end", "\uFEFFend", 1), "",
			all{{Values: digest(strings.Replace(jsonObject, "end", `\uFEFFend`, 1))}}},
		"a legacy code page": {strings.Replace(jsonObject, "end", "\xf6\xdf", 1), "",
			all{{Values: digest(strings.Replace(jsonObject, "end", `\uFFFD\uFFFD`, 1))}}},
		"either way":      {yamlObject, "&expect=any", all{{}}},
		"a name":          {"cm/a", "", all{{}}},
		"a delete":        {yamlObject, "&expect=delete", all{{}}},
		"a CRD":           {widgetCRD + versions, "", all{{Values: digest(widgetCRD + versions), Versions: []string{"v1", "v3"}}}},
		"a release":       {release(prices), "", all{{InCRDsFolder: true}, second}},
		"a Job":           {job, "", all{{}}},
		"a Job that goes": {job + ttl, "", all{{Values: digest(job + ttl), Expires: true}}},
		"another Job":     {strings.Replace(job, "batch", "example.com", 1) + ttl, "", all{{Values: digest(job + ttl)}}},
	} {
		input := []byte(tc.input)
		for _, form := range []string{"as it is", "compact"} {
			r, err := FromInput(input, query(t, "resourceVersion=latest"+tc.fields))
			var got all
			for _, item := range r.Items {
				got = append(got, *item[0].Declared)
			}
			diff := cmp.Diff(tc.want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreFields(tier.Declared{}, "Origin"))
			if input = r.Compact; err != nil || diff != "" || strings.Contains(string(input), "hunter2") {
				t.Errorf("%s, %s: %v\n%s%s", name, form, err, input, diff)
			}
		}
	}
}

func TestBadManifests(t *testing.T) {
	for input, want := range map[string]string{
		"":                              "b.yaml: holds no object",
		"# nothing\n---\n":              "b.yaml: holds no object",
		`{"kind": "List", "items": []}`: "b.yaml: holds no object",
		strings.Replace(release(""), "crds/", "files/", 1): "b.yaml: the release's manifest: holds no object",
		prices + "---\nreplicas: 3\n":                      "b.yaml: line 7 is not an object",
		"kind: Job\nmetadata:\n  generateName: a-\n":       "b.yaml: line 1 has a generateName and no name",
		"kind: Job\nname: a\n":                             "b.yaml: line 1 has no metadata.name",
		"kind: Kustomization\nresources: [a]\n":            "kubectl kustomize",
		"NAME: r\nLAST DEPLOYED: now\n":                    "add -o json",
		"cm/a\nconfigmap/b created\n":                      "add -o name",
		"cm/a\nError from server (NotFound)\n":             "b.yaml: line",
		prices + "  name: {{ .Values.x }}\n":               "b.yaml: is not valid JSON or YAML near line",
		"kind: Job\nmetadata: {name: a, name: b}\n":        "repeats a key",
		`{"kind": "A", "metadata": {"name": "a"}, "a": "` + strings.Repeat("x", maxObjectBytes) + `"}`: "limit of 4 MiB",
		"kind: Job\nmetadata: {name: no}\n":                                                        "needs quotes",
		"{kind: A, metadata: {name: a}, kind: B, metadata: {name: b}}":                             "repeats a key",
		"kind: List\nitems:\n- kind: A\n  metadata: {name: a}\n  kind: B\n  metadata: {name: b}\n": "line 5 repeats a key of line 3",
		"42":                           "has its own version",
		strings.Repeat("cm/a\n", 1000): "limit of 1000",
	} {
		files := []File{{Name: "a.yaml", Data: []byte(prices)}, {Name: "b.yaml", Data: []byte(input)}}
		_, err := FromManifests(files, query(t, "resourceVersion=latest"))
		wantInvalid(t, err, want)
	}
	for _, input := range []string{prices, "configmap/prices", release(prices)} {
		_, err := FromInput([]byte(input), nil)
		wantInvalid(t, err, "check latest -f")
	}
}

// kubectl reads YAML with that library.
func TestASampleIsWhatKubectlWouldSend(t *testing.T) {
	const sample = `apiVersion: example.com/v1
kind: Widget
metadata: {name: a, labels: &l {x: "on"}}
spec:
  selector: {<<: *l, z: "1"}
  values: [on, "on", No, 0440, 0x10, 1_000, 1.50, 1e3, 1.2.3, 2024-01-01, ~, null, "", 10Mi, -3, "a: b", !!str 5, .5]
  empty:
  text: |
    # kept
    12
`
	items, err := Samples([]File{{Data: []byte(sample)}}, tier.ExpectAdmitted, "shop", "")
	if err != nil {
		t.Fatal(err)
	}
	got, err := yaml.YAMLToJSON(items[0][0].Declared.Sample)
	want, _ := yaml.YAMLToJSON([]byte(sample))
	if err != nil || string(got) != string(want) || !items[0][0].Declared.MayBeNew {
		t.Errorf("got  %s (%v)\nwant %s", got, err, want)
	}
	_, err = Samples([]File{{Name: "f", Data: []byte("cm/a")}}, tier.ExpectAdmitted, "", "")
	wantInvalid(t, err, "f, line 1: is not a whole object")
}

// cat puts no --- between files.
func TestJoinedManifestsLoseNothing(t *testing.T) {
	inYAML := func(release string) string {
		converted, err := yaml.JSONToYAML([]byte(release))
		if err != nil {
			t.Fatal(err)
		}
		return string(converted)
	}
	items := map[string]int{
		prices: 1, widget: 1, objectJSON: 1, "data: {}\n" + widget: 1, sample(t, "kubectl-apply-unchanged-list.yaml"): 2,
		release(prices): 2, inYAML(release(prices)): 2,
	}
	for first, inFirst := range items {
		for second, inSecond := range items {
			r, err := FromInput([]byte(first+second), query(t, "resourceVersion=latest"))
			if mixed := strings.Contains(first, "chart:") != strings.Contains(second, "chart:"); mixed && err != nil {
				wantInvalid(t, err, "put --- between them")
			} else if len(r.Items) != inFirst+inSecond {
				t.Errorf("%.40q then %.40q: got %q, %v", first, second, declaredIn(r), err)
			}
		}
	}
}
