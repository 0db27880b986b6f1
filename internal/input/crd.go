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

func crdNamesIn(n *node) crdNames {
	names := crdNames{Kind: n.textOf("kind"), Singular: n.textOf("singular")}
	for _, short := range n.get("shortNames").elements() {
		names.ShortNames = append(names.ShortNames, short.text)
	}
	return names
}

func (d declared) isCRD() bool {
	r, _ := resource.Builtin(d.resource())
	return r.Plural == "customresourcedefinitions"
}

// nameAndGroup splits the kind as it was written. The group of a bare KIND/NAME may be empty, or start with a version.
func (d declared) nameAndGroup() (name, group string) {
	if d.apiVersion == "" {
		name, group, _ = strings.Cut(d.kind, ".")
		return name, group
	}
	group, _, _ = strings.Cut(d.apiVersion, "/")
	return d.kind, group
}

// isDefinedBy reports whether d is of the kind of that CRD. One that is known by its name alone gives only the plural to go by.
func (d declared) isDefinedBy(crd declared) bool {
	plural, crdGroup, _ := strings.Cut(crd.name, ".")
	name, group := d.nameAndGroup()
	if version, rest, _ := strings.Cut(group, "."); group != crdGroup && d.apiVersion == "" && resource.IsVersion(version) {
		group = rest
	}
	switch _, builtin := resource.Builtin(d.resource()); {
	case builtin, group != crdGroup && group != "":
		return false
	case crd.names.Kind == "":
		guess, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: name})
		name = strings.ToLower(name)
		return slices.Contains([]string{name, name + "s", name + "es", guess.Resource}, plural)
	}
	return slices.ContainsFunc(append([]string{plural, crd.names.Kind, crd.names.Singular}, crd.names.ShortNames...), func(known string) bool {
		return strings.EqualFold(name, known)
	})
}

func servedVersionsIn(versions *node) (served []string) {
	for _, version := range versions.elements() {
		if slices.Contains([]string{"true", "yes", "y", "on"}, strings.ToLower(version.textOf("served"))) {
			served = append(served, version.textOf("name"))
		}
	}
	return served
}
