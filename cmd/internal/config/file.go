package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	maxFileSize = 1 << 20
	// maxNodes bounds the work that aliases can multiply.
	maxNodes = 20_000
)

func readFile(path string) ([]byte, error) {
	data, err := readSmall(openFile, path)
	if err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	// A failed export leaves an empty file. Without its settings, the cluster would be whichever kubectl points at.
	if len(bytes.TrimSpace(data)) == 0 && path != os.DevNull {
		return nil, fmt.Errorf("config: %s is empty: to mean no settings, leave a comment in it", path)
	}
	return data, nil
}

func openFile(path string) (fs.File, error) { return os.Open(path) }

func readSmall(open func(string) (fs.File, error), path string) ([]byte, error) {
	f, err := open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than 1 MiB: is it the right file?", path)
	}
	return data, nil
}

// document walks the YAML nodes, which keep line numbers, repeated keys, and the
// exact text of values such as the password 0123.
type document struct {
	*Loader
	*problems
	nodes int
}

type entry struct{ key, value *yaml.Node }

func (l *Loader) parseFile(data []byte, p *problems) (top layer, named map[string]layer) {
	d := &document{Loader: l, problems: p}
	top, named = layer{}, map[string]layer{}
	for _, e := range d.entries(d.root(data)) {
		if e.key.Value != "clusters" {
			d.setting(e, top, false)
			continue
		}
		for _, cluster := range d.entries(e.value) {
			name := cluster.key.Value
			if name == DefaultCluster {
				d.failf(cluster.key, "the cluster default is the top level: move its keys there, or give it another name")
			} else if name == "" || len(validation.IsValidLabelValue(name)) > 0 {
				d.failf(cluster.key, "%q is not a cluster's name: want up to 63 letters and digits, with - _ or . between them", firstWord(name))
				continue
			}
			named[name] = layer{}
			for _, e := range d.entries(cluster.value) {
				d.setting(e, named[name], true)
			}
		}
	}
	return top, named
}

func (d *document) failf(at *yaml.Node, format string, args ...any) {
	d.addf("%s:%d: %s", d.Path(), at.Line, fmt.Sprintf(format, args...))
}

// root returns the file's one document, or nil. The decoder knows byte-order marks and UTF-16.
func (d *document) root(data []byte) (root *yaml.Node) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root
		case err != nil:
			d.addf("%s: is not YAML: %s", d.Path(), explainSyntax(data, err))
			return nil
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case root != nil:
			d.failf(doc.Content[0], "a second document starts here: want one, without --- in between")
			return root
		default:
			root = doc.Content[0]
		}
	}
}

func isNull(n *yaml.Node) bool { return n == nil || n.ShortTag() == "!!null" }

// dealias resolves an alias. It returns nil once more than maxNodes have been visited.
func (d *document) dealias(n *yaml.Node) *yaml.Node {
	d.nodes++
	if d.nodes > maxNodes {
		d.addf("%s: has more than %d values, aliases included", d.Path(), maxNodes)
		return nil
	}
	if n != nil && n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// entries lists a mapping, with what its merge keys bring in.
func (d *document) entries(n *yaml.Node) []entry {
	n = d.dealias(n)
	if isNull(n) {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		d.failf(n, "want lines of the form key: value, with a space after the colon")
		return nil
	}
	var own, merged []entry
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := d.dealias(pair[0]), pair[1]
		switch {
		case key == nil:
			return nil
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			for _, item := range value.Content {
				merged = append(merged, d.entries(item)...)
			}
		case key.ShortTag() == "!!merge":
			merged = append(merged, d.entries(value)...)
		case lines[key.Value] != 0:
			d.failf(key, "%q is given twice, first on line %d", firstWord(key.Value), lines[key.Value])
		default:
			lines[key.Value], own = key.Line, append(own, entry{key, value})
		}
	}
	for _, e := range merged {
		if lines[e.key.Value] == 0 {
			lines[e.key.Value], own = e.key.Line, append(own, e)
		}
	}
	return own
}

func (d *document) setting(e entry, into layer, inCluster bool) {
	name := e.key.Value
	o, known := d.options[name]
	switch {
	case d.isFlagOnly(name):
		d.failf(e.key, "%s is a flag, not a setting: give --%s", name, name)
	case !known:
		allowed := d.names(func(o Option) bool { return o.perCluster || !inCluster })
		d.failf(e.key, "%s", unknown(name, append(allowed, "clusters")))
	case inCluster && !o.perCluster:
		d.failf(e.key, "%s holds for every cluster: move it to the top level", name)
	default:
		if texts := d.texts(o, e); len(texts) > 0 {
			into[name] = value{texts: texts, source: fromFile, origin: fmt.Sprintf("%s:%d: %s", d.Path(), e.key.Line, name)}
		}
	}
}

// texts returns a value as it would be typed after its flag, once for each item.
func (d *document) texts(o Option, e entry) (texts []string) {
	scalar := func(n *yaml.Node) string {
		n = d.dealias(n)
		switch {
		case isNull(n):
		case n.Kind != yaml.ScalarNode || !strings.HasPrefix(n.ShortTag(), "!!"):
			d.failf(e.key, "%s: want a plain value; put quotes around one that starts with a sign such as [ { or !", o.Name)
		case n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
			return strings.TrimRight(n.Value, "\n")
		default:
			return n.Value
		}
		return ""
	}
	switch n := d.dealias(e.value); {
	case n != nil && n.Kind == yaml.SequenceNode && o.isList():
		for _, item := range n.Content {
			texts = append(texts, scalar(item))
		}
	case n != nil && n.Kind == yaml.MappingNode && o.Shape == perTierShape:
		for _, tier := range d.entries(n) {
			texts = append(texts, tier.key.Value+"="+scalar(tier.value))
		}
	default:
		before := len(*d.problems)
		if text := scalar(n); len(*d.problems) == before {
			texts = []string{text}
		}
	}
	return texts
}

// explainSyntax adds the likely cause to the decoder's error, if that cause is hard to see in an editor.
func explainSyntax(data []byte, err error) string {
	// An unquoted password that starts with * is taken for an alias, which the error would name.
	reason := regexp.MustCompile(`anchor '.*`).ReplaceAllString(err.Error(), "anchor: put quotes around a value that starts with *")
	reason = strings.TrimPrefix(reason, "yaml: ")
	for i, line := range strings.Split(string(data), "\n") {
		switch start := strings.TrimLeft(line, " "); {
		case strings.HasPrefix(start, "\t") && strings.TrimSpace(start) != "":
			return fmt.Sprintf("%s; line %d is indented with a tab: use spaces", reason, i+1)
		case strings.HasPrefix(start, "```"):
			return fmt.Sprintf("%s; line %d is a Markdown fence: remove it", reason, i+1)
		case strings.HasPrefix(start, "//"):
			return fmt.Sprintf("%s; line %d starts with //: a comment starts with #", reason, i+1)
		case strings.Contains(line, "\u00a0"):
			return fmt.Sprintf("%s; line %d has a no-break space: type a plain one", reason, i+1)
		}
	}
	return reason
}
