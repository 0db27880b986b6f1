package etcdclient_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/namespace"

	"github.com/rvobserver/rvobserver/etcdclient"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
)

func record(t *testing.T, c *sandbox.Cluster, kv clientv3.KV) *etcdclient.Recorder {
	t.Helper()
	tier, err := etcdclient.NewTier(c.Member(0).ClientConfig(c.Root))
	sandboxtest.Must(t, err)
	var running sync.WaitGroup
	running.Go(func() { tier.Run(t.Context()) })
	t.Cleanup(running.Wait)
	gate, err := observer.New(observer.Config{Tiers: []observer.Tier{tier}})
	sandboxtest.Must(t, err)
	return etcdclient.NewRecorder(kv, gate, observer.Question{Timeout: sandboxtest.Patience})
}

// local is the value that a serializable read on the member gives.
func local(t *testing.T, m *sandbox.Member, key string) string {
	t.Helper()
	got, err := m.Client().Get(t.Context(), key, clientv3.WithSerializable())
	sandboxtest.Must(t, err)
	if len(got.Kvs) == 0 {
		return ""
	}
	return string(got.Kvs[0].Value)
}

func TestSerializableReadsAreNeverStaleAfterWait(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{TLS: true, Auth: true})
	late, ctx := sandboxtest.Follower(t, c), t.Context()
	kv := record(t, c, sandboxtest.Leader(t, c).Client())
	late.Slow(20 * time.Millisecond)
	var staleBefore int
	for i := range 50 {
		var err error
		want := fmt.Sprint(i)
		switch i % 5 {
		case 0:
			_, err = kv.Put(ctx, "/app/k", want)
		case 1:
			_, err = kv.Txn(ctx).If(clientv3.Compare(clientv3.Version("/app/k"), "=", 0)).Else(clientv3.OpTxn(nil, []clientv3.Op{clientv3.OpPut("/app/k", want)}, nil)).Commit()
		case 2:
			_, err = kv.Delete(ctx, "/app/", clientv3.WithPrefix())
			want = ""
		case 3:
			_, err = namespace.NewKV(kv, "/app/").Put(ctx, "k", want)
		case 4:
			// Somebody else's delete comes first, so ours changes nothing.
			sandboxtest.Delete(t, c, "/app/k")
			_, err = kv.Do(ctx, clientv3.OpDelete("/app/k"))
			want = ""
		}
		sandboxtest.Must(t, err)
		if local(t, late, "/app/k") != want {
			staleBefore++
		}
		sandboxtest.Must(t, kv.Wait(ctx))
		for _, m := range append([]*sandbox.Member{late}, c.Members()...) {
			if got := local(t, m, "/app/k"); got != want {
				t.Fatalf("write %d: %s gives %q after Wait, want %q", i, m.Name, got, want)
			}
		}
	}
	if t.Logf("%d of 50 reads were stale before Wait", staleBefore); staleBefore == 0 {
		t.Error("Wait was not needed, so this shows nothing")
	}
}

// losingKV loses the answer to each put.
type losingKV struct{ clientv3.KV }

func (l losingKV) Put(ctx context.Context, key, value string, opts ...clientv3.OpOption) (*clientv3.PutResponse, error) {
	_, err := l.KV.Put(ctx, key, value, opts...)
	return nil, errors.Join(err, context.DeadlineExceeded)
}

func TestAWriteWhoseAnswerWasLostIsWaitedFor(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	frozen := sandboxtest.Follower(t, c)
	kv := record(t, c, losingKV{sandboxtest.Leader(t, c).Client()})
	frozen.Freeze()
	if _, err := kv.Put(t.Context(), "/app/k", "v"); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("the put gave %v", err)
	}
	// A Wait that fails forgets nothing.
	for range 2 {
		brief, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		if kv.Wait(brief) == nil {
			t.Error("Wait passes while a member lacks the write")
		}
		cancel()
	}
	frozen.Release()
	sandboxtest.Must(t, kv.Wait(t.Context()))
	if got := local(t, frozen, "/app/k"); got != "v" {
		t.Errorf("after Wait, the member gives %q", got)
	}
}

func TestAWriteThatARestoreHasLost(t *testing.T) {
	put, remove := func(key string) clientv3.Op { return clientv3.OpPut(key, "v") }, clientv3.OpDelete
	lostOps := map[string]clientv3.Op{
		"a create": put("/new"), "an update": put("/old/a"),
		"a delete": remove("/old/b"), "a range": remove("/old/c", clientv3.WithPrefix()),
		"a transaction": clientv3.OpTxn(nil, []clientv3.Op{clientv3.OpGet("/new"), put("/txn")}, nil),
	}
	keptOps := []clientv3.Op{
		put("/old/a"), put("/old/b"), put("/old/c1"), put("/overwritten"), put("/overwritten"),
		put("/gone"), remove("/gone"), put("/range/a"), remove("/range/", clientv3.WithPrefix()), put("/range/a"),
	}
	for name, options := range map[string]sandbox.RestoreOptions{"plain": {}, "bumped": {BumpRevision: 1000}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := sandboxtest.Start(t, sandbox.Options{Size: 1})
			do := func(kv *etcdclient.Recorder, ops ...clientv3.Op) *etcdclient.Recorder {
				for _, op := range ops {
					_, err := kv.Do(t.Context(), op)
					sandboxtest.Must(t, err)
				}
				return kv
			}
			kv, err := clientv3.New(c.Member(0).ClientConfig(c.Root))
			sandboxtest.Must(t, err)
			defer kv.Close()
			kept := do(record(t, c, kv), keptOps...)
			snapshot, err := c.Snapshot(t.Context())
			sandboxtest.Must(t, err)
			lost := map[string]*etcdclient.Recorder{}
			for name, op := range lostOps {
				lost[name] = do(record(t, c, kv), op)
			}
			sandboxtest.Must(t, c.Restore(t.Context(), snapshot, options))
			// Other deletes take the revisions that were lost.
			for range lostOps {
				sandboxtest.Put(t, c, "/other", "v")
				sandboxtest.Delete(t, c, "/other")
			}
			sandboxtest.Eventually(t, func() error { _, err := kv.Get(t.Context(), "/other"); return err })
			for name, r := range lost {
				err := do(r, put("/later")).Wait(t.Context())
				if !errors.Is(err, observer.ErrMismatch) && !errors.Is(err, observer.ErrExpired) {
					t.Errorf("%s: got %v, want a mismatch or expired", name, err)
				}
				r.Reset()
				sandboxtest.Must(t, r.Wait(t.Context()))
			}
			sandboxtest.Must(t, kept.Wait(t.Context()))
		})
	}
}

func TestATokenIsRefused(t *testing.T) {
	if _, err := etcdclient.NewTier(clientv3.Config{Endpoints: []string{"unix:///none"}, Token: "t"}); err == nil {
		t.Error("it is ignored")
	}
}
