package etcd_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/etcd"
)

const (
	observed, mismatch, expired = observer.VerdictObserved, observer.VerdictMismatch, observer.VerdictExpired
	timeout, diverged           = observer.VerdictTimeout, observer.VerdictDiverged
	unavailable                 = observer.VerdictUnavailable

	write, del, either, reached = observer.ExpectWrite, observer.ExpectDelete, observer.ExpectAny, observer.ExpectReached
)

func TestWhatHappenedAtAVersion(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	cfg := etcd.Config{Endpoints: c.Endpoints()[:1]}
	all := openWays(t, cfg)
	client := sandboxtest.Leader(t, c).Client()

	put := sandboxtest.Put(t, c, "/app/a", "1")
	outside := sandboxtest.Put(t, c, "/other/a", "1")
	var puts []clientv3.Op
	for i := range 100 {
		puts = append(puts, clientv3.OpPut(fmt.Sprint("/app/many/", i), "v"))
	}
	txn, err := client.Txn(t.Context()).Then(append(puts, clientv3.OpDelete("/other/a"))...).Commit()
	sandboxtest.Must(t, err)
	large := txn.Header.Revision
	deleted := sandboxtest.Delete(t, c, "/app/a")

	// A gate that starts now has none of this in its history.
	all = append(all, open(t, cfg))
	all.expect(t, written(put), observed, "3 of 3")
	all.expect(t, written(outside), observed)
	all.expect(t, at(put, write, "/app/a"), observed)
	all.expect(t, at(outside, either, "/other/a"), observed)
	all.expect(t, at(put, write, "/app/b"), mismatch, "did not change that key")
	all.expect(t, at(outside, write, "/app/a"), mismatch)
	all.expect(t, at(put, del, ""), mismatch, "is a write")
	all.expect(t, at(put, del, "/app/a"), mismatch, "is a write")
	all.expect(t, written(deleted), mismatch, "--expect delete")
	all.expect(t, at(deleted, write, "/app/a"), mismatch, "--expect delete")
	all.expect(t, at(deleted, del, "/app/a"), observed)
	all.expect(t, at(deleted, del, "/app/never"), mismatch)
	all.expect(t, at(deleted, either, ""), observed)
	all.expect(t, at(large, write, "/app/many/99"), observed)
	all.expect(t, at(large, write, "/app/many/100"), mismatch)
	all.expect(t, at(large, del, ""), observed)
	all.expect(t, at(large, del, "/other/a"), observed)
	all.expect(t, at(1, reached, ""), observed)
	all.expect(t, at(deleted+1, reached, ""), timeout, fmt.Sprint("none of the etcd members is past ", deleted))

	absent := observer.Question{Claim: observer.Claim{Latest: true, Expect: del, Key: "/app/a"}}
	all.expect(t, absent, observed)
	absent.Key = "/app/many/1"
	all.expect(t, absent, mismatch, "not absent")

	t.Run("after a compaction", func(t *testing.T) {
		overwritten := sandboxtest.Put(t, c, "/app/c", "1")
		standing := sandboxtest.Put(t, c, "/app/c", "2")
		head := sandboxtest.Put(t, c, "/app/d", "1")
		sandboxtest.Must(t, c.Compact(t.Context(), head))
		fresh := openWays(t, cfg)
		fresh.expect(t, at(standing, write, "/app/c"), observed)
		fresh.expect(t, at(overwritten, write, "/app/c"), expired, "compacted")
		// A write that a restore has lost looks like this, and callers fall back on latest after expired.
		fresh.expect(t, at(standing, write, "/app/many/1"), mismatch, "did not change that key")
		fresh.expect(t, written(standing), expired, "--etcd-key")
		fresh.expect(t, at(overwritten, reached, ""), observed)
		fresh.expect(t, written(head), observed)
		fresh.expect(t, observer.Question{Claim: observer.Claim{Latest: true}, Hash: true}, observed)
	})
}

func TestAMemberThatLags(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	all := openWays(t, etcd.Config{Endpoints: c.Endpoints()})
	m := sandboxtest.Follower(t, c)

	m.Hold()
	all.expect(t, latest(), timeout, "2 of 3", m.Name+" is behind")
	revision := sandboxtest.Put(t, c, "/app/a", "1")
	all.expect(t, written(revision), timeout, "2 of 3", fmt.Sprintf("%s is behind, at %d: has no leader", m.Name, revision-1))
	all.expect(t, byMajority(written(revision)), observed)
	all.expect(t, byMajority(latest()), observed)
	open(t, etcd.Config{Endpoints: []string{m.ClientURL}}).expect(t, byMajority(written(revision)), observed, "2 of 3")

	var waiting sync.WaitGroup
	waiting.Go(func() { all.expect(t, written(revision), observed, "3 of 3") })
	m.Release()
	waiting.Wait()
}

func TestAHealthyClusterRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	all := openWays(t, etcd.Config{Endpoints: c.Endpoints()})
	keepWriting(t, c, "/other/")
	for i := range 6 {
		revision := sandboxtest.Put(t, c, fmt.Sprint("/app/", i), "v")
		var busy sync.WaitGroup
		busy.Go(func() {
			var err error
			if i%2 == 0 {
				err = c.Member(i / 2).Restart(t.Context())
			} else {
				err = c.Compact(t.Context(), revision)
			}
			if err != nil {
				t.Error(err)
			}
		})
		all.expect(t, at(revision, write, fmt.Sprint("/app/", i)), observed)
		all.expect(t, latest(), observed)
		all.expect(t, observer.Question{Claim: observer.Claim{Latest: true}, Hash: true}, observed)
		busy.Wait()
	}
}

func TestAnAlteredValue(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	all := openWays(t, etcd.Config{Endpoints: c.Endpoints()})
	revision := sandboxtest.Put(t, c, "/app/a", "1")
	sandboxtest.Put(t, c, "/app/b", "1")
	m := sandboxtest.Follower(t, c)
	m.Stop()
	sandboxtest.Must(t, m.AlterValue("/app/a", "2"))
	sandboxtest.Must(t, m.Start(t.Context()))
	all.expect(t, observer.Question{Claim: observer.Claim{Latest: true}, SkipHash: true}, observed)

	all.expect(t, latest(), diverged, m.Name+" has diverged")
	all.expect(t, at(revision, write, "/app/a"), diverged, m.Name+" has diverged")
	all.expect(t, written(revision), diverged, m.Name+" has diverged")
	all.expect(t, observer.Question{Claim: observer.Claim{Latest: true, Key: "/app/a"}}, diverged, m.Name+" has diverged")
	all.expect(t, observer.Question{Claim: observer.Claim{Latest: true}, Hash: true}, diverged, m.Name+" has diverged")

	// The hashes still differ then, for the history alone.
	sandboxtest.Put(t, c, "/app/a", "3")
	openDirect(t, c).expect(t, latest(), observed)
}

func TestALostWrite(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	all := openWays(t, etcd.Config{Endpoints: c.Endpoints()})
	sandboxtest.Put(t, c, "/app/a", "1")
	m := sandboxtest.LoseWrite(t, c)

	all.expect(t, latest(), diverged, m.Name+" has diverged: it has lost writes")
	later := sandboxtest.Put(t, c, "/app/later", "1")
	keepWriting(t, c, "/other/")
	all.expect(t, written(later), diverged, m.Name)
	all.expect(t, at(later, write, "/app/later"), diverged, m.Name)
	// A slow member answers late, by when the writes have carried its counter past the others' reads.
	m.Slow(20 * time.Millisecond)
	for range 10 {
		all.expect(t, latest(), diverged, m.Name)
	}
	all.expect(t, observer.Question{Claim: observer.Claim{Latest: true}, Stopping: []string{m.Name}}, observed)
}

func TestARestoreTakesBackAYes(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	all := openWays(t, etcd.Config{Endpoints: c.Endpoints()[:1]})
	sandboxtest.Put(t, c, "/app/a", "1")
	snapshot, err := c.Snapshot(t.Context())
	sandboxtest.Must(t, err)
	lost := sandboxtest.Put(t, c, "/app/lost", "1")
	all.expect(t, written(lost), observed)

	sandboxtest.Must(t, c.Restore(t.Context(), snapshot, sandbox.RestoreOptions{}))
	all.expect(t, written(lost), timeout, "0 of 3", "all are stuck")
	sandboxtest.Put(t, c, "/app/instead", "1")
	all.expect(t, at(lost, write, "/app/lost"), mismatch)

	sandboxtest.Must(t, c.Restore(t.Context(), snapshot, sandbox.RestoreOptions{BumpRevision: 1000}))
	all.expect(t, written(lost), expired)
	all.expect(t, at(lost, write, "/app/lost"), expired)
}
