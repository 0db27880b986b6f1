package etcd_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer/etcd"
)

func TestAnAddedVoterCountsThoughItCostTheQuorum(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Size: 1})
	all := openWays(t, etcd.Config{Endpoints: c.Endpoints()})
	revision := sandboxtest.Put(t, c, "/app/a", "1")
	_, err := c.Member(0).Client().MemberAdd(t.Context(), []string{listen(t, func(net.Conn) {})})
	sandboxtest.Must(t, err)
	all.awaitFeeds(t, func(feeds []tier.FeedStatus) bool { return len(feeds) == 2 })
	all.expect(t, written(revision), timeout, "1 of 2", "has not started")
}

func TestAMemberSplitOffByForceNewCluster(t *testing.T) {
	t.Parallel()
	program := tools.Need(t, "etcd")
	forced := filepath.Join(t.TempDir(), "etcd")
	sandboxtest.Must(t, os.WriteFile(forced, fmt.Appendf(nil, "#!/bin/sh\nexec %q \"$@\" --force-new-cluster\n", program), 0o700))
	c := sandboxtest.Start(t, sandbox.Options{Binaries: []string{program}})
	sandboxtest.Put(t, c, "/app/before", "1")
	sandboxtest.Must(t, c.WaitHealthy(t.Context()))
	alone := sandboxtest.Follower(t, c)
	rest := sandboxtest.Leader(t, c)
	alone.Stop()
	alone.Hold() // it would tell the others that they were removed, and they would exit
	alone.SetBinary(forced)
	sandboxtest.Must(t, alone.Start(t.Context()))

	// One write on each side leaves the ids and the revisions equal.
	var revision int64
	for _, m := range []*sandbox.Member{alone, rest} {
		put, err := m.Client().Put(t.Context(), "/app/side", m.Name)
		sandboxtest.Must(t, err)
		revision = put.Header.Revision
	}
	all := ways{open(t, etcd.Config{Endpoints: c.Endpoints()}), open(t, etcd.Config{Endpoints: []string{rest.ClientURL}, Direct: true})}
	all.awaitFeeds(t, func(feeds []tier.FeedStatus) bool { return len(feeds) == 3 })
	all.expect(t, written(revision), diverged, alone.Name)
	all.expect(t, latest(), diverged, alone.Name)
}

// listen returns the URL of a server that hangs up after handling each connection.
func listen(t *testing.T, handle func(net.Conn)) string {
	l, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	sandboxtest.Must(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			handle(conn)
			conn.Close()
		}
	})
	t.Cleanup(func() {
		l.Close()
		serving.Wait()
	})
	return "http://" + l.Addr().String()
}

func TestAFailingEndpointDoesNotRestartQuestions(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Size: 1})
	var resets atomic.Int64
	// The error of a reset names our port, and so is new each time.
	broken := listen(t, func(conn net.Conn) {
		_ = conn.(*net.TCPConn).SetLinger(0)
		resets.Add(1)
	})
	g := open(t, etcd.Config{Endpoints: append(c.Endpoints(), broken)})
	var changed <-chan struct{}
	var until int64
	sandboxtest.Eventually(t, func() error {
		roster, err := g.tier.Members(tier.Question{Claim: latest().Claim})
		if err != nil || roster.Unknown != nil || !strings.Contains(fmt.Sprint(roster.Narrowed), "is not counted") {
			return fmt.Errorf("%+v, %w", roster, err)
		}
		if changed == nil {
			changed, until = roster.Changed, resets.Load()+12
		}
		if resets.Load() < until {
			return fmt.Errorf("only %d resets", resets.Load())
		}
		return nil
	})
	select {
	case <-changed:
		t.Error("the roster went out of date, though its members are the same")
	default:
	}
}

func TestAChangeOfMembersIsNoSplit(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	// One voter reads late, so that its list and the others' are of different moments.
	far := linkTo(t, c.Member(2))
	far.Delay(5 * time.Millisecond)
	endpoints := append(c.Endpoints()[:2], far.URL())
	all := ways{open(t, etcd.Config{Endpoints: endpoints}), open(t, etcd.Config{Endpoints: endpoints, Fixed: true, Direct: true})}
	all.expect(t, latest(), observed)

	var done atomic.Bool
	var asking sync.WaitGroup
	defer asking.Wait()
	defer done.Store(true)
	for _, g := range all {
		asking.Go(func() {
			for !done.Load() {
				g.expect(t, latest(), observed, "3 of 3")
			}
		})
	}
	client := sandboxtest.Leader(t, c).Client()
	// etcd 3.4 answers before raft knows a change to be applied, and raft drops the next one until then. A read comes after that.
	settled := func(err error) {
		sandboxtest.Must(t, err)
		_, err = client.Get(t.Context(), "/any")
		sandboxtest.Must(t, err)
	}
	for range 50 {
		added, err := client.MemberAddAsLearner(t.Context(), []string{listen(t, func(net.Conn) {})})
		settled(err)
		_, err = client.MemberRemove(t.Context(), added.Member.ID)
		settled(err)
	}
}
