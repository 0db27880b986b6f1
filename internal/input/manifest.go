package input

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// maxValues bounds the memory of all digests.
const maxValues = 2_000_000

// IsManifestName reports whether a file of a folder is read. Helm takes an ending in any case. kubectl takes only
// lower case, and the check then finds that the objects of such a file are missing.
func IsManifestName(name string) bool {
	return slices.Contains([]string{".json", ".yaml", ".yml"}, strings.ToLower(path.Ext(name)))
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
		return Request{}, tier.Invalidf("expect",
			"does not fit a manifest, whose objects exist or are absent: want present, delete or any")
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

// manifestReader collects the objects of several files.
type manifestReader struct {
	expect observer.Expect
	// skipCRDs leaves out the crds folder of a release's chart. samples keeps each object whole.
	skipCRDs, samples bool

	objects []declared
	values  int
	// leftOut is for Request.LeftOut.
	leftOut []string
	// listed holds the origin of each KIND/NAME that a tool printed.
	listed map[string]string
}

// source is where a text comes from: a file, or a part of the Helm release in one.
type source struct {
	name string
	// namespace is that of the release.
	namespace                      string
	typed, inRelease, inCRDsFolder bool
}

func (s source) origin(line int) string {
	if s.typed {
		return s.name
	}
	return strings.TrimPrefix(fmt.Sprint(s.name, ", line ", line), ", ")
}

func (m *manifestReader) readAll(files []File) error {
	m.listed = map[string]string{}
	for _, f := range files {
		if err := m.readPart(f.Name, f.Data, source{typed: f.Typed}); err != nil {
			return err
		}
	}
	return nil
}

// readPart reads a file, or a part of one, and names it in the origins and the error.
func (m *manifestReader) readPart(name string, data []byte, from source) error {
	from.name = strings.Trim(from.name+", "+name, ", ")
	err := m.readText(data, from)
	if bad, ok := errors.AsType[*observer.InvalidError](err); ok && name != "" {
		named := tier.Invalidf(bad.Field, "%s: %s", name, bad.Reason)
		if errors.Is(err, ErrTooLarge) {
			return tooLarge{named}
		}
		return named
	}
	return err
}

func (m *manifestReader) readText(data []byte, from source) error {
	text, err := clean(data, m.expect == observer.ExpectDelete)
	if err != nil {
		return err
	}
	if names := namesIn(text, from); len(names) > 0 {
		if err := m.add(names...); err != nil || from.typed {
			return err
		}
		return m.refuseRepeatedNames(names)
	}
	before := len(m.objects)
	err = eachDocument(text, true, func(v value) error {
		return eachItem(v, typeMeta{}, func(d document) error { return m.read(d, from) })
	})
	if err == nil && len(m.objects) == before {
		return badInput("holds no object from line 1 to its end, so there is nothing to wait for: " +
			"did the command that should print it fail?")
	}
	return err
}

func (m *manifestReader) add(objects ...declared) error {
	if m.objects = append(m.objects, objects...); len(m.objects) > MaxItems {
		return tooManyItems()
	}
	return nil
}

const manifestForms = "a manifest, the output of kubectl -o name or helm get manifest, or that of helm install -o json"

func (m *manifestReader) read(d document, from source) error {
	hasOwnVersion := d.has("header") || d.isTable() || isEvent(d.value) ||
		d.Kind == "Status" || bareVersion.Match(d.json)
	// Flux has a stored kind of the same name.
	forKustomize := d.APIVersion == "" && !d.has(originKey) ||
		strings.HasPrefix(d.APIVersion, "kustomize.config.k8s.io/")
	switch {
	case isRelease(d.value) && !from.inRelease:
		return m.readRelease(d.value, from)
	case hasOwnVersion:
		return tier.Invalidf("resourceVersion",
			"cannot be combined with line %d of the input, which has its own version: give one or the other", d.line)
	case d.has("LAST DEPLOYED"):
		return d.invalid("is helm's plain output: add -o json, or give helm get manifest")
	case d.Kind == "Kustomization" && forKustomize:
		return d.invalid("is a kustomization, and no object: give the output of kubectl kustomize")
	case d.resource() == "":
		return d.invalid("is not an object, since it has no kind that is stored: want %s", manifestForms)
	case d.Name == "" && d.metadata.has("generateName"):
		return d.invalid("has a generateName and no name, so there is no object to look for: " +
			"give what kubectl create prints with -o name")
	case d.Name == "":
		return d.invalid("has no metadata.name")
	}
	return m.readObject(d, from)
}

func (m *manifestReader) readObject(object document, from source) (err error) {
	d := declared{typeMeta: object.typeMeta, namespace: cmp.Or(object.Namespace, from.namespace), name: object.Name}
	d.Origin = cmp.Or(fmt.Sprintf("%.300s", object.get(originKey).text()), from.origin(object.line))
	if d.isCRD() || d.isJob() {
		if err := object.get("spec").decode(&d.spec); err != nil {
			return err
		}
	}
	d.Expires = d.isJob() && d.spec.TTL != nil
	d.InCRDsFolder = d.isCRD() && (from.inCRDsFolder || object.has(crdsFolderKey))
	for _, version := range d.spec.Versions {
		if version.Served {
			d.Versions = append(d.Versions, version.Name)
		}
	}
	switch {
	case m.samples:
		d.Sample, err = wholeObject(object.value)
	case m.expect == observer.ExpectPresent && !from.inCRDsFolder: // Helm never updates what is in that folder.
		d.Values, err = digestOf(object.value)
	}
	if err != nil {
		return err
	}
	if m.values += len(d.Values) + len(d.spec.Versions) + len(d.spec.Names.ShortNames); m.values > maxValues {
		return tooLarge{badInput("holds more than the limit of %d values: check it in parts", maxValues)}
	}
	return m.add(d)
}
