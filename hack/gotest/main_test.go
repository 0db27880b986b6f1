package main

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

func TestRun(t *testing.T) {
	for name, c := range map[string]struct {
		body, noSkip string
		ok           bool
		want         string
	}{
		"pass":           {ok: true, want: "1 tests passed.\nNothing was skipped.\n"},
		"skip":           {body: `t.Log("noise"); t.Skip("x is missing")`, ok: true, want: "Skipped 1 because x is missing\n    scratch TestIt\n"},
		"forbidden skip": {body: `t.Skip("x is missing")`, noSkip: "1", want: "x is missing"},
		"failure":        {body: `t.Error("wrong answer")`, want: "wrong answer"},
		"crash":          {body: `go panic("boom"); select {}`, want: "panic: boom"},
		"build error":    {body: `nonsense()`, want: "undefined: nonsense"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			t.Setenv(tools.NoSkip, c.noSkip)
			source := "package scratch\nimport \"testing\"\nfunc TestIt(t *testing.T) {" + c.body + "}\n"
			if err := errors.Join(os.WriteFile("go.mod", []byte("module scratch\n"), 0o600), os.WriteFile("a_test.go", []byte(source), 0o600)); err != nil {
				t.Fatal(err)
			}
			var out strings.Builder
			if err := run(&out, []string{"-vet=off", "."}); (err == nil) != c.ok || !strings.Contains(out.String(), c.want) {
				t.Errorf("got error %v and:\n%s\nwant success %t and %q", err, &out, c.ok, c.want)
			}
		})
	}
}
