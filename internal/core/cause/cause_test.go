package cause_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/core/cause"
)

func TestWords(t *testing.T) {
	why := cause.New("%q: %s; use {expect=delete} or {key=}", cause.Private("{tier=etcd} %d"), io.EOF).Within("in %s, %s", "secrets")
	for to, want := range map[cause.Audience]string{
		cause.API:     `in secrets, "{tier=etcd} %d": EOF; use --expect delete (expect=delete) or --etcd-key (key=)`,
		cause.Command: `in secrets, "{tier=etcd} %d": EOF; use --expect delete or --etcd-key`,
		cause.Page:    `in secrets, "{tier=etcd} %d": EOF; use expect=delete or key=`,
		cause.Public:  `in secrets, "(withheld)": (withheld); use --expect delete (expect=delete) or --etcd-key (key=)`,
	} {
		if got := why.Words(to); got != want {
			t.Errorf("%q:\ngot  %s\nwant %s", to, got, want)
		}
	}
	if got := cause.New("use {hash=false}").Words(cause.Command); got != "use --hash=false" {
		t.Errorf("got %q for a switch", got)
	}
	if !errors.Is(why, io.EOF) {
		t.Error("the error among the particulars is lost")
	}
}

func read(t *testing.T, pattern string) (text string) {
	t.Helper()
	files, _ := filepath.Glob(pattern)
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		text += string(data)
	}
	return text
}

// go vet cannot see through of1 and of2.
func TestTemplatesHaveAVerbForEachArgument(t *testing.T) {
	definitions := regexp.MustCompile(`(?s)(\w+) += of(\d)(.*?")\)\n`).FindAllStringSubmatch(read(t, "*.go"), -1)
	if len(definitions) < 100 {
		t.Fatalf("found only %d causes", len(definitions))
	}
	for _, d := range definitions {
		if verbs := strings.Count(d[3], "%") + strings.Count(d[3], "cachePast"); strconv.Itoa(verbs) != d[2] {
			t.Errorf("%s has %d verbs for %s arguments", d[1], verbs, d[2])
		}
	}
}

// Scripts act on reasons, so the manual's table pins them.
func TestReasonsAreThoseOfTheManual(t *testing.T) {
	documented := map[string]bool{}
	for _, row := range regexp.MustCompile(`(?m)^\| \[.([a-z-]+).\]\(reference/messages`).FindAllStringSubmatch(read(t, "../../../docs/troubleshooting.md"), -1) {
		documented[row[1]] = true
	}
	for _, reason := range regexp.MustCompile(`Reason = "(.*)"`).FindAllStringSubmatch(read(t, "reason.go"), -1) {
		if !documented[reason[1]] {
			t.Errorf("%s is not in the manual", reason[1])
		}
		delete(documented, reason[1])
	}
	if len(documented) > 0 {
		t.Errorf("the manual has reasons that are gone: %v", documented)
	}
}

func TestFirstFew(t *testing.T) {
	for want, list := range map[string][]int{"": nil, "1, 2, 3": {1, 2, 3}, "1, 2, 3 and 2 more": {1, 2, 3, 4, 5}} {
		if got := cause.FirstFew(list); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
