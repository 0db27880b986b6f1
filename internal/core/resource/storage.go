package resource

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rvobserver/rvobserver/internal/core/tier"
)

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
	return cmp.Or(oddFolders[r.Plural], r.Plural)
}

var oddFolders = map[string]string{
	"nodes":                  "minions",
	"replicationcontrollers": "controllers",
	"ingresses":              "ingress",
	"services":               "services/specs",
	"endpoints":              "services/endpoints",
}

// Object names what an etcd key holds.
type Object struct{ Resource, Namespace, Name string }

// ObjectAt undoes StorageKey. It returns the zero value for a key that holds no Kubernetes object.
func ObjectAt(prefix, key string) Object {
	path, ok := strings.CutPrefix(key, StorageRoot(prefix))
	if !ok || !printable(path) {
		return Object{}
	}
	for i, e := range allBuiltins {
		if rest, ok := strings.CutPrefix(path, builtinFolders[i]); ok {
			if o := named(e.String(), rest); (o.Namespace != "") == e.Namespaced {
				return o
			}
		}
	}
	parts := strings.SplitN(path, "/", 3)
	if len(parts) < 3 || !strings.Contains(parts[0], ".") || len(validation.IsDNS1123Subdomain(parts[0])) > 0 {
		return Object{}
	}
	return named(parts[1]+"."+parts[0], parts[2])
}

// builtinFolders are those of allBuiltins, worked out once, since a comparison asks about every key.
var builtinFolders = func() (folders []string) {
	for _, e := range allBuiltins {
		folders = append(folders, folder(e.Resource)+"/")
	}
	return folders
}()

func named(resource, path string) Object {
	switch parts := strings.Split(path, "/"); {
	case slices.Contains(parts, "") || len(parts) > 2:
		return Object{}
	case len(parts) == 2:
		return Object{resource, parts[0], parts[1]}
	}
	return Object{Resource: resource, Name: path}
}

// printable keeps a key that needs escapes from being shown as a name, which has none.
func printable(path string) bool {
	return !strings.ContainsFunc(path, func(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) })
}
