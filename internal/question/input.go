package question

import (
	"net/url"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/observer"
)

// FromInput reads what kubectl, etcdctl or their servers printed, bare versions, or the
// fields as one JSON object. The further fields apply to every item, and may not contradict one.
func FromInput(data []byte, fields url.Values) (Request, error) {
	documents, err := parse(data)
	if err != nil {
		return Request{}, err
	}
	if len(documents) == 1 && holdsFields(documents[0]) {
		return fromFieldsDocument(documents[0], fields)
	}
	r, err := parseFields(fields)
	if err != nil {
		return Request{}, err
	}
	if r.hasVersion() {
		return Request{}, observer.Invalidf("resourceVersion", "cannot be combined with an input, which has its own versions: give one or the other")
	}

	var found findings
	for _, document := range documents {
		if err := found.readDocument(document); err != nil {
			return Request{}, err
		}
	}
	if len(found) == 0 {
		return Request{}, badInput("the list is empty, so nothing was written: check the namespace and selector of the command that printed it")
	}
	r.Items = make([]observer.Item, len(found))
	for i, f := range found {
		if r.Items[i], err = f.item(r.Claim); err != nil {
			return Request{}, err
		}
	}
	r.Claim = observer.Claim{}
	return r, nil
}

func (found *findings) readDocument(n *node) error {
	switch {
	case n.shape == sequence:
		for _, element := range n.children {
			if err := found.readDocument(element); err != nil {
				return err
			}
		}
		return nil
	case n.shape == table:
		return found.readTable(n)
	case n.shape == scalar:
		version, latest, ok := parseVersion(n.text)
		if field, _, isForm := strings.Cut(n.text, "="); isForm && form(field) != "" {
			return n.invalid("is a form: put the fields in the query of a GET (curl -G), or give them as JSON")
		}
		if !ok {
			return n.invalid("is not a version, an object or a response: want %s", inputForms)
		}
		return found.add(finding{at: n, Claim: observer.Claim{Version: version, Latest: latest}})
	case n.has("kind") || n.has("metadata") || n.has("items"):
		return found.readKubernetes(n, typeMeta{})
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
	return n.shape == mapping && !n.has("kind") && !n.has("metadata") && !n.has("header") &&
		slices.ContainsFunc(n.children, func(child *node) bool { return form(child.key) != "" })
}

func fromFieldsDocument(n *node, further url.Values) (Request, error) {
	fields := make(url.Values, len(n.children)+len(further))
	for field, values := range further {
		fields[field] = slices.Clone(values)
	}
	for _, child := range n.children {
		values := []*node{child}
		if child.key == "stopping" && child.shape == sequence {
			values = child.children
		}
		texts := fields[child.key]
		for _, value := range values {
			if value.shape != scalar && form(child.key) != "" {
				return Request{}, badField(child.key, "is a list or an object")
			}
			texts = append(texts, value.text)
		}
		fields[child.key] = texts
	}
	return FromFields(fields)
}
