package integration

import (
	"slices"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
)

func TestOldDamageInEtcd(t *testing.T) {
	t.Parallel()
	tools.Long(t)
	c := sandboxtest.Start(t, sandbox.Options{Auth: true})
	as := func(user sandbox.User, more ...string) []string {
		return append(more, endpoints(c), "--user="+user.Name+":"+user.Password)
	}
	root, reader := as(c.Root), as(sandboxtest.AddReader(t, c))
	onePrefix := as(c.Limited, "--watch-prefix="+sandbox.LimitedPrefix)
	// want also holds a no to blaming nobody else.
	want := func(t *testing.T, want answer, user []string, args ...string) {
		t.Helper()
		r := wantCheck(t, want, slices.Concat(args, user)...)
		blamed := slices.DeleteFunc(members(r), func(m observer.MemberReport) bool { return m.State != observer.StateDiverged })
		if len(blamed) > 1 {
			t.Errorf("%d members are blamed: %s", len(blamed), r.Message)
		}
	}
	sandboxtest.Put(t, c, "/app/flag", "on")
	sandboxtest.Put(t, c, "/app/other", "1")
	write := at(sandboxtest.Put(t, c, "/app/last", "1"))
	for _, user := range [][]string{root, reader, onePrefix} {
		want(t, observed("safe to stop"), user, latest, "--stopping=m0")
	}

	wrong := alterValue(t, c, "/app/flag", "no")
	sound := c.Member((slices.Index(c.Members(), wrong) + 1) % 3)
	t.Run("another value", func(t *testing.T) {
		want(t, diverged(wrong.Name, "rvobserver diff"), root, latest)
		want(t, observed("no data was compared"), root, latest, "--hash=false")
		want(t, observed(), root, write, "--etcd-key=/app/last")
		want(t, observed("not its values"), reader, latest)
		want(t, observed("not its values", "--watch-prefix"), onePrefix, latest)
		for _, user := range [][]string{root, reader, onePrefix} {
			want(t, diverged(wrong.Name, "do not stop"), user, latest, "--stopping="+sound.Name)
			want(t, observed("safe to stop"), user, latest, "--stopping="+wrong.Name)
		}
	})
	t.Run("a missing key", func(t *testing.T) {
		sandboxtest.Put(t, c, "/app/flag", "on")
		want(t, observed(), root, latest)
		sandboxtest.Damage(t, wrong, func() error { return wrong.DropKey("/app/other") })
		for _, user := range [][]string{root, reader, onePrefix} {
			want(t, diverged(wrong.Name), user, latest)
		}
	})
	t.Run("the wrong member is down", func(t *testing.T) {
		wrong.Stop()
		want(t, observed("safe to stop"), root, latest, "--stopping="+wrong.Name)
	})
}
