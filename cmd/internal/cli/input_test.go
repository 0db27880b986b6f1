//go:build unix

package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

const oneManifest = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"

// agreeableService says yes to one item, and gives the query as its message.
func agreeableService(t *testing.T) string {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprintf(w, `{"ok":true,"verdict":"observed","message":%q,"items":[{"ok":true,"verdict":"observed"}]}`, r.URL.RawQuery)
	}))
	t.Cleanup(s.Close)
	return " -o json --server " + s.URL
}

func TestANamedPipe(t *testing.T) {
	server, pipe := agreeableService(t), filepath.Join(t.TempDir(), "x.yaml")
	sandboxtest.Must(t, syscall.Mkfifo(pipe, 0o600))
	run(t, "check latest -f "+filepath.Dir(pipe)+server).expect(t, 2, "x.yaml is not a regular file")

	written := make(chan error, 1)
	go func() { written <- os.WriteFile(pipe, []byte(oneManifest), 0o600) }()
	run(t, "check latest -f "+pipe+server).expect(t, 0)
	sandboxtest.Must(t, <-written)
}

func TestAFolderWithoutManifestsIsNotMentioned(t *testing.T) {
	server, dir := agreeableService(t), filepath.Dir(writeFile(t, "a.yaml", oneManifest))
	sandboxtest.Must(t, os.MkdirAll(filepath.Join(dir, "more", "deep"), 0o700))
	for _, name := range []string{"notes.md", "b.yaml"} {
		sandboxtest.Must(t, os.WriteFile(filepath.Join(dir, "more", "deep", name), nil, 0o600))
		r := run(t, "check latest -f "+dir+server).expect(t, 0).report(t)
		if strings.Contains(r.Message, "more was left out") != (name == "b.yaml") || len(r.Warnings) > 0 {
			t.Errorf("with %s: %s, and the warnings %q", name, r.Message, r.Warnings)
		}
	}
}

func TestServedIsSentOnlyIfGiven(t *testing.T) {
	server := agreeableService(t)
	for flag, want := range map[string]string{"": "", "--served": "served=true", "--served=false": "served=false"} {
		query := run(t, "check latest cm/a "+flag+server).expect(t, 0).report(t).Message
		if !strings.Contains(query, want) || strings.Contains(query, "served") != (want != "") {
			t.Errorf("%q sent %s", flag, query)
		}
	}
}

func TestAnInputPastTheLimit(t *testing.T) {
	path := writeFile(t, "large.json", "")
	sandboxtest.Must(t, os.Truncate(path, maxInputBytes+1))
	run(t, "check latest -f "+path).expect(t, 2, "limit of 48 MiB: check it in parts\n")
}
