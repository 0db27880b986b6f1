package diff

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/proof"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

func TestDisagreements(t *testing.T) {
	one, two := entry{version: 1, digest: 1}, entry{version: 2, digest: 2}
	for name, test := range map[string]struct {
		a, b listing
		want []string
	}{
		"empty":           {},
		"the same":        {listing{"x": one, "y": two}, listing{"x": one, "y": two}, nil},
		"another version": {listing{"x": one, "y": one}, listing{"x": one, "y": two}, []string{"y"}},
		"another object":  {listing{"x": one}, listing{"x": {version: 1, digest: 2}}, []string{"x"}},
		"only in one":     {listing{"x": one}, listing{"y": one}, []string{"x", "y"}},
		"etcd's keys":     {listing{"x": one, "y": one}, listing{"x": {version: 1}, "y": {version: 2}}, []string{"y"}},
	} {
		if got := disagreements(test.a, test.b); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestRecord(t *testing.T) {
	scope := wire.Scope{Resource: tier.Resource{Version: "v1", Plural: "configmaps", Namespaced: true}}
	object := func(name string, stored, cached versioner.Version, outcome proof.Outcome) *proof.Object {
		return &proof.Object{
			Scope: scope.Within("shop"), Name: name, Outcome: outcome,
			Stored: wire.Metadata{Version: stored}, Cached: wire.Metadata{Version: cached},
		}
	}
	const equal, behind, diverged = tier.StateEqual, tier.StateBehind, tier.StateDiverged
	for name, test := range map[string]struct {
		a, b        []*proof.Object
		states      [2]tier.State
		differences []string
	}{
		"nothing differs": {states: [2]tier.State{equal, equal}},
		"each kind, in the order of the keys": {
			b:      []*proof.Object{object("z", 0, 5, proof.Wrong), object("y", 7, 0, proof.Wrong), object("x", 7, 5, proof.Wrong)},
			states: [2]tier.State{equal, diverged},
			differences: []string{
				"shop/x outdated etcd@7 b@5", "shop/y missing etcd@7 b@0", "shop/z deleted etcd@0 b@5",
			},
		},
		"one object in two caches": {
			a: []*proof.Object{object("x", 7, 6, proof.Lags)}, b: []*proof.Object{object("x", 7, 5, proof.Wrong)},
			states:      [2]tier.State{behind, diverged},
			differences: []string{"shop/x outdated etcd@7 a@6 b@5"},
		},
		"lag does not excuse a wrong object": {
			a:           []*proof.Object{object("x", 7, 5, proof.Wrong), object("y", 9, 0, proof.Lags)},
			states:      [2]tier.State{diverged, equal},
			differences: []string{"shop/x outdated etcd@7 a@5", "shop/y missing etcd@9 a@0"},
		},
	} {
		c := &comparison{run: &run{}, Target: Target{Scope: scope}}
		c.record([]*cache{
			{index: c.tally.Enter(tier.Identity{Name: "a"}), differing: test.a},
			{index: c.tally.Enter(tier.Identity{Name: "b"}), differing: test.b},
		})
		c.tally.Finish()
		var report tier.Comparison
		c.tally.AddTo(&report)

		var differences []string
		for _, d := range report.Differences {
			text := fmt.Sprintf("%s/%s %s", d.Namespace, d.Name, d.Kind)
			for _, side := range d.Sides {
				text += fmt.Sprintf(" %s@%d", side.Members[0].Name, side.Members[0].ResourceVersion)
			}
			differences = append(differences, text)
		}
		members := report.Scopes[0].Members
		states := [2]tier.State{members[0].State, members[1].State}
		if states != test.states || !slices.Equal(differences, test.differences) {
			t.Errorf("%s: got %v %q, want %v %q", name, states, differences, test.states, test.differences)
		}
	}
}
