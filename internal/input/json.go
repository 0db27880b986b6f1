package input

import (
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/rvobserver/rvobserver/observer"
)

// jsonReader reads one JSON value, and moves its parser along to know the line.
type jsonReader struct {
	*parser
	text    string
	decoder *json.Decoder
	offset  int64
}

func (p *parser) json() (*node, error) {
	r := jsonReader{parser: p, text: p.rest, decoder: json.NewDecoder(strings.NewReader(p.rest))}
	r.decoder.UseNumber()
	n, err := r.value(0)
	r.syncParser()
	// The decoder's own messages quote the input.
	switch {
	case err == nil || errors.Is(err, observer.ErrInvalid):
		return n, err
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return nil, badInput("ends in the middle of a JSON value: was the output cut short?")
	case strings.Contains(err.Error(), "exceeded max depth"):
		return nil, tooDeep()
	}
	return nil, badLine(p.line, "is not valid JSON, or starts a value that is not: give the output as it was printed")
}

func (r *jsonReader) syncParser() {
	offset := r.decoder.InputOffset()
	r.advance(int(offset - r.offset))
	r.offset = offset
}

func (r *jsonReader) value(depth int) (*node, error) {
	if err := r.countNode(depth); err != nil {
		return nil, err
	}
	token, err := r.decoder.Token()
	if err != nil {
		return nil, err
	}
	r.syncParser()
	n := &node{line: r.line}
	switch token := token.(type) {
	case string:
		n.text = token
	case json.Number:
		n.text = token.String()
	case bool:
		n.text = strconv.FormatBool(token)
	case json.Delim:
		start := r.offset - 1
		n.shape = sequence
		read := r.value
		if token == '{' {
			n.shape, read = mapping, r.member
		}
		for r.decoder.More() {
			child, err := read(depth + 1)
			if err != nil {
				return nil, err
			}
			n.children = append(n.children, child)
		}
		_, err = r.decoder.Token()
		n.json = r.text[start:r.decoder.InputOffset()]
	}
	return n, err
}

func (r *jsonReader) member(depth int) (*node, error) {
	token, err := r.decoder.Token()
	if err != nil {
		return nil, err
	}
	r.syncParser()
	key, _ := token.(string)
	if next := strings.TrimLeft(r.rest, ": \t\n"); !r.keep(key) && next != "" && (next[0] == '{' || next[0] == '[') {
		if err := r.countNode(depth); err != nil {
			return nil, err
		}
		return &node{shape: opaque, key: key, line: r.line}, r.decoder.Decode(&skipped{})
	}
	n, err := r.value(depth)
	if err != nil {
		return nil, err
	}
	n.key = key
	return n, nil
}

// skipped lets the decoder check a value without building it.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }
