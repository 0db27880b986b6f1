package question

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/observer"
)

// File is one input. Its name may be empty.
type File struct {
	Name string
	Data []byte
	// Typed says that a person named the objects, and no tool listed them.
	Typed bool
}

// IsManifestName reports whether kubectl would read a file of that name in a folder.
func IsManifestName(name string) bool {
	return slices.Contains([]string{".json", ".yaml", ".yml"}, path.Ext(name))
}

// declared is an object that a manifest names.
type declared struct {
	typeMeta
	namespace, name string
	origin          string
	// names is spec.names, of a CRD.
	names crdNames
	// source is nil for a bare KIND/NAME.
	source *node
}

// appendLine writes d as the least JSON that reads as d.
func (d declared) appendLine(to []byte) []byte {
	var object struct {
		APIVersion string `json:"apiVersion,omitempty"`
		Kind       string `json:"kind"`
		Metadata   struct {
			Name      string `json:"name"`
			Namespace string `json:"namespace,omitempty"`
		} `json:"metadata"`
		Spec struct {
			Names crdNames `json:"names"`
		} `json:"spec,omitzero"`
		Origin string `json:"rvobserverOrigin"`
	}
	object.APIVersion, object.Kind, object.Origin, object.Spec.Names = d.apiVersion, d.kind, d.origin, d.names
	object.Metadata.Name, object.Metadata.Namespace = d.name, d.namespace
	line, _ := json.Marshal(object) // It holds only strings.
	return append(append(to, line...), '\n')
}

// FromManifests asks that each object of manifests, of kubectl -o name or of a Helm release exists or,
// with expect=delete, is absent. The fields must have the version latest.
func FromManifests(files []File, fields url.Values) (Request, error) {
	r, err := parseFields(fields)
	if err != nil {
		return Request{}, err
	}
	expect := observer.ExpectPresent
	switch r.Expect {
	case "", observer.ExpectWrite, observer.ExpectPresent:
	case observer.ExpectDelete:
		expect = r.Expect
	default:
		return Request{}, observer.Invalidf("expect", "does not fit a manifest, whose objects exist or are absent: want present or delete")
	}
	for _, field := range []string{"key", "resource", "name", "uid"} {
		if fields.Has(field) {
			return Request{}, observer.Invalidf(field, "does not fit a manifest, which names its own objects: leave it out")
		}
	}
	reader := manifestReader{keep: isRelevantInManifest, chartCRDs: r.Served && expect == observer.ExpectPresent}
	if err := reader.readAll(files); err != nil {
		return Request{}, err
	}
	r.Items, r.HasDefinitions = itemsOf(reader.objects, expect, r.Namespace), slices.ContainsFunc(reader.objects, declared.isDefinition)
	for _, d := range reader.objects {
		r.Manifest = d.appendLine(r.Manifest)
	}
	if expect == observer.ExpectDelete && reader.listedNames {
		r.Warnings = append(r.Warnings, "names carry no namespace, so the namespaced objects were all looked for in one: for several, give the manifests")
	}
	if expect == observer.ExpectPresent && reader.skippedCRDs {
		r.Warnings = append(r.Warnings, "the CRDs in the chart's crds folder were not checked: add --served")
	}
	r.Claim = observer.Claim{}
	return r, nil
}

func itemsOf(objects []declared, expect observer.Expect, namespace string) []observer.Item {
	crds := slices.DeleteFunc(slices.Clone(objects), func(d declared) bool { return !d.isCRD() })
	items := make([]observer.Item, len(objects))
	for i, d := range objects {
		facts := &observer.Declared{Origin: d.origin}
		if j := slices.IndexFunc(crds, d.isDefinedBy); j >= 0 {
			facts.DefinedBy, facts.MayBeNew = crds[j].name, true
		}
		items[i] = observer.Item{{
			Latest: true, Expect: expect, Resource: d.resource(), Namespace: cmp.Or(d.namespace, namespace), Name: d.name, Declared: facts,
		}}
	}
	return items
}

func isRelevantInManifest(key string) bool {
	return slices.Contains([]string{"metadata", "items", "spec", "names", "shortNames", "chart", "files"}, key)
}

// manifestReader collects the objects of several files.
type manifestReader struct {
	keep func(key string) bool
	// chartCRDs takes in the crds folder of a release's chart, which its manifest leaves out. The release does not say whether they were installed.
	chartCRDs bool

	objects []declared
	// listedNames says that a tool printed bare names, and skippedCRDs that a chart has CRDs which were left out.
	listedNames, skippedCRDs bool
	// file and namespace are those of the text being read. Only a release has a namespace.
	file, namespace string
	inRelease       bool
}

func (m *manifestReader) readAll(files []File) error {
	for _, f := range files {
		if err := m.within(f.Name, func() error { return m.readText(f.Data) }); err != nil {
			return err
		}
		m.listedNames = m.listedNames || !f.Typed && m.objects[len(m.objects)-1].source == nil
	}
	return nil
}

// within names a file, or a part of one, in the origins and the error of read.
func (m *manifestReader) within(name string, read func() error) error {
	outer := m.file
	defer func() { m.file = outer }()
	m.file = strings.Trim(outer+", "+name, ", ")
	err := read()
	if bad, ok := errors.AsType[*observer.InvalidError](err); ok && name != "" {
		named := observer.Invalidf(bad.Field, "%s: %s", name, bad.Reason)
		if errors.Is(err, ErrTooLarge) {
			return tooLarge{named}
		}
		return named
	}
	return err
}

func (m *manifestReader) readText(data []byte) error {
	text, before := decode(data), len(m.objects)
	if listed, err := m.readNames(text); listed {
		return err
	}
	documents, err := parseText(text, parser{keep: m.keep, manifest: true})
	if err != nil {
		return err
	}
	for _, n := range documents {
		if err := m.readDocument(n, typeMeta{}); err != nil {
			return err
		}
	}
	if len(m.objects) == before {
		return badInput("holds no object from line 1 to its end, so there is nothing to wait for: did the command that should print it fail?")
	}
	return nil
}

var kindAndName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9.-]*/[^/\s]*[^/\s:]$`)

// IsKindAndName reports whether a word is as deploy/web.
func IsKindAndName(word string) bool { return kindAndName.MatchString(word) }

// readNames reads a text that has nothing but KIND/NAME and noise. listed is false for any other.
func (m *manifestReader) readNames(text string) (listed bool, _ error) {
	var found []declared
	number := 0
	for line := range strings.Lines(colour.ReplaceAllString(text, "")) {
		if number++; noiseLine.MatchString(strings.TrimSpace(line)) {
			continue
		}
		for word := range strings.FieldsSeq(line) {
			if !IsKindAndName(word) {
				return false, nil
			}
			if len(found) <= MaxItems {
				kind, name, _ := strings.Cut(word, "/")
				found = append(found, declared{typeMeta: typeMeta{kind: kind}, name: name, origin: m.origin(number)})
			}
		}
	}
	return len(found) > 0, m.add(found...)
}

func (m *manifestReader) origin(line int) string {
	return strings.TrimPrefix(fmt.Sprint(m.file, ", line ", line), ", ")
}

func (m *manifestReader) add(objects ...declared) error {
	if m.objects = append(m.objects, objects...); len(m.objects) > MaxItems {
		return tooLarge{badInput("holds more than the limit of %d items: check it in parts", MaxItems)}
	}
	return nil
}

const manifestForms = "a manifest, the output of kubectl -o name or helm get manifest, or that of helm install -o json"

// identifyingKeys are those that an object has once. Charts repeat others, and helm takes the last.
var identifyingKeys = []string{"apiVersion", "kind", "metadata"}

// originKey carries an object's origin to a service, which does not get the files themselves.
const originKey = "rvobserverOrigin"

func (m *manifestReader) readDocument(n *node, inherited typeMeta) error {
	metadata := n.get("metadata")
	if err := cmp.Or(n.only(identifyingKeys...).checkUniqueKeys(), n.only("items").checkUniqueKeys(), metadata.only("name", "namespace").checkUniqueKeys()); err != nil {
		return err
	}
	t := typeMeta{cmp.Or(n.textOf("apiVersion"), inherited.apiVersion), cmp.Or(n.textOf("kind"), inherited.kind)}
	switch {
	case n.shape == sequence:
		return n.each(func(item *node) error { return m.readDocument(item, inherited) })
	case isRelease(n) && !m.inRelease:
		return m.readRelease(n)
	case n.has("header") || n.shape == table || isEvent(n) || t.kind == "Status" || n.shape == scalar && bareVersion.MatchString(n.text):
		return observer.Invalidf("resourceVersion", "cannot be combined with line %d of the input, which has its own version: give one or the other", n.line)
	case n.has("LAST DEPLOYED"):
		return n.invalid("is helm's plain output: add -o json, or give helm get manifest")
	case t.kind == "Kustomization" && (t.apiVersion == "" && !n.has(originKey) || strings.HasPrefix(t.apiVersion, "kustomize.config.k8s.io/")):
		return n.invalid("is a kustomization, and no object: give the output of kubectl kustomize")
	case n.has("items") && (strings.HasSuffix(t.kind, "List") || metadata.textOf("name") == ""):
		if t.kind = strings.TrimSuffix(t.kind, "List"); t.kind == "" {
			t = typeMeta{}
		}
		return n.get("items").each(func(item *node) error { return m.readDocument(item, t) })
	case t.resource() == "":
		return n.invalid("is not an object, since it has no kind that is stored: want %s", manifestForms)
	case metadata.textOf("name") == "" && metadata.has("generateName"):
		return n.invalid("has a generateName and no name, so there is no object to look for: give what kubectl create prints with -o name")
	case metadata.textOf("name") == "":
		return n.invalid("has no metadata.name")
	}
	d := declared{
		typeMeta: t, namespace: cmp.Or(metadata.textOf("namespace"), m.namespace), name: metadata.textOf("name"),
		origin: cmp.Or(fmt.Sprintf("%.300s", n.textOf(originKey)), m.origin(n.line)), source: n,
	}
	if d.isCRD() {
		d.names = crdNamesIn(n.get("spec").get("names"))
	}
	return m.add(d)
}

func isRelease(n *node) bool {
	return n.has("name") && (n.has("manifest") || n.has("chart") && n.has("info")) && !n.has("kind")
}

// readRelease leaves out the hooks, which are gone or of no concern by the time that helm returns.
func (m *manifestReader) readRelease(n *node) error {
	m.namespace, m.inRelease = n.textOf("namespace"), true
	defer func() { m.namespace, m.inRelease = "", false }()
	manifest := n.textOf("manifest")
	hasCRDs := false
	for _, file := range n.get("chart").get("files").elements() {
		name := file.textOf("name")
		if !strings.HasPrefix(name, "crds/") || !IsManifestName(name) {
			continue
		} else if m.skippedCRDs = !m.chartCRDs; m.skippedCRDs {
			continue
		}
		data, err := base64.StdEncoding.DecodeString(file.textOf("data"))
		if err != nil {
			return file.invalid("is a file of the chart that is not in base64")
		}
		if err := m.within(fmt.Sprintf("the chart's %.100s", name), func() error { return m.readText(data) }); err != nil {
			return err
		}
		hasCRDs = true
	}
	if hasCRDs && strings.TrimSpace(manifest) == "" {
		return nil
	}
	return m.within("the release's manifest", func() error { return m.readText([]byte(manifest)) })
}
