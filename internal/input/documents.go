package input

import (
	"bytes"
	"regexp"
	"unicode"
)

var (
	// bareVersion is a word that can only be meant as a version.
	bareVersion = regexp.MustCompile(`^(?:\d+|"\d+"|'\d+'|latest)(?:\s|$)`)
	// flowYAML starts as JSON does, but with no quotes around its first key. kubectl -o kyaml prints that.
	flowYAML = regexp.MustCompile(`^\{\s*[A-Za-z]\w*:\s`)
	// yamlEnd finds the next document, or the output of another command, which YAML might take for more keys.
	yamlEnd = regexp.MustCompile(`\n(?:---\s|\{|` + tableStart + `)`)
)

// eachDocument splits clean text into documents, each in whichever syntax it starts with.
// It hands over one at a time, so that the memory of each is free for the next.
func eachDocument(text []byte, manifest bool, read func(value) error) error {
	if err := refusePlainOutput(text, manifest); err != nil {
		return err
	}
	yamls := yamlReader{forms: inputForms}
	if manifest {
		yamls.forms = manifestForms
	}
	for at, line := 0, 1; ; {
		rest := bytes.TrimLeftFunc(text[at:], isSpace)
		if len(rest) == 0 {
			return nil
		}
		start := len(text) - len(rest)
		line += countLines(text[at:start])

		v := value{line: line, json: rest}
		var err error
		switch {
		case rest[0] == '{' && !flowYAML.Match(rest), rest[0] == '[':
			v, err = v.open()
		case v.isTable():
			v, err = v.openTable()
		case bareVersion.Match(rest):
			v.json = bytes.TrimSpace(bareVersion.Find(rest))
		default:
			// In YAML, the first line's indent counts.
			document := text[len(bytes.TrimRight(text[:start], " ")):]
			if end := yamlEnd.FindIndex(document); end != nil {
				document = document[:end[0]+1]
			}
			if err := yamls.read(document, line, read); err != nil {
				return err
			}
			at, line = start+len(bytes.TrimLeft(document, " ")), line+countLines(document)
			continue
		}
		if err == nil {
			err = read(v)
		}
		if err != nil {
			return err
		}
		at, line = start+len(v.json), line+countLines(v.json)
	}
}

func isSpace(r rune) bool { return unicode.IsSpace(r) || string(r) == byteOrderMark }

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }
