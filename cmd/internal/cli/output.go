package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/rvobserver/rvobserver/cmd/internal/config"
)

// output is the -o flag.
type output struct {
	flags  config.Flags
	format string
}

func addOutput(set *pflag.FlagSet) *output {
	o := new(output)
	o.flags = config.Define(set, "Output", config.Option{
		Name: "output", Shorthand: "o", Parser: config.OneOf(&o.format, "table", "json"),
		Usage: "`format` of the answer: table or json (default table)",
	})
	return o
}

func (o *output) isJSON() (bool, error) {
	err := o.flags.Parse()
	return o.format == "json", err
}

// print writes to standard output. If that fails, the exit code must not be 0.
func (a *app) print(text string) {
	if _, err := io.WriteString(a.Stdout, text); err != nil {
		a.printError(err.Error())
		if a.exit == exitOK {
			a.exit = exitUnavailable
		}
	}
}

func (a *app) printJSON(document any) {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(document); err != nil {
		a.printError(err.Error())
		a.exit = exitUnavailable
	}
	a.print(b.String())
}

// printable escapes the characters that a terminal would interpret or hide.
func printable(text string) string {
	var b strings.Builder
	for _, r := range strings.ToValidUTF8(text, "\uFFFD") {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// table lays out rows under a header, without the columns that no row fills.
func table(header []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{header}, rows...) {
		for i, cell := range row {
			if slices.ContainsFunc(rows, func(row []string) bool { return row[i] != "" }) {
				fmt.Fprint(w, printable(cell), "\t")
			}
		}
		fmt.Fprintln(w)
	}
	w.Flush()
	var trimmed strings.Builder
	for line := range strings.Lines(b.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String() + "\n"
}

// seconds formats a duration, rounded for a table.
func seconds(s float64) string {
	d := time.Duration(s * float64(time.Second))
	switch {
	case d >= time.Second:
		return d.Round(100 * time.Millisecond).String()
	case d >= time.Millisecond:
		return d.Round(time.Millisecond).String()
	case d > 0:
		return "<1ms"
	}
	return "0s"
}

// terminalWidth is zero for anything but a terminal that can redraw a line.
func (a *app) terminalWidth(w io.Writer) int {
	f, ok := w.(*os.File)
	if !ok || a.Getenv("TERM") == "dumb" {
		return 0
	}
	width, _, err := term.GetSize(int(f.Fd()))
	if err == nil && width == 0 {
		return 80
	}
	return max(width, 0)
}

// asksForJSON reads the arguments itself, since parsing stops at the first bad flag.
func asksForJSON(args []string) bool {
	line := " " + strings.ToLower(strings.Join(args, " ")) + " "
	for _, form := range []string{"-o json", "-ojson", "-o=json", "--output json", "--output=json"} {
		if strings.Contains(line, " "+form+" ") {
			return true
		}
	}
	return false
}

func (a *app) printError(message string) {
	for line := range strings.SplitSeq(message, "\n") {
		fmt.Fprintln(a.Stderr, "rvobserver:", printable(line))
	}
}
