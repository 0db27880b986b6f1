package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	kubejson "k8s.io/apimachinery/pkg/util/json"
)

const (
	// maxChildren bounds the memory of one open value.
	maxChildren = 100 * MaxItems
	// maxNesting bounds lists within lists, since each level is scanned again.
	maxNesting = 20
	// maxCommas bounds the slices of a struct that a value is decoded into.
	maxCommas = 1_000_000
)

// value is a part of the input as JSON, with what decoding would lose: its line, and repeated keys.
// The zero value is one that is absent.
type value struct {
	key         string
	line, depth int
	json        []byte
	// yaml is the same value as it was written, if that was in YAML.
	yaml *yaml.Node
	// children are the members or elements, once the value is open.
	children []value
}

func (v value) isMapping() bool { return bytes.HasPrefix(v.json, []byte("{")) }
func (v value) isArray() bool   { return bytes.HasPrefix(v.json, []byte("[")) }
func (v value) isScalar() bool  { return !v.isMapping() && !v.isArray() }

// open splits a mapping or array into its children, and cuts off any text that follows it.
func (v value) open() (value, error) {
	if v.isScalar() || v.children != nil {
		return v, nil
	}
	if v.depth > maxNesting {
		return v, badInput("has nesting past the limit of %d levels of lists", maxNesting)
	}
	decoder := json.NewDecoder(bytes.NewReader(v.json))
	_, err := decoder.Token()
	for line, counted := v.line, 0; err == nil && decoder.More(); {
		if len(v.children) == maxChildren {
			return v, tooManyItems()
		}
		var key json.Token
		if v.isMapping() {
			if key, err = decoder.Token(); err != nil {
				break
			}
		}
		start := decoder.InputOffset()
		err = decoder.Decode(&skipped{})
		end := int(decoder.InputOffset())
		child := value{depth: v.depth + 1, json: bytes.TrimLeft(v.json[start:end], ":, \t\n")}
		line += countLines(v.json[counted : end-len(child.json)])
		counted = end - len(child.json)
		child.key, _ = key.(string)
		child.line = line
		v.children = append(v.children, child)
	}
	if err == nil {
		_, err = decoder.Token()
	}
	if err != nil {
		return v, v.syntaxError()
	}
	v.json = v.json[:decoder.InputOffset()]
	return v.withYAMLLines(), nil
}

// skipped lets the decoder check a value without building it.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

// syntaxError keeps only the place of the library's error, whose message may quote the input.
func (v value) syntaxError() error {
	bad, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(v.json, &skipped{}))
	switch {
	case !ok || int(bad.Offset) >= len(v.json):
		return badInput("ends in the middle of a JSON value: was the output cut short?")
	case strings.Contains(bad.Error(), "exceeded max depth"):
		return tooDeep()
	}
	return badLine(v.line+countLines(v.json[:bad.Offset-1]), "is not valid JSON: give the output as it was printed")
}

// get returns the last member with that key, as kubectl does.
func (v value) get(key string) value {
	for _, child := range slices.Backward(v.children) {
		if child.key == key {
			return child
		}
	}
	return value{line: v.line}
}

func (v value) has(key string) bool { return v.get(key).json != nil }

// text returns a scalar without quotes, so that a number keeps all its digits. Null and all else is empty.
func (v value) text() string {
	var text string
	if v.isScalar() && json.Unmarshal(v.json, &text) != nil {
		return string(v.json)
	}
	return text
}

// each opens and reads the elements of an array. Go prints an empty one as null.
func (v value) each(read func(value) error) error {
	if !v.isArray() && string(v.json) != "null" {
		return v.invalid("has something else where a list belongs")
	}
	v, err := v.open()
	for i := 0; i < len(v.children) && err == nil; i++ {
		var element value
		if element, err = v.children[i].open(); err == nil {
			err = read(element)
		}
	}
	return err
}

// decode fills a struct. A value that is absent leaves it as it is.
func (v value) decode(into any) error {
	if bytes.Count(v.json, []byte(",")) > maxCommas {
		return tooLarge{v.invalid("starts a value past the limit of %d commas", maxCommas)}
	}
	if v.json != nil && kubejson.Unmarshal(v.json, into) != nil {
		return v.invalid("starts a value with a field of the wrong type: a name such as 1 or no needs quotes")
	}
	return nil
}

// refuseRepeats refuses a repeated key of an open mapping, since one value would hide the other.
// If keys are given, it looks only at those.
func (v value) refuseRepeats(keys ...string) error {
	lines := map[string]int{}
	for _, child := range v.children {
		if !v.isMapping() || len(keys) > 0 && !slices.Contains(keys, child.key) {
			continue
		}
		if line, ok := lines[child.key]; ok {
			return child.invalid("repeats a key of line %d, so one value would be lost: give each key once", line)
		}
		lines[child.key] = child.line
	}
	return nil
}

func (v value) invalid(format string, args ...any) error {
	return badLine(v.line, fmt.Sprintf(format, args...))
}

func tooManyItems() error {
	return tooLarge{badInput("holds more than the limit of %d items: check it in parts", MaxItems)}
}
