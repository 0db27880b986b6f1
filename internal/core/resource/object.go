package resource

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Object names what an etcd key holds.
type Object struct{ Resource, Namespace, Name string }

// ObjectAt undoes StorageKey. It returns the zero value for a key that holds no Kubernetes object.
func ObjectAt(prefix, key string) Object {
	path, ok := strings.CutPrefix(key, StorageRoot(prefix))
	if !ok || !printable(path) {
		return Object{}
	}
	for _, e := range storedBuiltins {
		if rest, ok := strings.CutPrefix(path, e.folder); ok {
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

type storedEntry struct {
	Entry
	folder string
}

var storedBuiltins = func() (all []storedEntry) {
	for _, e := range slices.Concat(builtins, recent) {
		all = append(all, storedEntry{e, folder(e.Resource) + "/"})
	}
	return all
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
