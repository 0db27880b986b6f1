package observer_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// comparingTier gives a fixed comparison.
type comparingTier struct {
	eitherTier
	name  observer.TierName
	state observer.State
	err   error
}

func (c comparingTier) Name() observer.TierName { return c.name }

func (c comparingTier) Compare(context.Context, observer.DiffOptions, []observer.Claim) (tier.Comparison, error) {
	member := observer.MemberReport{Identity: observer.Identity{Name: "m0", Voting: true}, State: c.state}
	return tier.Comparison{Scopes: []observer.DiffScope{{Tier: c.name, Finished: true, Members: []observer.MemberReport{member}}}}, c.err
}

func (c comparingTier) CompareCaches(ctx context.Context, opts observer.DiffOptions, _ []observer.Claim, _ tier.KeyLister) (tier.Comparison, error) {
	return c.Compare(ctx, opts, nil)
}

func TestDiffKeepsWhatOneTierFoundWhenTheOtherFails(t *testing.T) {
	broken, mistaken := errors.New("no discovery"), tier.Invalidf("resource", "no discovery")
	for _, tc := range []struct {
		etcd observer.State
		err  error
		want observer.Verdict
	}{
		{observer.StateDiverged, broken, observer.VerdictDiverged},
		{observer.StateDiverged, mistaken, observer.VerdictDiverged},
		{observer.StateEqual, broken, observer.VerdictUnavailable},
		{observer.StateEqual, mistaken, observer.VerdictInvalid},
	} {
		o, err := observer.New(observer.Config{Tiers: []observer.Tier{
			comparingTier{name: observer.Etcd, state: tc.etcd}, comparingTier{name: observer.APIServer, err: tc.err},
		}})
		if err != nil {
			t.Fatal(err)
		}
		if r := o.Diff(t.Context(), observer.DiffOptions{}); r.Verdict != tc.want || !strings.Contains(r.Message, "no discovery") {
			t.Errorf("etcd %s, and %v: got %s, want %s: %s", tc.etcd, tc.err, r.Verdict, tc.want, r.Message)
		}
	}
}
