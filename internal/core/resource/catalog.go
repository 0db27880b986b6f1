// Package resource knows a Kubernetes resource's names, scope and storage key. It asks no server.
package resource

import (
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// Entry is one version of one resource, with all that it may be called.
type Entry struct {
	tier.Resource
	Kind string
	// Aliases are its singular and short names.
	Aliases []string
	// Categories are the names, such as all, that stand for it among others.
	Categories []string
	// Unwatchable is set on what a server computes and does not store, such as tokenreviews.
	Unwatchable bool
}

// Catalog lists resources by priority: a group's preferred version comes first.
type Catalog []Entry

// Find returns what kubectl would take NAME, NAME.GROUP or NAME.VERSION.GROUP to mean.
// NAME is a plural, a singular, a kind or a short name, in any case.
func (c Catalog) Find(spelling string) (Entry, bool) {
	name, rest, qualified := strings.Cut(strings.ToLower(strings.TrimSpace(spelling)), ".")
	version, group, _ := strings.Cut(rest, ".")
	inGroup := func(e Entry) bool { return !qualified || e.Group == rest || e.Version == version && e.Group == group }
	// A real name beats another resource's short name.
	for _, named := range [...]func(Entry) bool{
		func(e Entry) bool { return e.Plural == name || strings.EqualFold(e.Kind, name) },
		func(e Entry) bool { return slices.Contains(e.Aliases, name) },
	} {
		for i := range c {
			if inGroup(c[i]) && named(c[i]) {
				return c[i], true
			}
		}
	}
	return Entry{}, false
}

// Every is the spelling of all resources at once.
const Every = "*"

// Several returns the preferred version of each watchable resource that Every or a category stands for.
func (c Catalog) Several(spelling string) (resources []tier.Resource) {
	spelling = strings.ToLower(strings.TrimSpace(spelling))
	seen := map[[2]string]bool{}
	for _, e := range c {
		name, meant := [2]string{e.Group, e.Plural}, spelling == Every || slices.Contains(e.Categories, spelling)
		if meant && !seen[name] && !e.Unwatchable {
			seen[name], resources = true, append(resources, e.Resource)
		}
	}
	return resources
}

// Unknown is the refusal of a spelling that Find does not know. It suggests near names.
func (c Catalog) Unknown(spelling string) error {
	if strings.Contains(spelling, "/") {
		return tier.Invalidf("resource", "%.80q is not a resource: give the resource and the name apart, such as {resource=configmaps} and {name=app}", spelling)
	}
	if near := c.near(spelling); len(near) > 0 {
		return tier.Invalidf("resource", "%.80q is not a known resource; did you mean %s?", spelling, strings.Join(near, " or "))
	}
	return tier.Invalidf("resource", "%.80q is not a known resource: want one that kubectl api-resources lists, such as configmaps or deployments.apps", spelling)
}

// near returns the few resources whose names are the fewest edits away, if that is few enough.
func (c Catalog) near(spelling string) []string {
	const most, longestName = 3, 63
	name, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(spelling)), ".")
	if len(name) > longestName {
		return nil
	}
	var near []string
	best := min(len(name)/3, 3)
	for _, e := range c {
		d := min(Distance(name, e.Plural), Distance(name, strings.ToLower(e.Kind)))
		for _, alias := range e.Aliases {
			d = min(d, Distance(name, alias))
		}
		if d < best {
			best, near = d, nil
		}
		if d == best && len(near) < most && !slices.Contains(near, e.String()) {
			near = append(near, e.String())
		}
	}
	return near
}

// Distance counts the edits between two names, as Levenshtein does.
func Distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// Bind resolves c to this resource, and puts its namespace into the form that the scope needs.
func (e Entry) Bind(c tier.Claim) (tier.Claim, error) {
	switch {
	case e.Unwatchable:
		return c, tier.Invalidf("resource", "%s cannot be listed and watched, so no write to it can be observed", e)
	case !e.Namespaced:
		c.Namespace = ""
	case c.Name != "" && c.Namespace == "":
		// To guess one could confirm the absence of some other object.
		return c, tier.Invalidf("namespace", "%s are namespaced: give the object's namespace, such as {namespace=default}", e)
	}
	c.Resolved = e.Resource
	return c, nil
}
