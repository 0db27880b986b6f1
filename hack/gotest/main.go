// Command gotest runs `go test` with its own arguments, and ends by listing the tests that were skipped,
// and why. With -v it prints the result of every test, but the output only of those that fail.
// With SANDBOX_NO_SKIP=1, a skip of any kind is a failure.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"

	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

func main() {
	if err := run(os.Stdout, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

func run(out io.Writer, args []string) error {
	cmd := exec.Command("go", append([]string{"test", "-json"}, args...)...)
	cmd.Stderr = os.Stderr
	events, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	r := newReport(out, slices.Contains(args, "-v"))
	readErr := r.read(events)
	testErr := cmd.Wait()
	r.summarize()
	if testErr != nil {
		return fmt.Errorf("go test: %w", testErr)
	}
	if len(r.skipped) > 0 && os.Getenv(tools.NoSkip) == "1" {
		return errors.New(tools.NoSkip + "=1 allows no skip")
	}
	return readErr
}
