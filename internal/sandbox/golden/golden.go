// Package golden holds a file that is made from the code to what the code gives now.
package golden

import (
	"flag"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the files that are made from the code")

// Header opens a page of the manual that is made from the code.
const Header = "<!-- Made from the code by `make generate`. -->\n"

// Check fails the test unless the file has that text. With -update it writes the file.
func Check(t *testing.T, path, text string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	saved, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(saved), text); diff != "" {
		t.Errorf("%s is out of date; if that is meant, run make generate (-saved +now):\n%s", path, diff)
	}
}
