package integration

import (
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

func TestWhatHappenedAtAVersion(t *testing.T) {
	c, g := startEtcd(t, sandbox.Options{})
	client := c.Member(0).Client()

	t.Run("a transaction writes two keys", func(t *testing.T) {
		txn, err := client.Txn(t.Context()).Then(clientv3.OpPut("/app/first", "1"), clientv3.OpPut("/app/second", "2")).Commit()
		sandboxtest.Must(t, err)
		version := at(txn.Header.Revision)
		g.want(t, question{version: version, key: "/app/second"}, observed("3 of 3"))
		g.want(t, question{version: version, key: "/app/third"}, mismatch())
		g.want(t, question{version: version, expect: "delete"}, mismatch())
	})
	t.Run("a lease expires", func(t *testing.T) {
		sandboxtest.Put(t, c, "/app/kept", "1")
		lease, err := client.Grant(t.Context(), 2)
		sandboxtest.Must(t, err)
		leased, err := c.Put(t.Context(), "/app/leased", "1", clientv3.WithLease(lease.ID))
		sandboxtest.Must(t, err)
		var version string
		for response := range client.Watch(t.Context(), "/app/leased", clientv3.WithRev(leased+1)) {
			sandboxtest.Must(t, response.Err())
			version = at(response.Events[0].Kv.ModRevision)
			break
		}
		if version == "" {
			t.Fatal("the watch ended before the lease did")
		}
		g.want(t, question{version: version}, mismatch("is a delete", "expect delete"))
		g.want(t, question{version: version, key: "/app/leased"}, mismatch("expect delete"))
		g.want(t, question{version: version, key: "/app/leased", expect: "delete"}, observed())
		g.want(t, question{version: version, expect: "any"}, observed())
		g.want(t, question{version: latest, key: "/app/leased", expect: "delete"}, observed())
		g.want(t, question{version: latest, key: "/app/kept", expect: "delete"}, mismatch())
	})
	t.Run("the question comes before the write", func(t *testing.T) {
		next := question{version: at(sandboxtest.Put(t, c, "/app/now", "1") + 1), key: "/app/next"}
		waiting := g.begin(t, next)
		g.want(t, next, nobodyThere("0 of 3"))
		opensOn(t, func() { sandboxtest.Put(t, c, next.key, "2") }, waiting)
	})
	t.Run("a busy cluster passes", func(t *testing.T) {
		keepWriting(t, c)
		for range 5 {
			g.want(t, question{version: latest}, observed("3 of 3"))
			g.want(t, question{version: at(sandboxtest.Put(t, c, "/app/busy", "x")), key: "/app/busy"}, observed("3 of 3"))
		}
	})
}
