package proof

import (
	"testing"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/membership"
)

// A voter that lost writes looks sound until it has read again after the last of the others.
func TestAProofLapsesWhenAnotherVoterJoins(t *testing.T) {
	r, at42 := NewRound(tier.Question{}, nil), membership.Reading{Version: 42}
	r.join(0, &session{}, at42)
	proved := r.goal().bind(byPosition())
	if e := proved.Check(); e.State != tier.StateObserved || e.Target != 42 {
		t.Errorf("alone: %s at %d", e.State, e.Target)
	}
	r.join(0, &session{}, at42)
	if e := proved.Check(); e.State != tier.StateBehind {
		t.Errorf("after a join with the same revision: %s", e.State)
	}
}

func TestAReadOfAnEarlierAttemptIsNoTarget(t *testing.T) {
	r := NewRound(tier.Question{}, nil)
	r.join(0, &session{}, membership.Reading{Version: 42})
	r.startOver(0)
	r.join(0, &session{}, membership.Reading{Version: 43})
	if g := r.goal(); g.attempt != 1 || g.target != 0 {
		t.Errorf("attempt %d has the target %d", g.attempt, g.target)
	}
}
