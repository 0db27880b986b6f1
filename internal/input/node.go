package input

import (
	"fmt"
	"slices"
	"strings"
)

type shape uint8

const (
	scalar shape = iota // null is the empty scalar
	mapping
	sequence
	table  // one response of etcdctl -w fields
	opaque // a mapping or sequence that cannot affect a claim, and was not kept
)

// node is a value of the input, whatever its syntax. Unlike a map it keeps
// repeated keys, and numbers stay text. A nil node reads as empty.
type node struct {
	shape shape
	line  int
	key   string
	text  string
	// json is the whole value, its opaque parts included. YAML has it only for the objects of a manifest.
	json     string
	children []*node
}

// isRelevant reports whether a mapping or sequence under this key can affect a claim.
func isRelevant(key string) bool {
	switch key {
	case "metadata", "finalizers", "items", "details", "object", "rows", "stopping", "header", "kvs":
		return true
	}
	return strings.HasPrefix(key, "response") || strings.HasPrefix(key, "Response")
}

func (n *node) elements() []*node {
	if n == nil {
		return nil
	}
	return n.children
}

func (n *node) get(key string) *node {
	for _, child := range n.elements() {
		if child.key == key {
			return child
		}
	}
	return nil
}

func (n *node) has(key string) bool { return n.get(key) != nil }

func (n *node) textOf(key string) string {
	if child := n.get(key); child != nil {
		return child.text
	}
	return ""
}

// isList also accepts null, which is how Go prints an empty list.
func (n *node) isList() bool { return n.shape == sequence || n.shape == scalar && n.text == "" }

func (n *node) each(read func(*node) error) error {
	if !n.isList() {
		return n.invalid("has something else where a list belongs")
	}
	for _, child := range n.children {
		if err := read(child); err != nil {
			return err
		}
	}
	return nil
}

// only returns a mapping without its other keys.
func (n *node) only(keys ...string) *node {
	kept := slices.DeleteFunc(slices.Clone(n.elements()), func(child *node) bool { return !slices.Contains(keys, child.key) })
	return &node{shape: mapping, children: kept}
}

// checkUniqueKeys refuses a mapping with a repeated key, where one value would hide the other.
func (n *node) checkUniqueKeys() error {
	if n == nil || n.shape != mapping {
		return nil
	}
	lines := make(map[string]int, len(n.children))
	for _, child := range n.children {
		if line, ok := lines[child.key]; ok {
			return child.invalid("repeats a key of line %d, so one value would be lost: give each key once", line)
		}
		lines[child.key] = child.line
	}
	return nil
}

func (n *node) invalid(format string, args ...any) error {
	return badLine(n.line, fmt.Sprintf(format, args...))
}
