package apiserver

import (
	"testing"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// Each served version has a cache of its own, and a reader may use either.
func TestAWriteMustBeInEveryVersionOfItsResource(t *testing.T) {
	var parts allOrAny
	for _, r := range []tier.Resource{{Plural: "widgets", Version: "v1"}, {Plural: "widgets", Version: "v2"}, {Plural: "secrets", Version: "v1"}} {
		parts = append(parts, &member{resource: r})
	}
	const observed, behind, mismatch = observer.StateObserved, observer.StateBehind, observer.StateMismatch
	for states, want := range map[[3]observer.State]observer.State{
		{observed, behind, mismatch}: behind,
		{observed, observed, behind}: observed,
		{behind, behind, observed}:   observed,
	} {
		each := []tier.Evidence{{State: states[0]}, {State: states[1]}, {State: states[2]}}
		if got := parts.decisive(observer.Claim{Version: 42}, each).State; got != want {
			t.Errorf("%v: got %s, want %s", states, got, want)
		}
	}
}
