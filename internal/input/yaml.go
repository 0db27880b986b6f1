package input

import (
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
	// maxAliased bounds the values that aliases stand for. kubectl prints none.
	maxAliased = 10_000
	// maxSeparators bounds the tree that the YAML library builds before any other limit can apply.
	maxSeparators = 400_000
	// maxYAMLBytes bounds one document, whose text may grow sixfold in JSON.
	maxYAMLBytes = 16 << 20
)

// yamlReader turns the library's trees into nodes.
type yamlReader struct {
	*parser
	// sizes holds the number of values under each anchor, with aliases expanded.
	sizes   map[*yaml.Node]int
	aliased int
}

// documentEnd finds the next document, or the output of another command. YAML would take that of etcdctl for more
// keys of an object.
var documentEnd = regexp.MustCompile(`\n(?:---\s|\{|"ClusterID" : )`)

// yaml reads one document.
func (p *parser) yaml(read func(*node) error) error {
	text := p.rest
	if at := documentEnd.FindStringIndex(text); at != nil {
		text = text[:at[0]+1]
	}
	defer p.advance(len(text))
	objects, err := p.yamlObjects(text)
	if err != nil {
		return err
	}
	line := p.line
	for i, n := range objects {
		own := text
		if i+1 < len(objects) {
			text = afterLines(text, objects[i+1].line-line)
			own, line = own[:len(own)-len(text)], objects[i+1].line
		}
		if p.manifest && n.shape != scalar {
			if err := n.convertToJSON(own); err != nil {
				return err
			}
		}
		if err := read(n); err != nil {
			return err
		}
	}
	return nil
}

func afterLines(text string, lines int) string {
	for range lines {
		_, text, _ = strings.Cut(text, "\n")
	}
	return text
}

func (p *parser) yamlObjects(text string) (objects []*node, _ error) {
	separators := 0
	for _, separator := range []string{"\n", "\u0085", "\u2028", "\u2029", ",", "[", "{", "- ", "? "} {
		separators += strings.Count(text, separator)
	}
	if separators > maxSeparators || len(text) > maxYAMLBytes {
		return nil, tooLarge{badInput("line %d starts a document past the limit for YAML of %d MiB, or %d lines, commas and brackets: "+
			"give it as JSON", p.line, maxYAMLBytes>>20, maxSeparators)}
	}
	r := yamlReader{parser: p, sizes: map[*yaml.Node]int{}}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, r.syntaxError(err, text)
		}
		root := document.Content[0]
		if _, err := r.measure(root, 0); err != nil {
			return nil, err
		}
		n, err := r.value(root, 0)
		if err != nil {
			return nil, err
		}
		if root.Kind == yaml.ScalarNode && root.Value == "" {
			continue
		}
		more, err := p.splitObjects(n)
		if err != nil {
			return nil, err
		}
		objects = append(objects, more...)
	}
}

// convertToJSON uses kubectl's library on the text of n. It reads YAML 1.1, where on is true and 0440 is octal.
func (n *node) convertToJSON(text string) error {
	// kubectl ends the last line, which matters to a block of text.
	converted, err := kubeyaml.YAMLToJSON([]byte(strings.TrimSuffix(text, "\n") + "\n"))
	if err != nil {
		return n.invalid("starts YAML that kubectl cannot turn into JSON")
	}
	p := parser{rest: string(converted), keep: func(key string) bool { return key == "items" }}
	same, err := p.json()
	if err == nil {
		n.takeJSON(same)
	}
	return err
}

// takeJSON gives n and the items of its lists their JSON, from the same value in that syntax.
func (n *node) takeJSON(same *node) {
	if n == nil || same == nil {
		return
	}
	n.json = same.json
	n.get("items").takeJSON(same.get("items"))
	if n.shape == sequence {
		for i := range min(len(n.children), len(same.children)) {
			n.children[i].takeJSON(same.children[i])
		}
	}
}

// syntaxError keeps only the line number of the library's message, which may quote the input.
func (r *yamlReader) syntaxError(err error, text string) error {
	if strings.Contains(err.Error(), "exceeded max depth") {
		return tooDeep()
	}
	line := 1
	_, _ = fmt.Sscanf(err.Error(), "yaml: line %d:", &line)
	advice := "want " + r.forms()
	if strings.Contains(text, "\n\t") || strings.Contains(text, "\u00A0") {
		advice = "it has tabs or non-breaking spaces, where YAML needs plain spaces"
	}
	return badInput("is not valid JSON or YAML near line %d: %s", r.line+line-1, advice)
}

// measure counts the values under y, and enforces the limits without expanding an alias.
func (r *yamlReader) measure(y *yaml.Node, depth int) (int, error) {
	if depth > maxDepth {
		return 0, tooDeep()
	}
	if y.Kind == yaml.AliasNode {
		// An anchor has no size yet while the alias is inside it.
		size, ok := r.sizes[y.Alias]
		r.aliased += size
		if !ok || r.aliased > maxAliased {
			return 0, badInput("has YAML aliases that expand past the limit of %d values", maxAliased)
		}
		return size, nil
	}
	// Long text counts for more, since each alias to it is parsed again and repeated in the report.
	size := 1 + len(y.Value)/64
	for _, child := range y.Content {
		n, err := r.measure(child, depth+1)
		if err != nil {
			return 0, err
		}
		size += n
	}
	if y.Anchor != "" {
		r.sizes[y] = size
	}
	return size, nil
}

func (r *yamlReader) value(y *yaml.Node, depth int) (*node, error) {
	if err := r.countNode(depth); err != nil {
		return nil, err
	}
	n := &node{line: r.line + y.Line - 1}
	y = dealias(y)
	switch y.Kind {
	case yaml.SequenceNode:
		n.shape = sequence
		for _, element := range y.Content {
			child, err := r.value(element, depth+1)
			if err != nil {
				return nil, err
			}
			n.children = append(n.children, child)
		}
	case yaml.MappingNode:
		n.shape = mapping
		return n, r.members(n, y, depth)
	default:
		if y.Tag != "!!null" {
			n.text = y.Value
		}
	}
	return n, nil
}

// members reads a mapping into n. In a manifest, a merge key gives the keys that the mapping lacks.
func (r *yamlReader) members(n *node, y *yaml.Node, depth int) error {
	var merged []*node
	for i := 0; i+1 < len(y.Content); i += 2 {
		key, value := dealias(y.Content[i]), y.Content[i+1]
		if key.Tag != "!!merge" || !r.manifest {
			child, err := r.member(key, value, depth+1)
			if err != nil {
				return err
			}
			n.children = append(n.children, child)
			continue
		}
		source, err := r.value(value, depth+1)
		if err != nil {
			return err
		}
		if source.shape == sequence {
			merged = append(merged, source.children...)
		} else {
			merged = append(merged, source)
		}
	}
	if len(merged) == 0 {
		return nil
	}
	has := map[string]bool{}
	for _, child := range n.children {
		has[child.key] = true
	}
	for _, source := range merged {
		if source.shape != mapping {
			return source.invalid("merges something that is not a mapping")
		}
		for _, child := range source.children {
			if !has[child.key] {
				n.children, has[child.key] = append(n.children, child), true
			}
		}
	}
	return nil
}

func (r *yamlReader) member(key, value *yaml.Node, depth int) (n *node, err error) {
	line := r.line + key.Line - 1
	switch {
	case key.Kind != yaml.ScalarNode || key.Tag == "!!merge":
		return nil, badLine(line, "has a YAML merge key or a key that is not text: give the output as it was printed")
	case r.keep(key.Value) || dealias(value).Kind == yaml.ScalarNode:
		n, err = r.value(value, depth)
	default:
		n, err = &node{shape: opaque}, r.countNode(depth)
	}
	if err != nil {
		return nil, err
	}
	n.key, n.line = key.Value, line
	return n, nil
}

func dealias(y *yaml.Node) *yaml.Node {
	if y.Kind == yaml.AliasNode {
		return y.Alias
	}
	return y
}

// splitObjects separates the objects that kubectl prints with no "---" between them: a repeated key starts the next.
// A watch event has no key in common with an object, and is told by its own two.
func (p *parser) splitObjects(n *node) ([]*node, error) {
	if n.shape != mapping || !n.has("kind") && !n.has("object") {
		return []*node{n}, nil
	}
	var objects []*node
	var seen map[string]bool
	for i, child := range n.children {
		// Any sentence with a colon is valid YAML.
		if strings.Contains(child.key, " ") {
			return nil, child.invalid("is a message and not part of an object: keep the command's standard error out of the input")
		}
		startsEvent := child.key == "object" && child.has("metadata") && i+1 < len(n.children) && n.children[i+1].key == "type"
		repeats := seen[child.key] && (!p.manifest || slices.Contains(identifyingKeys, child.key))
		if seen == nil || repeats || startsEvent || len(seen) == 2 && isEvent(objects[len(objects)-1]) {
			objects, seen = append(objects, &node{shape: mapping, line: child.line}), map[string]bool{}
		}
		seen[child.key] = true
		object := objects[len(objects)-1]
		object.children = append(object.children, child)
	}
	return objects, nil
}
