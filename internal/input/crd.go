package input

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rvobserver/rvobserver/internal/core/resource"
)

// crdNames is what a CRD calls its objects, beside the plural in its own name.
type crdNames struct {
	Kind       string   `json:"kind,omitempty"`
	Singular   string   `json:"singular,omitempty"`
	ShortNames []string `json:"shortNames,omitempty"`
}

type crdVersion struct {
	Name   string `json:"name"`
	Served bool   `json:"served"`
}

func (d declared) isCRD() bool {
	r, _ := resource.Builtin(d.resource())
	return r.Plural == "customresourcedefinitions"
}

// nameAndGroup splits the kind as it was written.
// The group of a bare KIND/NAME may be empty, or start with a version.
func (d declared) nameAndGroup() (name, group string) {
	if d.APIVersion == "" {
		name, group, _ = strings.Cut(d.Kind, ".")
		return name, group
	}
	group, _, _ = strings.Cut(d.APIVersion, "/")
	return d.Kind, group
}

// isDefinedBy reports whether d is of the kind of that CRD.
// One that is known by its name alone gives only the plural to go by.
func (d declared) isDefinedBy(crd declared) bool {
	plural, crdGroup, _ := strings.Cut(crd.name, ".")
	names := crd.spec.Names
	name, group := d.nameAndGroup()
	version, rest, _ := strings.Cut(group, ".")
	if group != crdGroup && d.APIVersion == "" && resource.IsVersion(version) {
		group = rest
	}
	switch _, builtin := resource.Builtin(d.resource()); {
	case builtin, group != crdGroup && group != "":
		return false
	case names.Kind == "":
		guess, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: name})
		name = strings.ToLower(name)
		return slices.Contains([]string{name, name + "s", name + "es", guess.Resource}, plural)
	}
	spellings := append([]string{plural, names.Kind, names.Singular}, names.ShortNames...)
	return slices.ContainsFunc(spellings, func(known string) bool { return strings.EqualFold(name, known) })
}
