package cause_test

import (
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/sandbox/golden"
)

const introduction = `# Messages

What rvobserver says of a server, under its reason. [Troubleshooting](../troubleshooting.md) says what to do for each.
An ellipsis stands for a name or a number.
`

const withoutReason = `
## Without a reason

These are about the answer as a whole: what a yes leaves out, a warning, the lock, or a question that cannot be asked.

`

// The page lists every cause that this package defines, so it is made from the source.
func TestReferenceOfMessages(t *testing.T) {
	byReason := map[string][]string{}
	verb := regexp.MustCompile(`%(\[\d\])?[.\d]*[a-z]`)
	for template, reason := range templates(t) {
		if text := cause.New(verb.ReplaceAllString(template, "…")).Words(cause.Command); strings.Trim(text, "… ") != "" {
			byReason[reason] = append(byReason[reason], "- `"+text+"`\n")
		}
	}
	list := func(reason string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(byReason[reason]))), "")
	}
	page := golden.Header + introduction
	for _, reason := range slices.Sorted(maps.Keys(byReason))[1:] {
		page += "\n## " + reason + "\n\n" + list(reason)
	}
	golden.Check(t, "../../../docs/reference/messages.md", page+withoutReason+list(""))
}

// templates returns the constant text of each call that makes a cause, with its reason.
func templates(t *testing.T) map[string]string {
	t.Helper()
	paths, _ := filepath.Glob("*.go")
	positions := token.NewFileSet()
	var files []*ast.File
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(positions, path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	// Constants need no imports, so the errors about those are ignored.
	info := types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
	_, _ = (&types.Config{Error: func(error) {}}).Check("cause", positions, files, &info)

	found := map[string]string{}
	for _, file := range files {
		for node := range ast.Preorder(file) {
			call, ok := node.(*ast.CallExpr)
			if !ok || !regexp.MustCompile(`^(of\d(\[.*\])?|New|\w+\.Within)$`).MatchString(types.ExprString(call.Fun)) {
				continue
			}
			texts := []string{""}
			for _, arg := range call.Args {
				if value := info.Types[arg].Value; value != nil && value.Kind() == constant.String {
					texts = append(texts, constant.StringVal(value))
				}
			}
			if n := len(texts); n > 1 {
				found[texts[n-1]] = texts[n-2]
			} else if len(call.Args) > 0 {
				t.Errorf("%v: its text is no constant, so the manual cannot list it", positions.Position(call.Pos()))
			}
		}
	}
	return found
}
