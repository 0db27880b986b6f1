package applied_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/rvobserver/rvobserver/internal/core/applied"
)

const (
	byKubectl     = `{manager: kubectl-client-side-apply, time: "2030-01-01T00:00:00Z"}`
	thenByHelm    = byKubectl + `, {manager: helm, time: "2030-01-02T00:00:00Z"}`
	thenByScale   = byKubectl + `, {manager: kubectl, subresource: scale, time: "2030-01-02T00:00:00Z"}`
	thenRestarted = byKubectl + `, {manager: kubectl-rollout, time: "2030-01-02T00:00:00Z"}`
	afterHelm     = byKubectl + `, {manager: helm, time: "2029-01-01T00:00:00Z"}`
)

func toJSON(t *testing.T, fields string) []byte {
	t.Helper()
	object, err := yaml.YAMLToJSON([]byte("{" + fields + "}"))
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func digestOf(t *testing.T, fields string) applied.Digest {
	t.Helper()
	d, err := applied.Of(toJSON(t, fields))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestLacks(t *testing.T) {
	for name, c := range map[string]struct {
		manifest, last, stored, writers string
		want                            bool
	}{
		"applied":                    {"n: 2", "n: 2", "n: 2, default: 1", byKubectl, false},
		"scaled since":               {"n: 2", "n: 2", "n: 5", thenByScale, false},
		"a change":                   {"n: 2", "n: 1", "n: 1", byKubectl, true},
		"a change, and scaled":       {"n: 2", "n: 1", "n: 5", thenByScale, true},
		"a change to zero":           {"n: 0", "n: 1", "n: 1", thenByHelm, true},
		"a change that was made":     {"n: 2", "n: 1", "n: 2", thenByScale, false},
		"an addition":                {"n: 1, m: x", "n: 1", "n: 1", thenByHelm, true},
		"an empty addition":          {`n: 1, m: ""`, "n: 1", "n: 1", byKubectl, true},
		"an omitted zero":            {"n: 1, m: false", "n: 1", "n: 1", thenByHelm, false},
		"a removal":                  {"n: 1", "n: 1, m: x", "n: 1, m: x", afterHelm, true},
		"a part, by another manager": {"n: 1", "n: 1, m: x", "n: 1, m: x", thenByHelm, false},
		"a tool's labels":            {"n: 1", "n: 1, spec: {labels: {a: b}}", "n: 1, spec: {labels: {a: b}}", byKubectl, false},
		"respelled by the server":    {`cpu: "0.25"`, `cpu: "0.5"`, "cpu: 250m", thenByHelm, false},
		"only a name":                {"kind: Pod", "n: 1", "n: 1", byKubectl, false},
		"a status":                   {"n: 1, status: {up: 1}", "n: 1", "n: 1", byKubectl, false},
		"a removal, after a restart": {"n: 1", "n: 1, m: x", "n: 1, m: x", thenRestarted, true},
		"a removed false":            {"n: 1", "n: 1, m: false", "n: 1, m: false", byKubectl, true},
		"a removed empty rule":       {"n: 1", "n: 1, ingress: [{}]", "n: 1, ingress: [{}]", byKubectl, true},
		"a removed selector":         {"n: 1", "n: 1, spec: {selector: {a: b}}", "n: 1, spec: {selector: {a: b}}", byKubectl, true},
		"a tool's selector": {
			"n: 1", "n: 1, metadata: {labels: {a: b}}, spec: {selector: {a: b}}", "n: 1, spec: {selector: {a: b}}", byKubectl, false,
		},
		"a list in another order": {
			"l: [{name: b, v: 2}]", "l: [{name: a, v: 1}]", "l: [{name: a, v: 1}, {name: b, v: 2}]", thenByHelm, false,
		},
		"a Secret's text": {
			"kind: Secret, stringData: {a: new}", "kind: Secret, stringData: {a: old}", "kind: Secret, data: {a: b2xk}", thenByHelm, true,
		},
		"a Secret's text that was set": {
			"kind: Secret, stringData: {a: new}", "kind: Secret, stringData: {a: old}", "kind: Secret, data: {a: bmV3}", byKubectl, false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			metadata := fmt.Sprintf(", metadata: {annotations: {%s: %q}, managedFields: [%s]}", applied.Annotation, toJSON(t, c.last), c.writers)
			d := digestOf(t, c.manifest)
			got, err := d.Lacks(toJSON(t, c.stored+metadata))
			if got != c.want || err != nil {
				t.Errorf("got %t, %v", got, err)
			}
			if got && !d.Differs(string(toJSON(t, c.last))) {
				t.Error("the annotation alone gives no reason to read the object")
			}
		})
	}
}

func TestAnObjectWithoutTheAnnotationIsNoEvidence(t *testing.T) {
	d := digestOf(t, "n: 2")
	if lacks, err := d.Lacks(toJSON(t, "n: 1")); lacks || err != nil || d.Differs("") {
		t.Errorf("got %t, %v", lacks, err)
	}
}

func TestAPrintedObject(t *testing.T) {
	object := func(version string, n int) string {
		return fmt.Sprintf(`n: %d, metadata: {resourceVersion: %q, annotations: {%s: '{"m": 1}'}}, m: 1`, n, version, applied.Annotation)
	}
	for stored, want := range map[string]bool{object("7", 1): true, object("8", 1): false, object("7", 2): false} {
		if got, err := digestOf(t, object("7", 2)).Lacks(toJSON(t, stored)); got != want || err != nil {
			t.Errorf("against %s: got %t, %v", stored, got, err)
		}
	}
}

func TestADigestTravelsWithoutItsValues(t *testing.T) {
	sent := digestOf(t, "data: {password: hunter2, port: 5432}")
	text, err := json.Marshal(sent)
	var got applied.Digest
	if err != nil || json.Unmarshal(text, &got) != nil || !maps.Equal(got, sent) || len(got) != 2 || strings.Contains(string(text), "hunter2") {
		t.Errorf("%v became %s, and then %v", sent, text, got)
	}
	if got.UnmarshalText([]byte("AAAA")) == nil {
		t.Error("half a pair was read")
	}
}

// The version in an exported object fails its apply once the object has moved on.
func TestAnExportedObjectThatWasEdited(t *testing.T) {
	const object = `m: %d, metadata: {resourceVersion: %q, annotations: {` + applied.Annotation + `: '{"m": 1}'}}`
	if lacks, err := digestOf(t, fmt.Sprintf(object, 2, "7")).Lacks(toJSON(t, fmt.Sprintf(object, 1, "8"))); !lacks || err != nil {
		t.Errorf("got %t, %v", lacks, err)
	}
}
