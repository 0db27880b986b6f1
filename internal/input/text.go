package input

import (
	"bytes"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\uFEFF"

// startsWith matches a line that starts with any of the patterns.
func startsWith(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile(`^(?:` + strings.Join(patterns, "|") + `)`)
}

// What kubectl, helm, etcdctl and curl print around, or in place of, a document.
var (
	noiseLine = startsWith(`#`, `//`, `\$ `, "```", `(?:Warning|warning|WARNING): `, `Flag --\S+ has been deprecated`,
		`[IWE]\d{4} \d\d:\d\d:\d\d`, `\{"level":"\w+","ts":`, `level=(?:DEBUG|INFO|WARN) msg=`,
		// Helm prints these for an OCI chart, and the last five if its version has a plus sign.
		`Pulled: \S+\s*$`, `Digest: sha\d+:`, `[\w.:/@-]+ contains an underscore\.`, `OCI artifact references `,
		`storing semantic versions, `, `an underscore \(_\) in `, `a plus \(\+\) when pulling `)
	failureLine = startsWith(`Error from server`, `[Ee]rror: `, `error (?:validating|parsing|when) `,
		`The .* is invalid`, `resource mapping not found`, `unable to (?:recognize|decode) `, `No resources found`,
		`The connection to the server`, `Unable to connect`, `level=ERROR msg=`, `panic: `, `curl: \(\d+\) `)
	droppedField = startsWith(`Warning: unknown field `,
		`[IW]\d{4} .* warnings\.go:\d+\] (?:"Warning: )?unknown field `)
	beingDeleted = startsWith(`Warning: Detected changes to resource \S+ which is currently being deleted`)
	kubectlPlain = startsWith(`[a-z][a-z0-9.-]*(?:/\S*[^\s:]| "[^"]+")(?: [a-z][a-z -]*(?:\(.*\))?)?\s*$`,
		`(?:NAME|NAMESPACE|EVENT)\s`, `Name:\s\s`)
	etcdctlPlain = startsWith(`(?:OK|SUCCESS|FAILURE)\s*$`)
	httpSuccess  = startsWith(`HTTP/[\d.]+ [0-3]\d\d\b`)
	httpFailure  = startsWith(`HTTP/[\d.]+ [4-9]\d\d\b`)
	httpHeader   = startsWith(`[\w-]+: `)
	curlTrace    = startsWith(`\* `, `> [A-Z]+ /`, `< HTTP/`)
	// continuedLog matches the further lines of a log entry of kubectl -v that ends in "=<".
	continuedLog = startsWith(`\t`, ` >`)
	colour       = regexp.MustCompile(`\x1b\[[\d;]*m`)
)

// Files that were joined have byte-order marks at the start of a line. One within a line may be part of a value.
var lineEnds = strings.NewReplacer("\r\n"+byteOrderMark, "\n", "\n"+byteOrderMark, "\n", "\r\n", "\n", "\r", "\n")

// clean returns the input as UTF-8, with warnings, logs, HTTP headers, comments and Markdown fences as empty lines.
// It refuses an input with a line which shows that not everything was written.
func clean(data []byte, deleting bool) ([]byte, error) {
	// kubectl decodes a file in the same way. The decoder replaces what it cannot read, and does not fail.
	text, _, _ := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(data))
	if strings.Contains(text, "\x00") {
		return nil, badInput("is not text, or is UTF-16 without a byte-order mark: save it as UTF-8")
	}
	kept := make([]byte, 0, len(text)+1)
	number := 0
	var inHeaders, inLog bool
	for line := range strings.Lines(lineEnds.Replace(text)) {
		number++
		if line = strings.TrimSuffix(line, "\n"); strings.Contains(line, "\x1b") {
			line = colour.ReplaceAllString(line, "")
		}
		if problem := failureIn(line, deleting); problem != "" {
			return nil, badLine(number, problem)
		}
		inLog = inLog && continuedLog.MatchString(line)
		inHeaders = inHeaders && httpHeader.MatchString(line) || httpSuccess.MatchString(line)
		switch {
		case inLog || inHeaders:
		case noiseLine.MatchString(line):
			inLog = strings.HasSuffix(line, "=<")
		default:
			kept = append(kept, line...)
		}
		kept = append(kept, '\n')
	}
	return kept, nil
}

func failureIn(line string, deleting bool) (problem string) {
	switch {
	case strings.HasPrefix(line, "  % Total "):
		return "is curl's progress meter: add -s"
	case line == "" || line[0] == ' ':
	case failureLine.MatchString(line):
		return "is an error from the command that printed the input, so not everything was written"
	case httpFailure.MatchString(line):
		return "is the status of a request that failed, so not everything was written"
	case droppedField.MatchString(line):
		return "warns that the server dropped an unknown field, so not everything was written"
	case beingDeleted.MatchString(line) && !deleting:
		return "warns that an object is being deleted, so it will not stay: apply it again once it has gone"
	case curlTrace.MatchString(line):
		return "is curl's trace: leave out -v, or keep standard error out of the input"
	}
	return ""
}

// refusePlainOutput names the flag that is missing from a command which printed for people.
func refusePlainOutput(text []byte, manifest bool) error {
	const noVersion = "is kubectl's plain output, which has no version: add -o json"
	number := 0
	for line := range bytes.Lines(text) {
		number++
		switch line = bytes.TrimRight(line, " \n"); {
		case len(line) == 0 || line[0] == ' ':
		case etcdctlPlain.Match(line):
			return badLine(number, "is etcdctl's plain output, which has no version: add -w json")
		case !kubectlPlain.Match(line):
		case bytes.HasSuffix(line, []byte("dry run)")):
			return badLine(number, "is from a dry run, so nothing was written")
		case manifest:
			return badLine(number,
				"is kubectl's plain output: add -o name, and give names and manifests in separate files")
		case kindAndName.Match(line):
			return badLine(number, noVersion+", or ask for the objects as they stand with check latest -f")
		default:
			return badLine(number, noVersion+" (after kubectl delete, ask for latest)")
		}
	}
	return nil
}
