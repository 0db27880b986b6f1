package input

import (
	"bytes"
	"net/url"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// File is one input. Its name may be empty.
type File struct {
	Name string
	Data []byte
	// Typed says that a person named the objects, and no tool listed them.
	Typed bool
}

// FromInput reads what kubectl, etcdctl or their servers printed, bare versions, or the
// fields as one JSON object. The fields argument applies to every item, and may not contradict one.
// With the version latest it is FromManifests.
func FromInput(data []byte, fields url.Values) (Request, error) {
	return FromFile(File{Data: data}, fields)
}

// FromFile is FromInput for a file with a name.
func FromFile(file File, fields url.Values) (Request, error) {
	text, err := clean(file.Data, false)
	if v, ok := soleFields(text); ok {
		return fromFieldsObject(v, fields)
	}
	if _, latest, _ := parseVersion(fields.Get("resourceVersion")); latest {
		return FromManifests([]File{file}, fields)
	}
	if err != nil {
		return Request{}, err
	}
	found, err := readOutput(text)
	if err != nil {
		return Request{}, err
	}
	r, err := parseFields(fields)
	if err != nil {
		return Request{}, err
	}
	if r.hasVersion() {
		return Request{}, tier.Invalidf("resourceVersion",
			"cannot be combined with an input, which has its own versions: give one or the other")
	}
	r.Items = make([]observer.Item, len(found))
	for i, e := range found {
		if r.Items[i], err = e.item(r.Claim); err != nil {
			return Request{}, err
		}
		r.Compact = e.compact.appendTo(r.Compact)
		if e.finalizing {
			r.LeftOut = []string{"an object is being deleted, and its removal was not awaited"}
		}
	}
	r.Claim = observer.Claim{}
	return r, nil
}

const inputForms = "the output of kubectl -o json or -o yaml, that of etcdctl -w json or -w fields, " +
	"a version, or the fields as JSON"

// readOutput reads what a write printed, and refuses it if that shows no write.
func readOutput(text []byte) (found entries, _ error) {
	whyNone := "is empty, so nothing was written: did the command that should print it fail? Want " + inputForms
	err := eachDocument(text, false, func(v value) error {
		whyNone = "the list is empty, so nothing was written: " +
			"check the namespace and selector of the command that printed it"
		if isEvent(v) {
			whyNone = "holds only bookmarks of a watch, so nothing was written"
		}
		return eachItem(v, typeMeta{}, found.read)
	})
	if err == nil && len(found) == 0 {
		err = badInput("%s", whyNone)
	}
	return found, err
}

func (found *entries) read(d document) error {
	// No tool prints a key twice.
	if err := d.refuseRepeats(); err != nil {
		return err
	}
	switch {
	case d.isTable():
		return found.readTable(d.value)
	case d.isScalar():
		return found.readVersion(d.value)
	case isEvent(d.value):
		return found.readEvent(d.value)
	case isRelease(d.value):
		return d.invalid("is a Helm release, which has no versions: " +
			"ask for its objects as they stand with check latest -f")
	case d.Kind != "" || d.has("metadata"):
		return found.readKubernetes(d)
	case d.has("header"):
		return found.readEtcd(d.value)
	case d.has("error") || d.has("code"):
		return d.invalid("is an error from the server, so nothing was written")
	case holdsFields(d.value):
		return d.invalid("holds the fields of a question, which must be the whole input, as one JSON object")
	}
	return d.invalid("is not an object or a response: want %s", inputForms)
}

func (found *entries) readVersion(v value) error {
	text := v.text()
	if field, _, isForm := strings.Cut(text, "="); isForm && validValue(field) != "" {
		return v.invalid("is a form: put the fields in the query of a GET (curl -G), or give them as JSON")
	}
	if v.yaml != nil {
		text = v.yaml.Value // As JSON, 010 has become 8.
	}
	version, latest, ok := parseVersion(text)
	if !ok {
		return v.invalid("is not a version, an object or a response: want %s", inputForms)
	}
	e := entry{line: v.line, Claim: observer.Claim{Version: version, Latest: latest}}
	e.compact.version = e.VersionText()
	return found.add(e)
}

// soleFields reports whether the whole text is the fields of a question, as one JSON object.
func soleFields(text []byte) (value, bool) {
	text = bytes.TrimSpace(text)
	v, err := value{json: text}.open()
	return v, err == nil && len(v.json) == len(text) && holdsFields(v)
}

func holdsFields(v value) bool {
	return !v.has("kind") && !v.has("metadata") && !v.has("header") && !isRelease(v) &&
		slices.ContainsFunc(v.children, func(child value) bool { return validValue(child.key) != "" })
}

func fromFieldsObject(v value, extra url.Values) (Request, error) {
	fields := url.Values{}
	for field, values := range extra {
		fields[field] = slices.Clone(values)
	}
	for _, child := range v.children {
		values := []value{child}
		if child.key == "stopping" && child.isArray() {
			list, err := child.open()
			if err != nil {
				return Request{}, err
			}
			values = list.children
		}
		texts := fields[child.key]
		for _, one := range values {
			if !one.isScalar() && validValue(child.key) != "" {
				return Request{}, badField(child.key, "is a list or an object")
			}
			texts = append(texts, one.text())
		}
		fields[child.key] = texts
	}
	return FromFields(fields)
}
