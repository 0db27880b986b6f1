package resource

import (
	"cmp"
	"regexp"
	"slices"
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
		// The table has one version of each resource, and all of them are stored in one place.
		if e, ok := builtins.Find(name + "." + group); ok && version != "" {
			e.Version = version
			return e.Bind(c)
		}
		if e, ok := recent.Find(name + "." + group); ok {
			e.Version = version
			return e.Bind(c)
		}
		return c, slices.Concat(builtins, recent).Unknown(c.Resource)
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

// StorageKey returns the etcd key of an object, under kube-apiserver's --etcd-prefix (/registry if empty).
// Without a name it is the prefix, ending in a slash, of the keys of the namespace or of the whole resource.
func StorageKey(prefix string, r tier.Resource, namespace, name string) string {
	key := StorageRoot(prefix) + folder(r) + "/"
	if r.Namespaced && namespace != "" {
		key += namespace + "/"
	}
	return key + name
}

// StorageRoot returns kube-apiserver's --etcd-prefix (/registry if empty) as every key of it begins.
func StorageRoot(prefix string) string {
	return strings.TrimSuffix("/"+strings.Trim(cmp.Or(prefix, "/registry"), "/"), "/") + "/"
}

// isExtension is true for the groups of CRDs and APIServices. Each has a server of its own inside kube-apiserver,
// which sets up its storage without the overrides and special folders of the other groups.
func isExtension(group string) bool {
	return group == "apiextensions.k8s.io" || group == "apiregistration.k8s.io"
}

func folder(r tier.Resource) string {
	if r.Custom || isExtension(r.Group) {
		return r.Group + "/" + r.Plural
	}
	switch r.Plural {
	case "nodes":
		return "minions"
	case "replicationcontrollers":
		return "controllers"
	case "ingresses":
		return "ingress"
	case "services":
		return "services/specs"
	case "endpoints":
		return "services/endpoints"
	}
	return r.Plural
}
