// Package sandboxtest adapts package sandbox to tests: failures end the test, and clusters close with it.
//
// Members are embedded, unless the environment variable SANDBOX_ETCD lists etcd programs:
//
//	SANDBOX_ETCD=/opt/etcd-3.5/etcd,/opt/etcd-3.6/etcd go test ./...
package sandboxtest

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

// Patience is how long Eventually waits. It suits a machine that is short of CPU.
const Patience = time.Minute

// EtcdVariable lists etcd programs to run in place of embedded members.
const EtcdVariable = "SANDBOX_ETCD"

// Binaries lists the programs in EtcdVariable. Use it for a cluster that TestMain starts.
func Binaries() []string {
	var binaries []string
	for path := range strings.SplitSeq(os.Getenv(EtcdVariable), ",") {
		if path = strings.TrimSpace(path); path != "" {
			binaries = append(binaries, path)
		}
	}
	return binaries
}

// Start starts a cluster that closes when the test ends.
func Start(tb testing.TB, options sandbox.Options) *sandbox.Cluster {
	tb.Helper()
	if options.Binaries == nil {
		options.Binaries = Binaries()
	}
	c, err := sandbox.Start(tb.Context(), options)
	Must(tb, err)
	tb.Cleanup(c.Close)
	return c
}

// StartProcesses is Start for members that are processes of their own, and so show when they were started.
func StartProcesses(tb testing.TB, options sandbox.Options) *sandbox.Cluster {
	tb.Helper()
	tools.Long(tb)
	if options.Binaries = Binaries(); options.Binaries == nil {
		options.Binaries = []string{tools.Need(tb, "etcd")}
	}
	return Start(tb, options)
}

// Must ends the test on an error.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Put writes a key and returns the write's revision.
func Put(tb testing.TB, c *sandbox.Cluster, key, value string) int64 {
	tb.Helper()
	revision, err := c.Put(tb.Context(), key, value)
	Must(tb, err)
	return revision
}

// Delete deletes a key and returns the revision after it.
func Delete(tb testing.TB, c *sandbox.Cluster, key string) int64 {
	tb.Helper()
	revision, err := c.Delete(tb.Context(), key)
	Must(tb, err)
	return revision
}

// Leader returns the leader.
func Leader(tb testing.TB, c *sandbox.Cluster) *sandbox.Member {
	tb.Helper()
	m, err := c.Leader(tb.Context())
	Must(tb, err)
	return m
}

// Follower returns a follower without a fault, once it has applied every write so far.
func Follower(tb testing.TB, c *sandbox.Cluster) *sandbox.Member {
	tb.Helper()
	m, err := c.Follower(tb.Context())
	Must(tb, err)
	Must(tb, m.WaitHealthy(tb.Context()))
	return m
}

// Damage stops a member once it has applied every write so far, has edit change its database, and starts it again.
func Damage(tb testing.TB, m *sandbox.Member, edit func() error) {
	tb.Helper()
	Must(tb, m.WaitHealthy(tb.Context()))
	m.Stop()
	Must(tb, edit())
	Must(tb, m.Start(tb.Context()))
}

// Fill writes so many keys, a hundred at a revision.
func Fill(tb testing.TB, c *sandbox.Cluster, keys int, entry func(i int) (key, value string)) {
	tb.Helper()
	leader := Leader(tb, c).Client()
	for i := 0; i < keys; {
		var puts []clientv3.Op
		for ; i < keys && len(puts) < 100; i++ {
			puts = append(puts, clientv3.OpPut(entry(i)))
		}
		Eventually(tb, func() error {
			_, err := leader.Txn(tb.Context()).Then(puts...).Commit()
			return err
		})
	}
}

// AddReader adds a user with a password, who may read every key and is not root.
func AddReader(tb testing.TB, c *sandbox.Cluster) sandbox.User {
	tb.Helper()
	ctx, root, user := tb.Context(), Leader(tb, c).Client(), sandbox.User{Name: "reader", Password: rand.Text()}
	must := func(_ any, err error) { Must(tb, err) }
	must(root.RoleAdd(ctx, user.Name))
	must(root.RoleGrantPermission(ctx, user.Name, "\x00", "\x00", clientv3.PermissionType(clientv3.PermRead)))
	must(root.UserAdd(ctx, user.Name, user.Password))
	must(root.UserGrantRole(ctx, user.Name, user.Name))
	Must(tb, c.WaitHealthy(ctx))
	return user
}

// LoseWrite puts /app/lost, and returns a follower that has lost that write and runs again.
func LoseWrite(tb testing.TB, c *sandbox.Cluster) *sandbox.Member {
	tb.Helper()
	m := Follower(tb, c)
	Must(tb, TryLoseWrite(tb.Context(), c, m))
	return m
}

// TryLoseWrite is LoseWrite for a given member. Any goroutine may call it.
func TryLoseWrite(ctx context.Context, c *sandbox.Cluster, m *sandbox.Member) error {
	revision, err := c.Put(ctx, "/app/lost", "1")
	if err := errors.Join(err, m.WaitRevision(ctx, revision)); err != nil {
		return err
	}
	m.Stop()
	_, err = m.LoseLastRevision()
	return errors.Join(err, m.Start(ctx))
}

// Eventually repeats check until it returns nil. After Patience it ends the test with the last error.
func Eventually(tb testing.TB, check func() error) {
	tb.Helper()
	deadline := time.Now().Add(Patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			tb.Fatalf("still failing after %s: %v", Patience, err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}
