package input

import (
	"bytes"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

const byteOrderMark = "\uFEFF"

// decode returns the input as UTF-8 with LF line ends, and no byte-order marks or colours.
func decode(data []byte) string {
	if order, ok := utf16Order(data); ok {
		// The decoder replaces what it cannot read, and does not fail.
		data, _ = unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(data)
	}
	// Each byte of invalid UTF-8, as from a legacy code page, becomes U+FFFD, as it does when kubectl reads JSON.
	text := strings.Map(func(r rune) rune { return r }, string(data))
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	// Concatenated files have byte-order marks in the middle. One within a line may be part of a value.
	text = strings.ReplaceAll(strings.TrimLeft(text, byteOrderMark), "\n"+byteOrderMark, "\n")
	if strings.Contains(text, "\x1b") {
		text = colour.ReplaceAllString(text, "")
	}
	return text
}

// utf16Order detects UTF-16 by the byte-order mark or, without one, by the first character, which is ASCII in every input.
func utf16Order(data []byte) (order unicode.Endianness, ok bool) {
	switch {
	case len(data) < 2:
		return order, false
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}), data[0] != 0 && data[1] == 0:
		return unicode.LittleEndian, true
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}), data[0] == 0 && data[1] != 0:
		return unicode.BigEndian, true
	}
	return order, false
}

// startsWith matches a line that starts with any of the patterns.
func startsWith(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile(`^(?:` + strings.Join(patterns, "|") + `)`)
}

// What kubectl, helm, etcdctl and curl print around, or in place of, a document. All but curl's meter start in the first column.
var (
	noiseLine = startsWith(`#`, `//`, `\$ `, "```", `(?:Warning|warning|WARNING): `, `Flag --\S+ has been deprecated`,
		`[IWE]\d{4} \d\d:\d\d:\d\d`, `\{"level":"\w+","ts":`, `level=(?:DEBUG|INFO|WARN) msg=`,
		// Helm prints these for an OCI chart, and the last five if its version has a plus sign.
		`Pulled: \S+\s*$`, `Digest: sha\d+:`, `[\w.:/@-]+ contains an underscore\.`, `OCI artifact references `,
		`storing semantic versions, `, `an underscore \(_\) in `, `a plus \(\+\) when pulling `)
	failureLine = startsWith(`Error from server`, `[Ee]rror: `, `error (?:validating|parsing|when) `, `The .* is invalid`,
		`resource mapping not found`, `unable to (?:recognize|decode) `, `The connection to the server`, `Unable to connect`,
		`No resources found`, `level=ERROR msg=`, `panic: `, `curl: \(\d+\) `)
	droppedField = startsWith(`Warning: unknown field `, `[IW]\d{4} .* warnings\.go:\d+\] (?:"Warning: )?unknown field `)
	beingDeleted = startsWith(`Warning: Detected changes to resource \S+ which is currently being deleted`)
	kubectlPlain = regexp.MustCompile(`^(?:[a-z][a-z0-9.-]*(?:/\S*[^\s:]| "[^"]+")(?: [a-z][a-z -]*(?:\(.*\))?)?\s*$|(?:NAME|NAMESPACE|EVENT)\s|Name:\s\s)`)
	etcdctlPlain = regexp.MustCompile(`^(?:OK|SUCCESS|FAILURE)\s*$`)
	httpStatus   = regexp.MustCompile(`^HTTP/[\d.]+ (\d)\d\d\b`)
	httpHeader   = regexp.MustCompile(`^[\w-]+: `)
	curlTrace    = regexp.MustCompile(`^(?:\* |> [A-Z]+ /|< HTTP/)`)
	colour       = regexp.MustCompile(`\x1b\[[\d;]*m`)
)

// refuseFailures looks for a line which shows that not everything was written. It comes before any other complaint,
// since the output of a command that failed has other faults too.
func refuseFailures(text string, deleting bool) error {
	number := 0
	for line := range strings.Lines(text) {
		switch number++; {
		case line[0] <= ' ':
		case failureLine.MatchString(line):
			return badLine(number, "is an error from the command that printed the input, so not everything was written")
		case droppedField.MatchString(line):
			return badLine(number, "warns that the server dropped an unknown field, so not everything was written")
		case beingDeleted.MatchString(line) && !deleting:
			return badLine(number, "warns that an object is being deleted, so it will not stay: apply it again once it has gone")
		}
	}
	return nil
}

// dropNoise blanks warnings, logs, HTTP headers, comments and Markdown fences, keeping the line numbers.
// It refuses a request that failed, and output in a form that cannot be checked.
func dropNoise(text string, manifest bool) (string, error) {
	var kept strings.Builder
	kept.Grow(len(text))
	number := 0
	var inHeaders, inLog bool
	for line := range strings.Lines(text) {
		number++
		bare := strings.TrimSuffix(line, "\n")
		// A log entry of kubectl -v goes on over indented lines if it ends in "=<".
		inLog = inLog && (strings.HasPrefix(bare, "\t") || strings.HasPrefix(bare, " >"))
		inHeaders = inHeaders && httpHeader.MatchString(bare)
		switch {
		case inLog || inHeaders:
			line = "\n"
		case strings.HasPrefix(bare, "  % Total "):
			return "", badLine(number, "is curl's progress meter: add -s")
		case bare == "" || bare[0] == ' ':
		case noiseLine.MatchString(bare):
			line, inLog = "\n", strings.HasSuffix(bare, "=<")
		case httpStatus.MatchString(bare):
			if httpStatus.FindStringSubmatch(bare)[1] >= "4" {
				return "", badLine(number, "is the status of a request that failed, so not everything was written")
			}
			line, inHeaders = "\n", true
		case curlTrace.MatchString(bare):
			return "", badLine(number, "is curl's trace: leave out -v, or keep standard error out of the input")
		case strings.HasSuffix(bare, "dry run)") && kubectlPlain.MatchString(bare):
			return "", badLine(number, "is from a dry run, so nothing was written")
		case kubectlPlain.MatchString(bare) && manifest:
			return "", badLine(number, "is kubectl's plain output: add -o name, and give names and manifests in separate files")
		case IsKindAndName(strings.TrimSpace(bare)) && kubectlPlain.MatchString(bare):
			return "", badLine(number, "is kubectl's plain output, which has no version: add -o json, or ask for the objects as they stand with check latest -f")
		case kubectlPlain.MatchString(bare):
			return "", badLine(number, "is kubectl's plain output, which has no version: add -o json (after kubectl delete, ask for latest)")
		case etcdctlPlain.MatchString(bare):
			return "", badLine(number, "is etcdctl's plain output, which has no version: add -w json")
		}
		kept.WriteString(line)
	}
	return kept.String(), nil
}
