package sandbox_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

func wantRevision(t *testing.T, m *sandbox.Member, want int64) {
	t.Helper()
	sandboxtest.Must(t, m.WaitHealthy(t.Context()))
	if got, err := m.Revision(t.Context()); err != nil || got != want {
		t.Fatalf("%s is at %d (%v), want %d", m.Name, got, err, want)
	}
}

func TestCorruption(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	sandboxtest.Put(t, c, "k", "true")
	pair, err := c.Member(0).Client().Txn(t.Context()).Then(clientv3.OpPut("a", "1"), clientv3.OpPut("b", "1")).Commit()
	sandboxtest.Must(t, err)
	m := sandboxtest.Follower(t, c)
	if m.AlterValue("k", "false") == nil {
		t.Fatal("altered a running member")
	}

	m.Stop()
	if m.AlterValue("absent", "false") == nil {
		t.Error("altered a key that was never written")
	}
	sandboxtest.Must(t, m.AlterValue("k", "false"))
	if lost, err := m.LoseLastRevision(); err != nil || lost != pair.Header.Revision {
		t.Fatalf("lost revision %d (%v), want %d", lost, err, pair.Header.Revision)
	}
	sandboxtest.Must(t, m.Start(t.Context()))

	wantLocal(t, m, "k", "false")
	wantLocal(t, m, "a", "")
	wantLocal(t, m, "b", "")
	wantLocal(t, sandboxtest.Leader(t, c), "k", "true")
	wantRevision(t, m, sandboxtest.Put(t, c, "later", "1")-1)
	wantLocal(t, m, "later", "1")
	if alarms := status(t, m).Errors; len(alarms) > 0 {
		t.Errorf("etcd noticed: %v", alarms)
	}
}

func TestRestore(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	m := c.Member(1)
	clusterID, memberID := c.ID, m.ID
	kept := sandboxtest.Put(t, c, "k", "kept")
	snapshot, err := c.Snapshot(t.Context())
	sandboxtest.Must(t, err)

	for _, bump := range []int64{0, 1000} {
		sandboxtest.Follower(t, c).Hold()
		lost := sandboxtest.Put(t, c, "k", "lost")
		sandboxtest.Must(t, c.Restore(t.Context(), snapshot, sandbox.RestoreOptions{BumpRevision: uint64(bump)}))
		wantEverywhere(t, c, "k", "kept")
		wantRevision(t, m, kept+bump)
		if header := status(t, m).Header; header.ClusterId != clusterID || header.MemberId != memberID {
			t.Errorf("the ids changed: %v", header)
		}
		want := rpctypes.ErrFutureRev
		if bump > 0 {
			want = rpctypes.ErrCompacted
		}
		if _, err := m.Client().Get(t.Context(), "k", clientv3.WithRev(lost)); !errors.Is(err, want) {
			t.Errorf("bump %d: a read of the lost revision gave %v, want %v", bump, err, want)
		}
	}
}

func TestCatchUpBySnapshot(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{ShortLog: true})
	m := sandboxtest.Follower(t, c)
	// A received snapshot replaces the database file. The link keeps the old one from being reused.
	db, old := filepath.Join(c.Dir, m.Name, "member", "snap", "db"), filepath.Join(c.Dir, "old.db")
	sandboxtest.Must(t, os.Link(db, old))

	m.Stop()
	revision := sandboxtest.Put(t, c, "k", "v")
	sandboxtest.Must(t, c.OutrunLog(t.Context()))
	sandboxtest.Must(t, m.Start(t.Context()))

	wantRevision(t, m, revision)
	before, beforeErr := os.Stat(old)
	after, afterErr := os.Stat(db)
	sandboxtest.Must(t, errors.Join(beforeErr, afterErr))
	if os.SameFile(before, after) {
		t.Error("it caught up from the log")
	}
}

func TestNoSpace(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Size: 2, QuotaBytes: 1 << 20})
	for name, raise := range map[string]func() error{
		"raised": func() error { return c.RaiseAlarm(t.Context(), c.Member(0), sandbox.NoSpace) },
		"filled": func() error { return c.FillQuota(t.Context()) },
	} {
		sandboxtest.Must(t, raise())
		if _, err := c.Put(t.Context(), "k", "refused"); !errors.Is(err, rpctypes.ErrNoSpace) {
			t.Errorf("%s: a put gave %v", name, err)
		}
		if len(status(t, c.Member(1)).Errors) == 0 {
			t.Errorf("%s: the status shows no alarm", name)
		}
		sandboxtest.Must(t, c.DisarmAlarms(t.Context()))
		sandboxtest.Put(t, c, "k", name)
		wantEverywhere(t, c, "k", name)
	}
}
