package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// event is a line of `go test -json`.
type event struct {
	Action, Package, Test, Output string
	Elapsed                       float64
}

type testID struct{ pkg, name string }

func (id testID) String() string { return strings.TrimSpace(path.Base(id.pkg) + " " + id.name) }

type report struct {
	out     io.Writer
	verbose bool
	output  map[testID][]string // of the tests and packages that have no result yet
	passed  int
	failed  []testID
	skipped map[string][]testID // by reason
}

func newReport(out io.Writer, verbose bool) *report {
	return &report{out: out, verbose: verbose, output: map[testID][]string{}, skipped: map[string][]testID{}}
}

func (r *report) read(events io.Reader) error {
	lines := bufio.NewReader(events)
	for {
		line, err := lines.ReadBytes('\n')
		var e event
		if json.Unmarshal(line, &e) == nil {
			r.add(e)
		} else {
			fmt.Fprintf(r.out, "%s", line)
		}
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (r *report) add(e event) {
	id := testID{e.Package, e.Test}
	switch e.Action {
	case "build-output":
		fmt.Fprint(r.out, e.Output)
	case "output":
		if !strings.HasPrefix(e.Output, "=== ") {
			r.output[id] = append(r.output[id], e.Output)
		}
	case "fail":
		r.fail(id)
	case "pass", "skip":
		r.finish(id, e)
		delete(r.output, id)
	}
}

func (r *report) fail(id testID) {
	if id.name == "" {
		// After a crash or a timeout, the cause is in the output of tests that never got a result.
		for other := range r.output {
			if other.pkg == id.pkg && other != id {
				r.fail(other)
			}
		}
	}
	fmt.Fprint(r.out, strings.Join(r.output[id], ""))
	delete(r.output, id)
	r.failed = append(r.failed, id)
}

func (r *report) finish(id testID, e event) {
	switch {
	case id.name == "" && e.Action == "pass":
		fmt.Fprintf(r.out, "ok  \t%s\t%.3fs\n", id.pkg, e.Elapsed)
		return
	case id.name == "": // The package has no tests.
		return
	case e.Action == "pass":
		r.passed++
	default:
		reason := lastMessage(r.output[id])
		r.skipped[reason] = append(r.skipped[reason], id)
	}
	if r.verbose {
		fmt.Fprintf(r.out, "--- %s: %s (%.2fs)\n", strings.ToUpper(e.Action), id.name, e.Elapsed)
	}
}

// lastMessage returns the first line of what a test logged last.
func lastMessage(output []string) string {
	var last string
	for _, match := range regexp.MustCompile(`(?m)^\s+\S+\.go:\d+: (.*)`).FindAllStringSubmatch(strings.Join(output, ""), -1) {
		last = match[1]
	}
	return cmp.Or(last, "no reason given")
}

func (r *report) summarize() {
	fmt.Fprintf(r.out, "\n%d tests passed.\n", r.passed)
	if len(r.skipped) == 0 {
		fmt.Fprintln(r.out, "Nothing was skipped.")
	}
	for _, reason := range slices.Sorted(maps.Keys(r.skipped)) {
		r.list(fmt.Sprintf("Skipped %d because %s", len(r.skipped[reason]), reason), r.skipped[reason])
	}
	if len(r.failed) > 0 {
		r.list("Failed:", r.failed)
	}
}

func (r *report) list(heading string, tests []testID) {
	fmt.Fprintf(r.out, "\n%s\n", heading)
	for _, id := range tests {
		fmt.Fprintf(r.out, "    %s\n", id)
	}
}
