package tools_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

func create(t *testing.T, path string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o700)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFindPrefersAssetsThenCheckoutThenPath(t *testing.T) {
	root := t.TempDir()
	create(t, filepath.Join(root, "go.mod"))
	t.Chdir(filepath.Dir(create(t, filepath.Join(root, "some", "package", "file.go"))))
	t.Setenv("KUBEBUILDER_ASSETS", filepath.Join(root, "assets"))
	t.Setenv("PATH", filepath.Join(root, "path"))

	if _, err := tools.Find("kubectl"); !errors.Is(err, tools.ErrMissing) || !strings.Contains(err.Error(), "make tools") {
		t.Errorf("with no kubectl: got %v, want ErrMissing and a remedy", err)
	}
	for _, dir := range []string{"path", ".tools/bin", "assets"} {
		want := create(t, filepath.Join(root, dir, "kubectl"))
		if got, err := tools.Find("kubectl"); got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

type recorder struct {
	testing.TB
	skipped, failed string
}

func (r *recorder) Skip(args ...any)                  { r.skipped = fmt.Sprint(args...) }
func (r *recorder) Fatalf(format string, args ...any) { r.failed = fmt.Sprintf(format, args...) }

func setShort(t *testing.T, short bool) {
	t.Helper()
	set := func(short bool) {
		if err := flag.Set("test.short", fmt.Sprint(short)); err != nil {
			t.Fatal(err)
		}
	}
	before := testing.Short()
	t.Cleanup(func() { set(before) })
	set(short)
}

func TestShortLeavesOutEvenAnInstalledProgram(t *testing.T) {
	t.Setenv("PATH", filepath.Dir(create(t, filepath.Join(t.TempDir(), "installed"))))
	for _, short := range []bool{false, true} {
		setShort(t, short)
		r := &recorder{TB: t}
		tools.Need(r, "installed")
		if (r.skipped != "") != short || r.failed != "" {
			t.Errorf("-short=%v: skipped with %q, failed with %q", short, r.skipped, r.failed)
		}
	}
}

func TestNeedSkipsUnlessForbidden(t *testing.T) {
	setShort(t, false)
	const name = "no-such-program"
	for setting, wantFailure := range map[string]bool{"": false, "1": true} {
		t.Setenv(tools.NoSkip, setting)
		r := &recorder{TB: t}
		tools.Need(r, name)
		if strings.Contains(r.failed, name) != wantFailure || strings.Contains(r.skipped, name) == wantFailure {
			t.Errorf("%s=%q: skipped with %q, failed with %q", tools.NoSkip, setting, r.skipped, r.failed)
		}
	}
}
