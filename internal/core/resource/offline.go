package resource

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

var apiVersion = regexp.MustCompile(`^v[0-9]+((alpha|beta)[0-9]+)?$`)

// IsVersion reports whether a word is as v1 or v2beta1.
func IsVersion(word string) bool { return apiVersion.MatchString(word) }

// Builtin resolves the spelling of a resource that is part of Kubernetes.
func Builtin(spelling string) (tier.Resource, bool) {
	e, ok := builtins.Find(spelling)
	return e.Resource, ok
}

// Offline resolves a claim without a server. What is not built in must be spelled PLURAL.GROUP or
// PLURAL.VERSION.GROUP, and is taken for a custom resource that is namespaced if the claim is.
func Offline(c tier.Claim) (tier.Claim, error) {
	if e, ok := builtins.Find(c.Resource); ok {
		return e.Bind(c)
	}
	name, group, _ := strings.Cut(strings.TrimSpace(c.Resource), ".")
	var version string
	if first, rest, _ := strings.Cut(group, "."); apiVersion.MatchString(first) {
		version, group = first, rest
	}
	if !IsCustom(group) {
		e, ok := allBuiltins.Find(name + "." + group)
		if !ok {
			return c, allBuiltins.Unknown(c.Resource)
		}
		// The table has one version of each resource, and all of them are stored in one place.
		e.Version = version
		return e.Bind(c)
	}
	if !strings.Contains(group, ".") || len(validation.IsDNS1123Subdomain(group)) > 0 {
		return c, builtins.Unknown(c.Resource)
	}
	if len(validation.IsDNS1035Label(name)) > 0 {
		return c, tier.Invalidf("resource", "%s", cause.UnknownPlural(cause.Private(c.Resource)))
	}
	r := tier.Resource{Group: group, Version: version, Plural: name, Namespaced: c.Namespace != "", Custom: true}
	return Entry{Resource: r}.Bind(c)
}
