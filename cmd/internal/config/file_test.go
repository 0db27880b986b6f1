package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"
)

const cleanFile = `endpoints: [a:1, b:2]
user: root
password: "0123"
timeout: 1500ms
quorum: etcd=2,apiserver=all
discover: false
clusters:
  east:
    endpoints: [c:3]
    cacert: /ca.crt
`

func savedForms(t testing.TB) map[string]string {
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(cleanFile, "\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	edit := func(old, new string) string { return strings.Replace(cleanFile, old, new, 1) }
	return map[string]string{
		"byte-order mark":  "\uFEFF" + cleanFile,
		"CRLF":             strings.ReplaceAll(cleanFile, "\n", "\r\n"),
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
		"document markers": "# settings\n---\n" + cleanFile + "---\n",
		"comma string":     edit("[a:1, b:2]", "a:1, b:2"),
		"block list":       edit("[a:1, b:2]", "\n- a:1\n- b:2"),
		"bare password":    edit(`"0123"`, "0123"),
		"block password":   edit(`"0123"`, "|\n  0123"),
		"bare seconds":     edit("1500ms", "1.5"),
		"quorum mapping":   edit("etcd=2,apiserver=all", "{etcd: 2, apiserver: all}"),
		"no":               edit("false", "No"),
		"empty list":       cleanFile + "resource: []\n",
		"merge key":        edit("cacert: /ca.crt", "<<: {cacert: /ca.crt, endpoints: other}"),
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := resolve(t, Serve, "", cleanFile)
	equal(t, want.Top.Password, "0123")
	for name, file := range savedForms(t) {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(want, resolve(t, Serve, "", file), cmpopts.IgnoreUnexported(Settings{})); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAnEmptyFileIsNotTakenForNoSettings(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.yaml")
	for text, refused := range map[string]bool{"": true, " \r\n": true, "# none\n": false} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, _, err := newLoader(t, Check, "--config "+path).Load(); (err != nil) != refused {
			t.Errorf("%q: got %v", text, err)
		}
	}
	if _, _, err := newLoader(t, Check, "--config "+os.DevNull).Load(); err != nil {
		t.Error(err)
	}
}

// FuzzSettings holds that any text is either refused, or gives settings that a service can run on.
func FuzzSettings(f *testing.F) {
	for _, file := range savedForms(f) {
		f.Add(file, "timeout", "2s")
	}
	f.Add("a: &a [*a]\nendpoints: *a\nclusters: &c {x: *c}", "quorum", "etcd=majority")
	f.Fuzz(func(t *testing.T, file, key, value string) {
		s, err := newLoader(t, Serve, "").Resolve([]byte(file), map[string]string{key: value})
		if err != nil {
			return
		}
		if s.Timeout <= 0 || s.Timeout > s.Service.MaxTimeout || s.MaxLag <= 0 || s.CanaryInterval < 0 || s.Service.MaxWaiting < 1 || len(s.Clusters) == 0 {
			t.Errorf("accepted %+v", s)
		}
		for name, c := range s.Clusters {
			for _, endpoint := range c.Endpoints {
				if endpoint == "" || strings.Contains(endpoint, "@") || name == "" {
					t.Errorf("accepted the endpoint %q of the cluster %q", endpoint, name)
				}
			}
		}
	})
}
