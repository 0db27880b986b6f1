// Package kubetest is package kube for tests: its helpers skip when a program is missing, fail the
// test on an error, and clean up after it.
package kubetest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

// patience is generous because replicas start slowly on a busy machine.
const patience = 3 * time.Minute

// Start runs ready replicas until the test ends. If it fails, the end of each replica's log is shown.
func Start(t testing.TB, options kube.Options) *kube.Cluster {
	t.Helper()
	tools.Need(t, "kube-apiserver")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cluster, err := kube.Start(ctx, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			for _, r := range cluster.Replicas {
				t.Logf("log of %s ends:\n%s", r.Addr, r.LogTail())
			}
		}
		cluster.Close()
	})
	return cluster
}

// Restart stops the replica if it runs, starts it again on its port, and waits until it is ready.
func Restart(t testing.TB, r *kube.Replica) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := r.Restart(ctx); err != nil {
		t.Fatal(err)
	}
}

// Kubectl runs the real kubectl against the replica as kube.Admin, and returns its standard output.
func Kubectl(t testing.TB, r *kube.Replica, stdin string, args ...string) string {
	t.Helper()
	tools.Need(t, "kubectl")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd, err := r.Kubectl(ctx, args...)
	if err != nil {
		t.Fatal(err)
	}
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("kubectl %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(stdout)
}

// eventually fails the test unless try succeeds in time.
func eventually(t testing.TB, what string, try func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	sandboxtest.Eventually(t, func() error {
		if err := try(ctx); err != nil {
			return fmt.Errorf("waiting until %s: %w", what, err)
		}
		return nil
	})
}
