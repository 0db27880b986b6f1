package input

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/resource"
)

var kindAndName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9.-]*/[^/\s]*[^/\s:]$`)

// IsKindAndName reports whether a word is as deploy/web.
func IsKindAndName(word string) bool { return kindAndName.MatchString(word) }

// namesIn reads a text that has nothing but KIND/NAME and comments. It returns none for any other.
func namesIn(text []byte, from source) (names []declared) {
	number := 0
	for line := range bytes.Lines(text) {
		if number++; noiseLine.Match(bytes.TrimSpace(line)) {
			continue
		}
		for word := range bytes.FieldsSeq(line) {
			if !kindAndName.Match(word) {
				return nil
			}
			if len(names) <= MaxItems {
				var d declared
				d.Kind, d.name, _ = strings.Cut(string(word), "/")
				d.Origin = from.origin(number)
				names = append(names, d)
			}
		}
	}
	return names
}

// refuseRepeatedNames catches the names of several namespaces, as from kubectl delete -A, where the input shows that.
func (m *manifestReader) refuseRepeatedNames(names []declared) error {
	for _, d := range names {
		if r, builtin := resource.Builtin(d.resource()); builtin && !r.Namespaced {
			continue
		}
		word := d.Kind + "/" + d.name
		if first, ok := m.listed[word]; ok {
			return badInput("has one name twice (%s; %s), and the namespaces that tell them apart are missing: "+
				"give the manifests or kubectl's -o json, or check one namespace at a time", first, d.Origin)
		}
		m.listed[word] = d.Origin
	}
	return nil
}
