package etcd_test

import (
	"sync"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer/etcd"
)

func TestAPutAndADeleteOfOneKeyAtOneRevision(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Size: 1})
	all := openWays(t, etcd.Config{Endpoints: c.Endpoints()})
	// etcd refuses both in one transaction, unless the delete has no upper end.
	put, remove := clientv3.OpPut("/app/a", "1"), clientv3.OpDelete("/app/", clientv3.WithFromKey())
	for _, ops := range [][]clientv3.Op{{put, remove}, {remove, put}} {
		txn, err := c.Member(0).Client().Txn(t.Context()).Then(ops...).Commit()
		sandboxtest.Must(t, err)
		all.expect(t, at(txn.Header.Revision, write, "/app/a"), observed)
		all.expect(t, at(txn.Header.Revision, del, "/app/a"), observed)
		all.expect(t, at(txn.Header.Revision, either, "/app/b"), mismatch)
		sandboxtest.Put(t, c, "/app/a", "0")
	}
}

func TestAVersionTooFarBackToReplay(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Size: 1})
	cfg := etcd.Config{Endpoints: c.Endpoints()}
	watching := openWays(t, cfg)[0]
	old := sandboxtest.Put(t, c, "/app/a", "1")
	inReach := sandboxtest.Put(t, c, "/app/a", "2")
	client := c.Member(0).Client()
	var writing sync.WaitGroup
	for range 100 {
		writing.Go(func() {
			for range 100 {
				if _, err := client.Put(t.Context(), "/app/b", ""); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	writing.Wait()

	fresh := openWays(t, cfg)
	fresh.expect(t, written(old), expired, "more than 10,000 revisions old", "--etcd-key")
	fresh.expect(t, written(inReach), observed)
	fresh.expect(t, at(old, write, "/app/a"), observed)
	fresh.expect(t, at(old, reached, ""), observed)
	if len(watching.tier.Feeds()[0].Restarts) == 0 {
		watching.expect(t, written(old), observed)
	}
}
