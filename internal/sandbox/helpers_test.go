package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// local is the member's own value of a key, or "" without one.
func local(t *testing.T, m *sandbox.Member, key string) string {
	t.Helper()
	response, err := m.Client().Get(t.Context(), key, clientv3.WithSerializable())
	sandboxtest.Must(t, err)
	if len(response.Kvs) == 0 {
		return ""
	}
	return string(response.Kvs[0].Value)
}

func wantLocal(t *testing.T, m *sandbox.Member, key, want string) {
	t.Helper()
	if got := local(t, m, key); got != want {
		t.Fatalf("%s has %s = %q, want %q", m.Name, key, got, want)
	}
}

func wantEverywhere(t *testing.T, c *sandbox.Cluster, key, want string) {
	t.Helper()
	sandboxtest.Must(t, c.WaitHealthy(t.Context()))
	for _, m := range c.Members() {
		wantLocal(t, m, key, want)
	}
}

func status(t *testing.T, m *sandbox.Member) *clientv3.StatusResponse {
	t.Helper()
	response, err := m.Status(t.Context())
	sandboxtest.Must(t, err)
	return response
}

func waitLeaderless(t *testing.T, m *sandbox.Member) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		if leader := status(t, m).Leader; leader != 0 {
			return fmt.Errorf("%s still follows %x", m.Name, leader)
		}
		return nil
	})
}

func wantTimeout(t *testing.T, after time.Duration, call func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), after)
	defer cancel()
	if err := call(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v, want a timeout", err)
	}
}
