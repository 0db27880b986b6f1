//go:build linux

package contest

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/test/campaign/judge/turns"
	"github.com/rvobserver/rvobserver/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func options(t *testing.T) Options {
	t.Helper()
	tools.Long(t)
	t.Parallel()
	return Options{Program: harness.Binary(t), Etcd: []string{tools.Need(t, "etcd")}}
}

func TestCallersTakeTurns(t *testing.T) {
	for name, p := range map[string]plan{
		"a holder dies with its member down": {callers: []caller{{member: 0, killed: during}, {member: 1}}},
		"a member is cut off between two turns": {
			callers: []caller{{member: 0}, {member: 1}},
			cut:     cut{members: []int{2}, releases: 1, length: time.Second},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := &round{Options: options(t), plan: p}
			_, err := r.judged(t.Context(), 3)
			sandboxtest.Must(t, err)
			if len(r.history.Turns) != len(p.callers) || r.killed != p.callers[0].killed {
				t.Errorf("the turns were %v, and a holder was killed: %q", r.history.Turns, r.killed)
			}
		})
	}
}

func TestChecksAloneLoseQuorum(t *testing.T) {
	r := &round{Options: options(t), plan: plan{callers: []caller{{member: 0}, {member: 1}}, together: true}}
	r.Check = true
	found, err := r.judged(t.Context(), 3)
	sandboxtest.Must(t, os.RemoveAll(r.dir))
	if !slices.ContainsFunc(found, func(v turns.Violation) bool { return v.Kind == turns.LostQuorum }) {
		t.Errorf("got %v", err)
	}
}
