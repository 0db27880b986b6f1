//go:build linux

package integration

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

// operator runs the binary with the connection flags of one cluster.
type operator []string

func (o operator) command(line string, more ...string) harness.Command {
	return harness.Command{Args: slices.Concat(strings.Fields(line), o, more)}
}

// want runs a command line that has no quoting, with more after the connection flags.
func (o operator) want(t *testing.T, line string, exit int, says string, more ...string) harness.Result {
	t.Helper()
	return wantEnd(t, o.command(line, more...).Run(t), exit, says)
}

// wantSoon is want for a no that only the deadline brings. A busy machine may get another no in so short a time,
// so each try gets more.
func (o operator) wantSoon(t *testing.T, line, says string) {
	t.Helper()
	timeout := time.Second
	sandboxtest.Eventually(t, func() error {
		timeout *= 2
		r := o.command(line, "--timeout", timeout.String()).Run(t)
		if r.Exit == 0 {
			t.Fatalf("want a no with %q: %v", says, r)
		} else if r.Exit != 1 || !strings.Contains(r.Stdout+r.Stderr, says) {
			return fmt.Errorf("want exit 1 with %q: %v", says, r)
		}
		return nil
	})
}

func wantEnd(t *testing.T, r harness.Result, exit int, says string) harness.Result {
	t.Helper()
	if r.Exit != exit || !strings.Contains(r.Stdout+r.Stderr, says) {
		t.Fatalf("want exit %d with %q: %v", exit, says, r)
	}
	return r
}

// job is a lock whose command runs until the test ends it.
type job struct {
	*harness.Process
	pipe *os.File
}

func (o operator) start(t *testing.T, line string) job {
	t.Helper()
	fifo := filepath.Join(t.TempDir(), "fifo")
	sandboxtest.Must(t, syscall.Mkfifo(fifo, 0o600))
	pipe, err := os.OpenFile(fifo, os.O_RDWR, 0)
	sandboxtest.Must(t, err)
	t.Cleanup(func() { pipe.Close() })
	const work = `exec 3<"$0"; echo "at work on $RVOBSERVER_LOCKED_ETCD $RVOBSERVER_LOCKED_APISERVER" >&2; read -r code <&3; exit "$code"`
	return job{o.command(line, "--", "/bin/sh", "-c", work, fifo).Start(t), pipe}
}

func (j job) awaitLine(t *testing.T, text string) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		if running := j.Running(); strings.Contains(j.Log(), text) {
			return nil
		} else if !running {
			t.Fatalf("it has ended without %q:\n%s", text, j.Log())
		}
		return fmt.Errorf("no %q yet:\n%s", text, j.Log())
	})
}

func (j job) wantIdle(t *testing.T) {
	t.Helper()
	if strings.Contains(j.Log(), "at work on") {
		t.Fatalf("its command has run:\n%s", j.Log())
	}
}

func (j job) end(t *testing.T, exit int) {
	t.Helper()
	_, err := fmt.Fprintln(j.pipe, exit)
	sandboxtest.Must(t, err)
}

// wantHolder takes an empty host for a free lock.
func wantHolder(t *testing.T, c *sandbox.Cluster, host string) {
	t.Helper()
	var record string
	sandboxtest.Eventually(t, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), sandboxtest.Patience/10)
		defer cancel()
		got, err := sandboxtest.Leader(t, c).Client().Get(ctx, tier.LockKey)
		if err == nil && len(got.Kvs) > 0 {
			record = string(got.Kvs[0].Value)
		}
		return err
	})
	if host == "" && record != "" || host != "" && !strings.Contains(record, fmt.Sprintf(`"host":[%q]`, host)) {
		t.Fatalf("want the lock held by %q, got %q", host, record)
	}
}

func TestLockOfEtcd(t *testing.T) {
	t.Parallel()
	c := sandboxtest.StartProcesses(t, sandbox.Options{})
	o := operator{endpoints(c)}
	restart := func(t *testing.T, i int) { sandboxtest.Must(t, c.Member(i).Restart(t.Context())) }
	step := func(name string, body func(*testing.T)) {
		if !t.Failed() {
			t.Run(name, body)
		}
	}

	step("two hosts take turns", func(t *testing.T) {
		first := o.start(t, "lock m0")
		first.awaitLine(t, "at work on "+c.Member(0).ClientURL)
		second := o.start(t, "lock m1")
		second.awaitLine(t, "m0 holds the lock")
		o.wantSoon(t, "check latest --stopping m2", "m0 holds the lock")
		o.want(t, "status", 0, "etcd can lose 1 more\nlock: m0 holds the lock")
		o.want(t, "check latest --stopping "+c.Member(0).HexID(), 0, "safe to stop m0")

		// The command returns before its host goes down.
		first.end(t, 0)
		first.awaitLine(t, "nothing on m0 has been seen to restart")
		c.Member(0).Stop()
		first.awaitLine(t, "m0 has yet to come back")
		second.wantIdle(t)
		sandboxtest.Must(t, c.Member(0).Start(t.Context()))
		wantEnd(t, first.Wait(t), 0, "released")

		second.awaitLine(t, "at work on")
		restart(t, 1)
		second.end(t, 0)
		wantEnd(t, second.Wait(t), 0, "released")
		wantHolder(t, c, "")
	})
	step("a command that fails keeps the lock, through a restart of every member", func(t *testing.T) {
		o.want(t, "lock m0", 7, "the lock is kept", "--", "/bin/sh", "-c", "exit 7")
		o.wantSoon(t, "unlock m0", "--settle")
		for _, m := range c.Members() {
			m.Kill()
		}
		sandboxtest.Must(t, c.StartAll(t.Context()))
		o.wantSoon(t, "lock m1", "rvobserver unlock m0")
		o.want(t, "unlock m1", 0, "m1 does not hold the lock")
		wantHolder(t, c, "m0")
		o.want(t, "unlock "+c.Member(0).ClientURL, 0, "released")
		o.want(t, "unlock m0", 0, "the lock is free")
	})
	step("the command is run as given, and gets our signals", func(t *testing.T) {
		if r := o.want(t, "lock m0 --settle 1ms", 0, "released", "--", "/bin/echo", "$HOME; *", "--force"); r.Stdout != "$HOME; * --force\n" {
			t.Errorf("the command printed %q", r.Stdout)
		}
		j := o.start(t, "lock m0")
		j.awaitLine(t, "at work on")
		j.Signal(t, syscall.SIGTERM)
		wantEnd(t, j.Wait(t), 128+int(syscall.SIGTERM), "the lock is kept")
		wantHolder(t, c, "m0")
		o.want(t, "unlock m0 --force", 0, "released")
	})
	step("a command that never ran leaves no lock", func(t *testing.T) {
		noProgram := filepath.Join(t.TempDir(), "upgrade")
		o.want(t, "lock m0", 2, "no such file", "--", noProgram)
		sandboxtest.Must(t, os.WriteFile(noProgram, []byte("\x00"), 0o700))
		o.want(t, "lock m0", 2, "exec format error", "--", noProgram)
		o.want(t, "lock m9", 2, "is no server", "--", "/bin/true")
		wantHolder(t, c, "")
	})
	step("a holder that dies", func(t *testing.T) {
		dead := o.start(t, "lock m0")
		dead.awaitLine(t, "at work on")
		again := o.start(t, "lock m0 --settle 1ms")
		again.awaitLine(t, "may still be running")
		again.wantIdle(t)
		dead.Signal(t, syscall.SIGKILL)
		dead.end(t, 0)
		again.awaitLine(t, "at work on")
		again.end(t, 0)
		wantEnd(t, again.Wait(t), 0, "released")
	})
	step("a member that is down", func(t *testing.T) {
		c.Member(2).Kill()
		o.wantSoon(t, "lock m0", "m2 is unreachable")
		wantHolder(t, c, "")
		o.want(t, "lock m2", 0, "safe to stop m2")
		sandboxtest.Must(t, c.Member(2).Start(t.Context()))
		o.want(t, "unlock m2", 0, "released")
	})
	step("a record from a later release", func(t *testing.T) {
		sandboxtest.Put(t, c, tier.LockKey, `{"format":2,"host":{}}`)
		for _, line := range []string{"lock m0", "unlock m0 --force", "check latest --stopping m0"} {
			o.want(t, line, 3, "has format 2")
		}
		sandboxtest.Delete(t, c, tier.LockKey)
	})
	step("a member that returns damaged, and is removed for good", func(t *testing.T) {
		sandboxtest.Put(t, c, "/app/flag", "on")
		o.want(t, "lock m2", 0, "locked")
		sandboxtest.Damage(t, c.Member(2), func() error { return c.Member(2).AlterValue("/app/flag", "no") })
		o.want(t, "unlock m2", 5, "m2 has diverged")
		wantHolder(t, c, "m2")
		sandboxtest.Must(t, c.Remove(t.Context(), c.Member(2)))
		o.want(t, "unlock m2", 0, "released")
		wantHolder(t, c, "")
	})
}

func TestLockNamesAMissingRight(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Auth: true})
	user := sandboxtest.AddReader(t, c)
	reader := operator{endpoints(c), "--user", user.Name + ":" + user.Password}
	if r := reader.want(t, "lock m0", 3, "readwrite on the key "+tier.LockKey, "--", "/bin/echo", "ran"); r.Stdout != "" {
		t.Errorf("the command has run: %v", r)
	}
	limited := operator{endpoints(c), "--user", c.Limited.Name + ":" + c.Limited.Password, "--watch-prefix", sandbox.LimitedPrefix}
	limited.want(t, "check latest --stopping m0", 0, "the lock was not read")
	limited.want(t, "lock m0", 3, "read on the key "+tier.LockKey)

	readWrite := clientv3.PermissionType(clientv3.PermReadWrite)
	_, err := sandboxtest.Leader(t, c).Client().RoleGrantPermission(t.Context(), user.Name, tier.LockKey, "", readWrite)
	sandboxtest.Must(t, err)
	sandboxtest.Must(t, c.WaitHealthy(t.Context()))
	reader.want(t, "lock m0 --settle 1ms", 0, "released", "--", "/bin/true")
}
