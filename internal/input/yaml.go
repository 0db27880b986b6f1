package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"
)

const (
	// maxDepth leaves room for the schemas of the largest CRDs.
	maxDepth = 200
	// maxAliased bounds the values that the aliases of a file stand for. kubectl prints none.
	maxAliased = 100_000
	// maxSeparators bounds the tree that the YAML library builds before any other limit can apply.
	maxSeparators = 400_000
	// maxYAMLBytes bounds one document, whose text may grow sixfold in JSON.
	maxYAMLBytes = 16 << 20
)

// yamlBreak is what YAML takes for the end of a line.
var yamlBreak = regexp.MustCompile("[\n\u0085\u2028\u2029]")

// yamlReader turns YAML into JSON with kubectl's library, which reads YAML 1.1: on is true, and 0440 is octal.
// That library gives no lines, keeps the last of two objects with no --- between them, and expands an alias of
// any size. So each document is first parsed into a tree that shows those.
type yamlReader struct {
	// forms says what the text should have been.
	forms   string
	aliased int
}

// read takes one document, which starts at that line.
func (r *yamlReader) read(text []byte, line int, read func(value) error) error {
	root, err := r.parse(text, line)
	if err != nil || root.Kind == yaml.ScalarNode && root.Value == "" {
		return err
	}
	if prune(root) > 2*maxChildren {
		return tooManyItems()
	}
	objects, err := splitObjects(root)
	if err != nil {
		return err
	}
	for i, object := range objects {
		own := text
		if i+1 < len(objects) {
			for ; line < objects[i+1].Line; line++ {
				text = text[yamlBreak.FindIndex(text)[1]:]
			}
			own = own[:len(own)-len(text)]
		}
		v := value{line: object.Line, yaml: object}
		if v.json, err = kubeyaml.YAMLToJSON(own); err != nil {
			return v.invalid("starts YAML that kubectl cannot turn into JSON: want %s", r.forms)
		}
		if v, err = v.open(); err != nil {
			return err
		}
		if err := read(v); err != nil {
			return err
		}
	}
	return nil
}

// parse returns the tree of a document that is within the limits, with the lines of the whole input.
func (r *yamlReader) parse(text []byte, line int) (*yaml.Node, error) {
	separators := 0
	for _, separator := range []string{"\n", "\u0085", "\u2028", "\u2029", ",", "[", "{", "- ", "? "} {
		separators += bytes.Count(text, []byte(separator))
	}
	if separators > maxSeparators || len(text) > maxYAMLBytes {
		return nil, tooLarge{badInput("line %d starts a document past the limit for YAML of %d MiB, or %d lines, "+
			"commas and brackets: give it as JSON", line, maxYAMLBytes>>20, maxSeparators)}
	}
	var document yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return &yaml.Node{Kind: yaml.ScalarNode}, nil // It holds only comments.
	} else if err != nil {
		return nil, r.syntaxError(err, text, line)
	}
	// Whatever follows the document would be lost.
	if err := decoder.Decode(&yaml.Node{}); !errors.Is(err, io.EOF) {
		return nil, r.syntaxError(err, text, line)
	}
	_, err := r.measure(document.Content[0], line-1, 0, map[*yaml.Node]int{})
	return document.Content[0], err
}

// syntaxError keeps only the line number of the library's message, which may quote the input.
func (r *yamlReader) syntaxError(err error, text []byte, firstLine int) error {
	message := fmt.Sprint(err)
	if strings.Contains(message, "exceeded max depth") {
		return tooDeep()
	}
	line := 1
	_, _ = fmt.Sscanf(message, "yaml: line %d:", &line)
	advice := "want " + r.forms
	if bytes.Contains(text, []byte("\n\t")) || bytes.ContainsRune(text, '\u00A0') {
		advice = "it has tabs or non-breaking spaces, where YAML needs plain spaces"
	}
	return badInput("is not valid JSON or YAML near line %d: %s", firstLine+line-1, advice)
}

func tooDeep() error { return badInput("has nesting past the limit of %d levels", maxDepth) }

// measure counts the values under y, to enforce the limits without expanding an alias, and adds linesBefore to
// their lines. anchors holds the count of each anchor that has ended.
func (r *yamlReader) measure(y *yaml.Node, linesBefore, depth int, anchors map[*yaml.Node]int) (int, error) {
	y.Line += linesBefore
	if depth > maxDepth {
		return 0, tooDeep()
	}
	if y.Kind == yaml.AliasNode {
		size, ended := anchors[y.Alias]
		if r.aliased += size; !ended || r.aliased > maxAliased {
			return 0, badInput("has YAML aliases that expand past the limit of %d values", maxAliased)
		}
		return size, nil
	}
	// Long text counts for more, since each alias copies it.
	size := 1 + len(y.Value)/64
	for _, child := range y.Content {
		n, err := r.measure(child, linesBefore, depth+1, anchors)
		if err != nil {
			return 0, err
		}
		size += n
	}
	if y.Anchor != "" {
		anchors[y] = size
	}
	return size, nil
}

// prune frees the bodies of objects, which need no lines, before kubectl's library builds a tree of its own.
// It returns how many keys and values are left.
func prune(y *yaml.Node) (left int) {
	for i, child := range y.Content {
		child.Alias = nil
		if y.Kind == yaml.MappingNode && (i%2 == 0 || !slices.Contains(identifyingKeys, y.Content[i-1].Value)) {
			child.Content = nil
		}
		left += 1 + prune(child)
	}
	return left
}

// splitObjects separates objects with no --- between them, as kubectl patch prints them and cat joins them.
// Where a key repeats that an object has once, each repeated key starts the next object.
func splitObjects(root *yaml.Node) (objects []*yaml.Node, _ error) {
	if root.Kind != yaml.MappingNode || root.Style&yaml.FlowStyle != 0 {
		return []*yaml.Node{root}, nil
	}
	counts := map[string]int{}
	for member := range slices.Chunk(root.Content, 2) {
		counts[member[0].Value]++
	}
	several := slices.ContainsFunc(identifyingKeys, func(key string) bool { return counts[key] > 1 })
	var seen map[string]bool
	for i := 0; i < len(root.Content); i += 2 {
		key := root.Content[i]
		// Any sentence with a colon is valid YAML.
		if strings.Contains(key.Value, " ") && counts["kind"]+counts["object"] > 0 {
			return nil, badLine(key.Line,
				"is a message and not part of an object: keep the command's standard error out of the input")
		}
		// A watch event has no key in common with an object.
		besideEvent := startsEvent(root.Content[i:]) || i >= 4 && startsEvent(root.Content[i-4:])
		if i == 0 || several && seen[key.Value] || besideEvent {
			objects, seen = append(objects, &yaml.Node{Kind: yaml.MappingNode, Line: key.Line}), map[string]bool{}
		}
		seen[key.Value] = true
		last := objects[len(objects)-1]
		last.Content = append(last.Content, root.Content[i:i+2]...)
	}
	return objects, nil
}

func startsEvent(keysAndValues []*yaml.Node) bool {
	return len(keysAndValues) >= 4 && keysAndValues[0].Value == "object" && keysAndValues[2].Value == "type" &&
		slices.ContainsFunc(keysAndValues[1].Content, func(y *yaml.Node) bool { return y.Value == "metadata" })
}

// withYAMLLines gives the children of an open value the lines, and the repeated keys, that its JSON has lost.
func (v value) withYAMLLines() value {
	switch {
	case v.yaml == nil:
	case v.yaml.Kind == yaml.SequenceNode && len(v.yaml.Content) == len(v.children):
		for i, element := range v.yaml.Content {
			v.children[i].yaml, v.children[i].line = element, element.Line
		}
	case v.yaml.Kind == yaml.MappingNode:
		index := map[string]int{}
		for i, child := range v.children {
			index[child.key] = i
		}
		for member := range slices.Chunk(v.yaml.Content, 2) {
			i, ok := index[member[0].Value]
			if !ok {
				continue // A merge key, or one such as on, which JSON spells otherwise.
			}
			if v.children[i].yaml != nil {
				i, v.children = len(v.children), append(v.children, v.children[i])
			}
			v.children[i].yaml, v.children[i].line = member[1], member[0].Line
		}
	}
	return v
}
