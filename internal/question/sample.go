package question

import (
	"encoding/json"
	"regexp"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/rvobserver/rvobserver/internal/resource"
	"github.com/rvobserver/rvobserver/observer"
)

// Samples returns an item for a dry run of each object in the files. expect is ExpectAdmitted or ExpectRejected.
func Samples(files []File, expect observer.Expect, namespace, because string) ([]observer.Item, error) {
	reader := manifestReader{keep: func(string) bool { return true }}
	if err := reader.readAll(files); err != nil {
		return nil, err
	}
	items := itemsOf(reader.objects, expect, namespace)
	for i, d := range reader.objects {
		if d.source == nil || d.apiVersion == "" {
			return nil, badInput("%s: is not a whole object with an apiVersion, which a dry run needs", d.origin)
		}
		_, group := d.nameAndGroup()
		*items[i][0].Declared = observer.Declared{
			Origin: d.origin, Sample: d.source.appendJSON(nil), Because: because,
			MayBeNew: group != d.apiVersion && resource.IsCustom(group),
		}
	}
	return items, nil
}

// appendJSON needs a node of which everything was kept.
func (n *node) appendJSON(to []byte) []byte {
	if n.shape == scalar && n.literal != "" {
		return append(to, n.literal...)
	} else if n.shape == scalar {
		return appendString(to, n.text)
	}
	brackets := "[]"
	if n.shape == mapping {
		brackets = "{}"
	}
	to = append(to, brackets[0])
	for i, child := range n.children {
		if i > 0 {
			to = append(to, ',')
		}
		if n.shape == mapping {
			to = append(appendString(to, child.key), ':')
		}
		to = child.appendJSON(to)
	}
	return append(to, brackets[1])
}

func appendString(to []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // A string cannot fail.
	return append(to, quoted...)
}

var mayBeLiteral = regexp.MustCompile(`^(?:[-+.\d][-+.\w]{0,63}|(?i:y|n|yes|no|on|off|true|false))$`)

// literalOf returns the JSON of a YAML scalar that kubectl does not take for a string. It reads YAML 1.1, where on is true and 0440 is octal.
func literalOf(y *yamlv3.Node) string {
	if y.Tag == "!!null" {
		return "null"
	}
	if y.Style != 0 && y.ShortTag() == "!!str" || !mayBeLiteral.MatchString(y.Value) {
		return ""
	}
	converted, err := yaml.YAMLToJSON([]byte(y.Value))
	if err != nil || converted[0] == '"' {
		return ""
	}
	return string(converted)
}
