package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

func dial(t *testing.T, config clientv3.Config) *clientv3.Client {
	t.Helper()
	client, err := clientv3.New(config)
	sandboxtest.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestAStartWaitsForTheLastListenerToEnd(t *testing.T) {
	t.Parallel()
	m := sandboxtest.Start(t, sandbox.Options{Size: 1}).Member(0)
	m.Kill()
	lingering, err := new(net.ListenConfig).Listen(t.Context(), "tcp", m.Addr)
	sandboxtest.Must(t, err)
	defer func() { _ = lingering.Close() }()
	go func() {
		if conn, err := lingering.Accept(); err == nil {
			_, _ = conn.Close(), lingering.Close()
		}
	}()
	sandboxtest.Must(t, m.Start(t.Context()))
}

func TestMembership(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	c := sandboxtest.Start(t, sandbox.Options{Names: []string{"m0", `<b title:"x">&`}})
	wantListed := func(want ...string) {
		t.Helper()
		list, err := c.Member(0).Client().MemberList(ctx)
		sandboxtest.Must(t, err)
		var got []string
		for _, m := range list.Members {
			got = append(got, m.Name+map[bool]string{true: " learns"}[m.IsLearner])
		}
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) || len(c.Members()) != len(want) {
			t.Fatalf("etcd lists %q and the sandbox %d, want %q", got, len(c.Members()), want)
		}
	}
	odd := c.Member(1).Name
	sandboxtest.Put(t, c, "k", "v")

	voter, err := c.AddVoter(ctx)
	sandboxtest.Must(t, err)
	wantListed("m0", odd, "")
	sandboxtest.Must(t, voter.Start(ctx))
	wantListed("m0", odd, "m2")

	learner, err := c.AddLearner(ctx)
	sandboxtest.Must(t, err)
	sandboxtest.Must(t, learner.Start(ctx))
	wantEverywhere(t, c, "k", "v")
	wantListed("m0", odd, "m2", "m3 learns")
	sandboxtest.Must(t, c.Promote(ctx, learner))
	wantListed("m0", odd, "m2", "m3")

	sandboxtest.Must(t, c.MoveLeader(ctx, voter))
	sandboxtest.Must(t, c.Remove(ctx, voter))
	wantListed("m0", odd, "m3")
}

func TestARequestToARemovedMemberEndsNoOther(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Size: 2, Binaries: []string{""}})
	// Only a leader is sure to apply its own removal.
	m := sandboxtest.Leader(t, c)
	sandboxtest.Eventually(t, func() error {
		_, removing := m.Client().MemberRemove(t.Context(), m.ID)
		if _, err := m.Status(t.Context()); !strings.Contains(fmt.Sprint(err), "has been removed") {
			return errors.Join(errors.New("want a refusal of Status"), removing, err)
		}
		return nil
	})
}

func TestUsers(t *testing.T) {
	t.Parallel()
	for _, tls := range []bool{false, true} {
		t.Run(fmt.Sprint("TLS ", tls), func(t *testing.T) {
			t.Parallel()
			oneVersion := append(sandboxtest.Binaries(), "")[:1]
			c := sandboxtest.Start(t, sandbox.Options{Size: 1, Auth: true, TLS: tls, Binaries: oneVersion})
			m := c.Member(0)
			sandboxtest.Must(t, m.Restart(t.Context()))
			sandboxtest.Put(t, c, "k", "v")

			learner, err := c.AddLearner(t.Context())
			sandboxtest.Must(t, err)
			sandboxtest.Must(t, learner.Start(t.Context()))
			wantLocal(t, learner, "k", "v")

			limited := dial(t, m.ClientConfig(c.Limited))
			_, err = limited.Get(t.Context(), sandbox.LimitedPrefix+"k")
			sandboxtest.Must(t, err)
			if _, err := limited.Get(t.Context(), "k"); !errors.Is(err, rpctypes.ErrPermissionDenied) {
				t.Errorf("a read outside the prefix gave %v", err)
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if _, err := dial(t, m.ClientConfig(sandbox.User{})).Get(ctx, "k"); err == nil {
				t.Error("a stranger could read")
			}
		})
	}
}

func TestSetBinaryAndAServerThatExits(t *testing.T) {
	t.Parallel()
	failing, err := exec.LookPath("false")
	sandboxtest.Must(t, err)
	c := sandboxtest.Start(t, sandbox.Options{Size: 1, Binaries: []string{}})
	m := c.Member(0)
	m.SetBinary(failing)
	if err := m.Restart(t.Context()); err == nil || !strings.Contains(err.Error(), "it exited") {
		t.Fatalf("got %v, want word that it exited", err)
	}
	m.SetBinary("")
	sandboxtest.Must(t, m.Restart(t.Context()))
}

func TestFailedStartLeavesNothing(t *testing.T) {
	t.Parallel()
	for want, options := range map[string]sandbox.Options{
		"-1 members":   {Size: -1},
		`"a=b"`:        {Names: []string{"a=b"}},
		`"m1"`:         {Size: 2, Names: []string{"m1"}},
		"/absent/etcd": {Binaries: []string{"", "/absent/etcd"}, Size: 2},
	} {
		options.Dir = t.TempDir()
		if _, err := sandbox.Start(t.Context(), options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %s", err, want)
		}
		if left, _ := os.ReadDir(options.Dir); len(left) > 0 {
			t.Errorf("%s: left %v behind", want, left)
		}
	}
}
