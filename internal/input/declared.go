package input

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/applied"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// declared is an object that a manifest names.
type declared struct {
	typeMeta
	namespace, name string
	spec            spec
	tier.Declared
}

// spec is what matters of that of a CRD or a Job, and is empty for other kinds.
type spec struct {
	Names    crdNames     `json:"names,omitzero"`
	Versions []crdVersion `json:"versions,omitempty"`
	TTL      *int         `json:"ttlSecondsAfterFinished,omitempty"`
}

func (d declared) isJob() bool { return d.Kind == "Job" && strings.HasPrefix(d.APIVersion, "batch/") }

func itemsOf(objects []declared, expect observer.Expect, namespace string) []observer.Item {
	crds := slices.DeleteFunc(slices.Clone(objects), func(d declared) bool { return !d.isCRD() })
	items := make([]observer.Item, len(objects))
	for i, d := range objects {
		facts, ownNamespace := d.Declared, cmp.Or(d.namespace, namespace)
		if j := slices.IndexFunc(crds, d.isDefinedBy); j >= 0 {
			facts.DefinedBy, facts.MayBeNew = crds[j].name, true
		}
		appliedOver := slices.ContainsFunc(objects[i+1:], func(later declared) bool {
			same := later.name == d.name && later.Kind == d.Kind && cmp.Or(later.namespace, namespace) == ownNamespace
			return same && len(later.Values) > 0
		})
		if appliedOver {
			facts.Values, facts.Versions = nil, nil
		}
		items[i] = observer.Item{{
			Latest: true, Expect: expect, Declared: &facts,
			Resource: d.resource(), Namespace: ownNamespace, Name: d.name,
		}}
	}
	return items
}

// maxObjectBytes bounds the memory for one digest, which may be fifty times that.
const maxObjectBytes = 4 << 20

func digestOf(v value) (values applied.Digest, _ error) {
	if v.has(originKey) {
		if values.UnmarshalText([]byte(v.get(valuesKey).text())) != nil {
			return nil, v.invalid("has a digest that cannot be read")
		}
		return values, nil
	}
	object, err := wholeObject(v)
	if err != nil {
		return nil, err
	}
	if values, err = applied.Of(object); err != nil {
		return nil, v.invalid("starts an object that kubectl cannot read: is a number out of range?")
	}
	return values, nil
}

func wholeObject(v value) ([]byte, error) {
	var object bytes.Buffer
	_ = json.Compact(&object, v.json) // An open value is valid.
	if object.Len() > maxObjectBytes {
		return nil, tooLarge{v.invalid("starts an object past the limit of %d MiB, "+
			"which is more than kube-apiserver takes", maxObjectBytes>>20)}
	}
	return object.Bytes(), nil
}
