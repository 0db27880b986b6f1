package integration

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

var (
	markdownLink = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor  = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// linksOf lists the targets of the relative links in a text.
func linksOf(text string) (targets []string) {
	for _, match := range markdownLink.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
		if !strings.Contains(match[1], "://") {
			targets = append(targets, match[1])
		}
	}
	return targets
}

// anchorsOf names the headings as GitHub does, which numbers those that repeat.
func anchorsOf(text string) (anchors []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
		name := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		if n := seen[name]; n > 0 {
			anchors = append(anchors, fmt.Sprint(name, "-", n))
		} else {
			anchors = append(anchors, name)
		}
		seen[name]++
	}
	return anchors
}

func TestManualLinksResolve(t *testing.T) {
	files := os.DirFS(checkout)
	pages, err := fs.Glob(files, "docs/*.md")
	sandboxtest.Must(t, err)
	reference, err := fs.Glob(files, "docs/reference/*.md")
	sandboxtest.Must(t, err)
	pages = append(pages, reference...)
	_, index, _ := strings.Cut(readPage(t, "README.md"), "\n## Documentation\n")
	for _, page := range pages {
		if !slices.Contains(linksOf(index), page) {
			t.Errorf("%s is not in the README's index", page)
		}
	}
	for _, page := range append(pages, "README.md", "CHANGELOG.md") {
		for _, target := range linksOf(readPage(t, page)) {
			file, anchor, _ := strings.Cut(target, "#")
			file = path.Join(path.Dir(page), cmp.Or(file, path.Base(page)))
			if _, err := fs.Stat(files, file); err != nil {
				t.Errorf("%s links to %s: %v", page, target, err)
			} else if anchor != "" && !slices.Contains(anchorsOf(readPage(t, file)), anchor) {
				t.Errorf("%s links to %s, and there is no such heading", page, target)
			}
		}
	}
}
