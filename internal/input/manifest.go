package input

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/applied"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

const (
	// maxObjectBytes bounds the memory for one digest, which may be fifty times that. maxValues bounds all digests.
	maxObjectBytes = 4 << 20
	maxValues      = 2_000_000
)

// File is one input. Its name may be empty.
type File struct {
	Name string
	Data []byte
	// Typed says that a person named the objects, and no tool listed them.
	Typed bool
}

// IsManifestName reports whether a file of a folder is read. Helm takes an ending in any case. kubectl takes only
// lower case, and the check then finds that the objects of such a file are missing.
func IsManifestName(name string) bool {
	return slices.Contains([]string{".json", ".yaml", ".yml"}, strings.ToLower(path.Ext(name)))
}

// declared is an object that a manifest names.
type declared struct {
	typeMeta
	namespace, name string
	tier.Declared
	// names is spec.names, of a CRD.
	names crdNames
	// sample is the whole object, for a dry run.
	sample []byte
}

// FromManifests asks that each object of manifests, of kubectl -o name or of a Helm release exists or,
// with expect=delete, is absent; with expect=any, either. The fields must have the version latest.
func FromManifests(files []File, fields url.Values) (Request, error) {
	r, err := parseFields(fields)
	if err != nil {
		return Request{}, err
	}
	expect := observer.ExpectPresent
	switch r.Expect {
	case "", observer.ExpectWrite, observer.ExpectPresent:
	case observer.ExpectDelete, observer.ExpectAny:
		expect = r.Expect
	default:
		return Request{}, tier.Invalidf("expect", "does not fit a manifest, whose objects exist or are absent: want present, delete or any")
	}
	for _, field := range []string{"key", "resource", "name", "uid"} {
		if fields.Has(field) {
			return Request{}, tier.Invalidf(field, "does not fit a manifest, which names its own objects: leave it out")
		}
	}
	reader := manifestReader{expect: expect, skipCRDs: r.SkipServed}
	if err := reader.readAll(files); err != nil {
		return Request{}, err
	}
	r.Items = itemsOf(reader.objects, expect, r.Namespace)
	for _, d := range reader.objects {
		r.Compact = d.compact().appendTo(r.Compact)
	}
	r.Claim, r.LeftOut = observer.Claim{}, reader.leftOut
	return r, nil
}

func itemsOf(objects []declared, expect observer.Expect, namespace string) []observer.Item {
	crds := slices.DeleteFunc(slices.Clone(objects), func(d declared) bool { return !d.isCRD() })
	items := make([]observer.Item, len(objects))
	for i, d := range objects {
		facts := &d.Declared
		if j := slices.IndexFunc(crds, d.isDefinedBy); j >= 0 {
			facts.DefinedBy, facts.MayBeNew = crds[j].name, true
		}
		same := func(other declared) bool {
			return other.name == d.name && other.kind == d.kind && cmp.Or(other.namespace, namespace) == cmp.Or(d.namespace, namespace)
		}
		if slices.ContainsFunc(objects[i+1:], func(later declared) bool { return same(later) && len(later.Values) > 0 }) {
			facts.Values, facts.Versions = nil, nil // The later one is applied over it.
		}
		items[i] = observer.Item{{
			Latest: true, Expect: expect, Resource: d.resource(), Namespace: cmp.Or(d.namespace, namespace), Name: d.name, Declared: facts,
		}}
	}
	return items
}

func isRelevantInManifest(key string) bool {
	return slices.Contains([]string{
		"metadata", "items", "spec", "names", "shortNames", "versions",
		"info", "chart", "files", "dependencies", "hooks", "last_run", "delete_policies",
	}, key)
}

// manifestReader collects the objects of several files.
type manifestReader struct {
	expect observer.Expect
	// skipCRDs leaves out the crds folder of a release's chart. samples keeps each object whole.
	skipCRDs, samples bool

	objects []declared
	values  int
	// leftOut is for Request.LeftOut.
	leftOut []string
	// file and namespace are those of the text being read. Only a release has a namespace.
	file, namespace                string
	typed, inRelease, inCRDsFolder bool
	// listed holds the origin of each KIND/NAME that a tool printed.
	listed map[string]string
}

func (m *manifestReader) readAll(files []File) error {
	m.listed = map[string]string{}
	for _, f := range files {
		m.typed = f.Typed
		if err := m.within(f.Name, func() error { return m.readText(f.Data) }); err != nil {
			return err
		}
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
		named := tier.Invalidf(bad.Field, "%s: %s", name, bad.Reason)
		if errors.Is(err, ErrTooLarge) {
			return tooLarge{named}
		}
		return named
	}
	return err
}

func (m *manifestReader) readText(data []byte) error {
	text, before := decode(data), len(m.objects)
	if err := refuseFailures(text, m.expect == observer.ExpectDelete); err != nil {
		return err
	}
	if listed, err := m.readNames(text); listed {
		return err
	}
	read := func(n *node) error { return m.readDocument(n, typeMeta{}) }
	if err := parseText(text, parser{keep: isRelevantInManifest, manifest: true}, read); err != nil {
		return err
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
	for line := range strings.Lines(text) {
		if number++; noiseLine.MatchString(strings.TrimSpace(line)) {
			continue
		}
		for word := range strings.FieldsSeq(line) {
			if !IsKindAndName(word) {
				return false, nil
			}
			if len(found) <= MaxItems {
				kind, name, _ := strings.Cut(word, "/")
				d := declared{typeMeta: typeMeta{kind: kind}, name: name}
				d.Origin = m.origin(number)
				found = append(found, d)
			}
		}
	}
	return len(found) > 0, cmp.Or(m.add(found...), m.refuseRepeats(found))
}

// refuseRepeats catches the names of several namespaces, as from kubectl delete -A, where the input shows that.
func (m *manifestReader) refuseRepeats(names []declared) error {
	for _, d := range names {
		if r, builtin := resource.Builtin(d.resource()); m.typed || builtin && !r.Namespaced {
			continue
		}
		word := d.kind + "/" + d.name
		if first, ok := m.listed[word]; ok {
			return badInput("has one name twice (%s; %s), and the namespaces that tell them apart are missing: "+
				"give the manifests or kubectl's -o json, or check one namespace at a time", first, d.Origin)
		}
		m.listed[word] = d.Origin
	}
	return nil
}

func (m *manifestReader) origin(line int) string {
	if m.typed {
		return m.file
	}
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
		return tier.Invalidf("resourceVersion", "cannot be combined with line %d of the input, which has its own version: give one or the other", n.line)
	case n.has("LAST DEPLOYED"):
		return n.invalid("is helm's plain output: add -o json, or give helm get manifest")
	case t.kind == "Kustomization" && (t.apiVersion == "" && !n.has(originKey) || strings.HasPrefix(t.apiVersion, "kustomize.config.k8s.io/")):
		return n.invalid("is a kustomization, and no object: give the output of kubectl kustomize")
	case isCutList(n):
		return n.invalid(cutList)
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
	return m.readObject(n, t)
}

func (m *manifestReader) readObject(n *node, t typeMeta) (err error) {
	metadata, spec := n.get("metadata"), n.get("spec")
	d := declared{typeMeta: t, namespace: cmp.Or(metadata.textOf("namespace"), m.namespace), name: metadata.textOf("name")}
	d.Origin = cmp.Or(fmt.Sprintf("%.300s", n.textOf(originKey)), m.origin(n.line))
	d.Expires = t.kind == "Job" && strings.HasPrefix(t.apiVersion, "batch/") && spec.textOf("ttlSecondsAfterFinished") != ""
	if d.isCRD() {
		d.names, d.Versions = crdNamesIn(spec.get("names")), servedVersionsIn(spec.get("versions"))
		d.InCRDsFolder = m.inCRDsFolder || n.has(crdsFolderKey)
	}
	switch {
	case m.samples:
		d.sample, err = objectJSONOf(n)
	case m.expect != observer.ExpectPresent, m.inCRDsFolder: // Helm never updates what is in that folder.
	default:
		d.Values, err = valuesOf(n)
	}
	if err != nil {
		return err
	}
	if m.values += len(d.Values); m.values > maxValues {
		return tooLarge{badInput("holds more than the limit of %d values: check it in parts", maxValues)}
	}
	return m.add(d)
}

func valuesOf(n *node) (values applied.Digest, _ error) {
	if n.has(originKey) {
		if text := n.textOf(valuesKey); text != "" && values.UnmarshalText([]byte(text)) != nil {
			return nil, n.invalid("has a digest that cannot be read")
		}
		return values, nil
	}
	object, err := objectJSONOf(n)
	if err != nil {
		return nil, err
	}
	if values, err = applied.Of(object); err != nil {
		return nil, n.invalid("starts an object that kubectl cannot read: is a number out of range?")
	}
	return values, nil
}

func objectJSONOf(n *node) ([]byte, error) {
	var object bytes.Buffer
	if err := json.Compact(&object, []byte(n.json)); err != nil {
		return nil, n.invalid("starts an object that kubectl would not read: put --- before it, on a line of its own")
	}
	if object.Len() > maxObjectBytes {
		return nil, tooLarge{badInput("line %d starts an object past the limit of %d MiB, which is more than kube-apiserver takes",
			n.line, maxObjectBytes>>20)}
	}
	return object.Bytes(), nil
}
