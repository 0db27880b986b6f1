package input

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// FromInput reads what kubectl, etcdctl or their servers printed, bare versions, or the
// fields as one JSON object. The fields argument applies to every item, and may not contradict one.
// With the version latest it is FromManifests.
func FromInput(data []byte, fields url.Values) (Request, error) {
	return FromFile(File{Data: data}, fields)
}

// FromFile is FromInput for a file with a name.
func FromFile(file File, fields url.Values) (Request, error) {
	_, latest, _ := parseVersion(fields.Get("resourceVersion"))
	documents, err := parse(file.Data, latest)
	if err == nil && len(documents) == 1 && holdsFields(documents[0]) {
		return fromFieldsDocument(documents[0], fields)
	} else if latest {
		return FromManifests([]File{file}, fields)
	} else if err != nil {
		return Request{}, err
	}
	r, err := parseFields(fields)
	if err != nil {
		return Request{}, err
	}
	if r.hasVersion() {
		return Request{}, tier.Invalidf("resourceVersion", "cannot be combined with an input, which has its own versions: give one or the other")
	}

	var found findings
	for _, document := range documents {
		if err := found.readDocument(document); err != nil {
			return Request{}, err
		}
	}
	if len(found) == 0 && slices.ContainsFunc(documents, isEvent) {
		return Request{}, badInput("holds only bookmarks of a watch, so nothing was written")
	}
	if len(found) == 0 {
		return Request{}, badInput("the list is empty, so nothing was written: check the namespace and selector of the command that printed it")
	}
	r.Items = make([]observer.Item, len(found))
	for i, f := range found {
		if r.Items[i], err = f.item(r.Claim); err != nil {
			return Request{}, err
		}
		r.Compact = f.compact.appendTo(r.Compact)
	}
	if slices.ContainsFunc(found, func(f finding) bool { return f.finalizing }) {
		r.LeftOut = []string{"an object is being deleted, and its removal was not awaited"}
	}
	r.Claim = observer.Claim{}
	return r, nil
}

func (found *findings) readDocument(n *node) error {
	switch {
	case n.shape == sequence:
		return n.each(found.readDocument)
	case n.shape == table:
		return found.readTable(n)
	case n.shape == scalar:
		version, latest, ok := parseVersion(n.text)
		if field, _, isForm := strings.Cut(n.text, "="); isForm && validValue(field) != "" {
			return n.invalid("is a form: put the fields in the query of a GET (curl -G), or give them as JSON")
		}
		if !ok {
			return n.invalid("is not a version, an object or a response: want %s", inputForms)
		}
		f := finding{at: n, Claim: observer.Claim{Version: version, Latest: latest}}
		f.compact.version = strings.ToLower(versioner.Trim(n.text))
		return found.add(f)
	case isEvent(n):
		return found.readEvent(n)
	case n.has("kind") || n.has("metadata") || n.has("items"):
		return found.readKubernetes(n, typeMeta{})
	case isRelease(n):
		return n.invalid("is a Helm release, which has no versions: ask for its objects as they stand with check latest -f")
	case n.has("header"):
		return found.readEtcd(n)
	case n.has("error") || n.has("code"):
		return n.invalid("is an error from the server, so nothing was written")
	case holdsFields(n):
		return n.invalid("holds the fields of a question, which must be the whole input, each given once")
	}
	return n.invalid("is not an object or a response: want %s", inputForms)
}

const inputForms = "the output of kubectl -o json or -o yaml, that of etcdctl -w json or -w fields, a version, or the fields as JSON"

func holdsFields(n *node) bool {
	return n.shape == mapping && !n.has("kind") && !n.has("metadata") && !n.has("header") && !isRelease(n) &&
		slices.ContainsFunc(n.children, func(child *node) bool { return validValue(child.key) != "" })
}

func fromFieldsDocument(n *node, extra url.Values) (Request, error) {
	fields := make(url.Values, len(n.children)+len(extra))
	for field, values := range extra {
		fields[field] = slices.Clone(values)
	}
	for _, child := range n.children {
		values := []*node{child}
		if child.key == "stopping" && child.shape == sequence {
			values = child.children
		}
		texts := fields[child.key]
		for _, value := range values {
			if value.shape != scalar && validValue(child.key) != "" {
				return Request{}, badField(child.key, "is a list or an object")
			}
			texts = append(texts, value.text)
		}
		fields[child.key] = texts
	}
	return FromFields(fields)
}

// finding is what the input says about one item. An empty field of the claim is left open by the input.
type finding struct {
	observer.Claim
	at      *node
	compact compactLine
	// defaultExpect is the expectation where neither the input nor the caller sets one.
	defaultExpect observer.Expect
	// mixed marks a transaction that wrote and deleted.
	mixed bool
	// unwritten says how an answer of etcd shows that it changed nothing.
	unwritten string
	// finalizing marks an object that is being deleted, and is held by a finalizer.
	finalizing bool
	// object marks output of Kubernetes, which needs a resource and has no key.
	object bool
	// deletedName and deletedUID are from a Status, which has no namespace.
	deletedName, deletedUID string
}

type findings []finding

func (found *findings) add(more ...finding) error {
	if len(*found)+len(more) > MaxItems {
		return tooLarge{badInput("holds more than the limit of %d items: check it in parts, or ask for latest with no input", MaxItems)}
	}
	*found = append(*found, more...)
	return nil
}

// item completes the finding with the fields that the caller gave.
func (f finding) item(given observer.Claim) (observer.Item, error) {
	if field := f.conflict(given); field != "" {
		return nil, tier.Invalidf(field, "does not fit the item at line %d of the input: leave it out", f.at.line)
	}
	if f.unwritten != "" && !acceptsEither(given.Expect) {
		return nil, f.at.invalid("is %s, so nothing was written", f.unwritten)
	}
	c := f.Claim
	c.Expect = cmp.Or(given.Expect, c.Expect, f.defaultExpect)
	c.Key = cmp.Or(c.Key, given.Key)
	c.Resource = cmp.Or(c.Resource, given.Resource)
	c.Namespace = cmp.Or(c.Namespace, given.Namespace)
	c.Name = cmp.Or(c.Name, given.Name)
	c.UID = cmp.Or(c.UID, given.UID)
	if c.Name == "" && f.deletedName != "" {
		c.Deleted.Name, c.Deleted.UID = f.deletedName, f.deletedUID
	}
	if f.object && c.Resource == "" {
		return nil, badField("resource", "is required, because the input does not say what kind of object was written")
	}
	if !f.mixed || c.Key != "" || c.Name != "" || acceptsEither(given.Expect) {
		return observer.Item{c}, nil
	}
	write, deletion := c, c
	write.Expect, deletion.Expect = observer.ExpectWrite, observer.ExpectDelete
	return observer.Item{write, deletion}, nil
}

// conflict names a given field that contradicts the finding.
func (f finding) conflict(given observer.Claim) string {
	differ := func(a, b string) bool { return a != "" && b != "" && a != b }
	switch {
	case differ(string(f.Expect), string(given.Expect)) && !acceptsEither(given.Expect):
		return "expect"
	case differ(f.Key, given.Key), f.object && given.Key != "":
		return "key"
	case differ(f.Resource, given.Resource) && !sameResource(f.Resource, given.Resource):
		return "resource"
	case differ(f.Namespace, given.Namespace):
		return "namespace"
	case differ(cmp.Or(f.Name, f.deletedName), given.Name), f.Key != "" && given.Name != "":
		return "name"
	case differ(cmp.Or(f.UID, f.deletedUID), given.UID):
		return "uid"
	}
	return ""
}
