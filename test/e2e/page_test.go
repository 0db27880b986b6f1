//go:build e2e && linux

package e2e

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

var shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```")

// blockOf returns the one block of commands on a page of the manual that holds a text.
func blockOf(t *testing.T, page, text string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(checkout, "docs", page))
	sandboxtest.Must(t, err)
	var found []string
	for _, block := range shellBlock.FindAllStringSubmatch(string(content), -1) {
		if strings.Contains("\n"+block[1], text) {
			found = append(found, block[1])
		}
	}
	if len(found) != 1 {
		t.Fatalf("%d blocks of %s hold %q, want one", len(found), page, text)
	}
	return found[0]
}

// recipe returns commands of the operators' page.
func recipe(t *testing.T, text string) string {
	t.Helper()
	return blockOf(t, "upgrades.md", text)
}

// operate runs commands in the shell that the operators' page sets up on cp1, and shows their output.
func operate(t *testing.T, script string, also ...io.Writer) (output string, code int) {
	t.Helper()
	t.Logf("%s cp1# %s", time.Now().Format(time.TimeOnly), script)
	return cp1.try(recipe(t, "export RVOBSERVER_KUBEADM")+script, io.MultiWriter(append(also, t.Output())...))
}

// follow is operate for commands that must succeed.
func follow(t *testing.T, script string) string {
	t.Helper()
	output, code := operate(t, script)
	if code != 0 {
		t.Fatalf("exit %d", code)
	}
	return output
}

// refused is operate for commands that must fail, for the reason that a pattern matches.
func refused(t *testing.T, script, reason string) {
	t.Helper()
	if output, code := operate(t, script); code == 0 || !regexp.MustCompile(reason).MatchString(output) {
		t.Fatalf("exit %d, want a failure with %q", code, reason)
	}
}

// wantSound ends a scenario: every member is current, and the lock is free.
func wantSound(t *testing.T) {
	t.Helper()
	follow(t, "rvobserver check latest --timeout 2m --min-members apiserver=3")
	if output := follow(t, "rvobserver unlock cp1"); !strings.Contains(output, "the lock is free") {
		t.Fatal("the lock is still held")
	}
}
