package sandbox_test

import (
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

func TestSplitOffAndRejoin(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	sandboxtest.Put(t, c, "k", "before")
	m := sandboxtest.Follower(t, c)
	if m.Rejoin(t.Context()) == nil {
		t.Fatal("rejoined a member that had not split off")
	}

	sandboxtest.Must(t, m.SplitOff(t.Context()))
	list, err := m.Client().MemberList(t.Context())
	sandboxtest.Must(t, err)
	if len(list.Members) != 1 || list.Header.ClusterId != c.ID {
		t.Errorf("want one member and the cluster id %d, got %v", c.ID, list)
	}
	sandboxtest.Put(t, c, "k", "after")
	wantLocal(t, m, "k", "before")

	sandboxtest.Must(t, m.Rejoin(t.Context()))
	wantEverywhere(t, c, "k", "after")
}
