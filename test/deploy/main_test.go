//go:build linux

// Package deploy tests what is shipped in deploy/, and the built binary under the strain of production.
package deploy

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/certs"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// patient is the timeout of a question that should pass.
const patient = "60s"

// shipped returns the absolute path of a file of the checkout.
func shipped(t *testing.T, name string) string {
	t.Helper()
	root, err := tools.Checkout()
	sandboxtest.Must(t, err)
	return filepath.Join(root, name)
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	sandboxtest.Must(t, err)
	return string(data)
}

// write replaces a file in one step, as the kubelet does, and returns its path.
func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	sandboxtest.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	sandboxtest.Must(t, os.WriteFile(path+".new", []byte(text), 0o600))
	sandboxtest.Must(t, os.Rename(path+".new", path))
	return path
}

// selfMade issues a certificate from an authority of its own, and returns the settings that trust it.
func selfMade(t *testing.T, hosts ...string) (*certs.CA, certs.Pair, *tls.Config) {
	t.Helper()
	ca, err := certs.NewCA(t.TempDir())
	sandboxtest.Must(t, err)
	pair, err := ca.Issue(certs.Request{Name: "rvobserver", Hosts: hosts})
	sandboxtest.Must(t, err)
	return ca, pair, ca.ClientConfig()
}

// repeat calls work over and over from n goroutines, until stop is called or the test ends.
func repeat(t *testing.T, n int, work func(ctx context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for range n {
		running.Go(func() {
			for ctx.Err() == nil {
				work(ctx)
			}
		})
	}
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// differs returns nil if the report has the verdict, and the text in its message.
func differs(r observer.Report, verdict observer.Verdict, text string) error {
	if r.Verdict != verdict || !strings.Contains(r.Message, text) {
		return fmt.Errorf("got %s: %s\nwant %s, with %q", r.Verdict, r.Message, verdict, text)
	}
	return nil
}

func wantReport(t *testing.T, r observer.Report, verdict observer.Verdict, text string) {
	t.Helper()
	sandboxtest.Must(t, differs(r, verdict, text))
}

func wantResponse(t *testing.T, r harness.Response, status int, text string) {
	t.Helper()
	if r.Status != status || !strings.Contains(r.Body, text) {
		t.Fatalf("got %.500v\nwant HTTP %d, with %q", r, status, text)
	}
}
