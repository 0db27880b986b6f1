package integration

import (
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

// A member keeps the hash that it made while compacting, until it restarts.
func TestHashAfterACompactionAtTheCurrentRevision(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	hash := []string{latest, "--hash", "--timeout=20s", endpoints(c)}
	sandboxtest.Put(t, c, "/app/gone", "1")
	compactAt := func(revision int64) {
		sandboxtest.Must(t, c.Compact(t.Context(), revision))
		wantCheck(t, observed("3 of 3"), hash...)
		sandboxtest.Must(t, sandboxtest.Follower(t, c).Restart(t.Context()))
		wantCheck(t, observed("3 of 3"), hash...)
	}
	compactAt(sandboxtest.Delete(t, c, "/app/gone"))
	compactAt(sandboxtest.Put(t, c, "/app/flag", "on"))

	altered := alterValue(t, c, "/app/flag", "no")
	wantCheck(t, diverged(altered.Name), hash...)
}
