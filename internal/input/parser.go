package input

import (
	"errors"
	"regexp"
	"strings"
	"unicode"
)

const (
	// maxDepth leaves room for the schemas of the largest CRDs.
	maxDepth = 200
	// maxNodes bounds the values that are kept; an item takes about twenty.
	maxNodes = 100 * MaxItems
)

// bareVersion is a word that can only be meant as a version.
var bareVersion = regexp.MustCompile(`^(?:\d+|"\d+"|'\d+'|latest)(?:\s|$)`)

// flowYAML starts as JSON does, but with no quotes around its first key. kubectl -o kyaml prints that.
var flowYAML = regexp.MustCompile(`^\{\s*[A-Za-z]\w*:\s`)

var errNotFields = errors.New("not the fields of a question")

// parser splits text into documents, each in whichever syntax it starts with.
type parser struct {
	rest  string
	line  int
	nodes int
	// keep reports whether the mapping or sequence under a key is needed.
	keep func(key string) bool
	// manifest says that a person may have written the text, and no tool printed it.
	manifest bool
}

// parse reads output with versions. Of a manifest it reads only enough to tell it from the fields of a question.
func parse(data []byte, manifest bool) (documents []*node, _ error) {
	text := decode(data)
	if err := refuseFailures(text, false); err != nil {
		return nil, err
	}
	err := parseText(text, parser{keep: isRelevant}, func(n *node) error {
		if documents = append(documents, n); manifest && !holdsFields(n) {
			return errNotFields
		}
		return nil
	})
	if err == nil && len(documents) == 0 {
		return nil, badInput("is empty, so nothing was written: did the command that should print it fail? Want %s", inputForms)
	}
	return documents, err
}

// parseText hands over one document at a time, so that the memory of each is free for the next.
func parseText(text string, p parser, read func(*node) error) error {
	text, err := dropNoise(text, p.manifest)
	if err != nil {
		return err
	}
	p.rest, p.line = text, 1
	for p.skipSpace(); p.rest != ""; p.skipSpace() {
		var n *node
		switch {
		case p.rest[0] == '{' && !flowYAML.MatchString(p.rest) || p.rest[0] == '[':
			n, err = p.json()
		case strings.HasPrefix(p.rest, `"ClusterID" : `):
			n, err = p.table()
		case bareVersion.MatchString(p.rest):
			n, err = &node{line: p.line, text: bareVersion.FindString(p.rest)}, p.countNode(0)
			p.advance(len(n.text))
		default:
			// In YAML, the first line's indent counts.
			before := text[:len(text)-len(p.rest)]
			p.rest = text[len(strings.TrimRight(before, " ")):]
			err = p.yaml(read)
		}
		if err == nil && n != nil {
			err = read(n)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// forms says what the text should have been.
func (p *parser) forms() string {
	if p.manifest {
		return manifestForms
	}
	return inputForms
}

func (p *parser) advance(bytes int) {
	p.line += strings.Count(p.rest[:bytes], "\n")
	p.rest = p.rest[bytes:]
}

func (p *parser) skipSpace() {
	isSpace := func(r rune) bool { return unicode.IsSpace(r) || string(r) == byteOrderMark }
	p.advance(len(p.rest) - len(strings.TrimLeftFunc(p.rest, isSpace)))
}

// countNode counts one more node, and enforces maxNodes and maxDepth.
func (p *parser) countNode(depth int) error {
	p.nodes++
	if p.nodes > maxNodes {
		return tooLarge{badInput("holds more values than fit in the limit of %d items: check it in parts", MaxItems)}
	}
	if depth > maxDepth {
		return tooDeep()
	}
	return nil
}

func tooDeep() error { return badInput("has nesting past the limit of %d levels", maxDepth) }
