package etcd_test

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/etcd"
	"github.com/rvobserver/rvobserver/versioner"
)

func TestComparingWhileEveryWriteIsCompacted(t *testing.T) {
	t.Parallel()
	tools.Long(t)
	c := sandboxtest.Start(t, sandbox.Options{Auth: true})
	reader := sandboxtest.AddReader(t, c)
	sandboxtest.Fill(t, c, 300, func(i int) (string, string) { return fmt.Sprint("/quiet/", i), "v" })
	sandboxtest.Put(t, c, "/last", "v")
	m := sandboxtest.Follower(t, c)
	compare := func(t *testing.T, want tier.State) {
		churn(t, c)
		ctx, client := t.Context(), sandboxtest.Leader(t, c).Client()
		var compacting sync.WaitGroup
		t.Cleanup(compacting.Wait)
		compacting.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				if put, err := client.Put(ctx, "/hot", fmt.Sprint(i)); err == nil {
					_, _ = client.Compact(ctx, put.Header.Revision, clientv3.WithCompactPhysical())
				}
			}
		})
		m.Slow(5 * time.Millisecond)
		defer m.Release()
		for _, user := range []sandbox.User{c.Root, reader} {
			g := open(t, etcd.Config{Endpoints: c.Endpoints(), Direct: true, Username: user.Name, Password: user.Password})
			for _, depth := range []tier.Depth{tier.Versions, tier.Values, tier.Everything} {
				sandboxtest.Eventually(t, func() error {
					r := g.Diff(ctx, observer.DiffOptions{Depth: depth, Timeout: sandboxtest.Patience})
					for _, found := range r.Scopes[0].Members {
						switch {
						case found.State == tier.StateEqual && (found.Name != m.Name || want == tier.StateEqual):
						case found.State == want && found.Name == m.Name:
						case found.State == tier.StateEqual || found.State == tier.StateDiverged || depth == tier.Everything:
							t.Fatalf("as %s at depth %d, %s is %s: %s", user.Name, depth, found.Name, found.State, r.Message)
						default:
							return r.Err() // A busy machine has made it late, and a question would compare again.
						}
					}
					return nil
				})
			}
		}
	}
	t.Run("a sound cluster", func(t *testing.T) { compare(t, tier.StateEqual) })
	sandboxtest.Damage(t, m, func() error { return m.DropKey("/quiet/7") })
	t.Run("a missing key", func(t *testing.T) { compare(t, tier.StateDiverged) })
}

func TestListKeys(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	want := map[string]versioner.Version{}
	for _, path := range []string{"a/one", "a/two", "ab/one"} {
		want[path] = versioner.Version(sandboxtest.Put(t, c, "/registry/pods/"+path, "v"))
	}
	sandboxtest.Fill(t, c, 1500, func(i int) (string, string) { return fmt.Sprint("/registry/podtemplates/a/", i), "v" })
	g := openDirect(t, c)
	var broken <-chan struct{}
	list := func(resource, namespace string, gentle bool) map[string]versioner.Version {
		claim, err := g.tier.Resolve(t.Context(), tier.Claim{Latest: true, Resource: resource, Namespace: namespace})
		sandboxtest.Must(t, err)
		got, opts := map[string]versioner.Version{}, tier.DiffOptions{Timeout: sandboxtest.Patience, Gentle: gentle}
		each := func(path string, v versioner.Version) { got[path] = v }
		broken, err = g.tier.ListKeys(t.Context(), opts, claim, each)
		sandboxtest.Must(t, err)
		return got
	}
	if got := list("podtemplates", "", true); len(got) != 1500 {
		t.Errorf("listed %d of 1500 keys", len(got))
	}

	sandboxtest.Follower(t, c).Freeze()
	for i := range 10 {
		want["a/one"] = versioner.Version(sandboxtest.Put(t, c, "/registry/pods/a/one", fmt.Sprint(i)))
		if got := list("pods", "", false); !maps.Equal(got, want) {
			t.Fatalf("beside a frozen member, got %v, want %v", got, want)
		}
	}
	maps.DeleteFunc(want, func(path string, _ versioner.Version) bool { return !strings.HasPrefix(path, "a/") })
	if got := list("pods", "a", false); !maps.Equal(got, want) {
		t.Errorf("in one namespace, got %v, want %v", got, want)
	}
	for _, m := range c.Members() {
		m.Kill()
	}
	select {
	case <-broken:
	case <-time.After(sandboxtest.Patience):
		t.Error("the listing has outlived its connection")
	}
}
