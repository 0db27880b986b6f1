// Package compat holds the program to the interface that was released, as released.txt lists it.
// Additions pass. go_test.go does the same for the Go names that the manual shows.
package compat

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	sandboxtest.Must(t, err)
	return string(text)
}

// eachReleased checks every line of one kind in released.txt. check gets the words after the kind.
func eachReleased(t *testing.T, kind string, check func(words []string) error) {
	t.Helper()
	checked := 0
	for line := range strings.Lines(read(t, "released.txt")) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == kind {
			checked++
			if err := check(words[1:]); err != nil {
				t.Errorf("released, so it must keep working: %s%v", line, err)
			}
		}
	}
	if checked == 0 {
		t.Errorf("released.txt lists no %s", kind)
	}
}

// A listing is what the program has now, in the words of released.txt.
type listing map[string]bool

func (l listing) add(words ...string) { l[strings.Join(words, " ")] = true }

func (l listing) has(words []string) error {
	if !l[strings.Join(words, " ")] {
		return fmt.Errorf("it is not among the %d that there are now", len(l))
	}
	return nil
}
