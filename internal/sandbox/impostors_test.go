package sandbox_test

import (
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

func wantEvent(t *testing.T, client *clientv3.Client, key string, revision int64) {
	t.Helper()
	response := <-client.Watch(t.Context(), key, clientv3.WithRev(revision))
	if len(response.Events) != 1 || response.Events[0].Kv.ModRevision != revision {
		t.Errorf("the watch gave %v (%v), want the put at %d", response.Events, response.Err(), revision)
	}
}

func TestGRPCProxyAnswersForADeadMember(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Size: 1})
	url, err := c.GRPCProxy()
	sandboxtest.Must(t, err)
	client := dial(t, clientv3.Config{Endpoints: []string{url}, Logger: zap.NewNop()})
	wantEvent(t, client, "k", sandboxtest.Put(t, c, "k", "v"))
	for range 2 {
		response, err := client.Get(t.Context(), "k", clientv3.WithSerializable())
		if err != nil || len(response.Kvs) != 1 {
			t.Fatalf("got %v, %v", response, err)
		}
		c.Member(0).Kill()
	}
}

func TestKine(t *testing.T) {
	t.Parallel()
	url, stop, err := sandbox.StartKine()
	sandboxtest.Must(t, err)
	t.Cleanup(stop)
	client := dial(t, clientv3.Config{Endpoints: []string{url}, Logger: zap.NewNop()})

	wantEvent(t, client, sandbox.KineKey, sandbox.KineRevision)
	list, err := client.MemberList(t.Context())
	sandboxtest.Must(t, err)
	if m := list.Members[0]; list.Header.ClusterId != 0 || m.ID != 0 || m.ClientURLs[0] != url {
		t.Errorf("got %v, want ids of 0 at %s", list, url)
	}
	_, err = client.Get(t.Context(), sandbox.KineKey, clientv3.WithSerializable())
	if err == nil || !strings.Contains(err.Error(), "serializable") {
		t.Errorf("a serializable read gave %v", err)
	}
}
