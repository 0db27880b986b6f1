package effect

import (
	"context"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// AwaitAdmission makes dry runs of the claim's sample until the replica answers as the claim expects, or never will.
// The evidence is observed or a mismatch.
func AwaitAdmission(ctx context.Context, r Replica, c tier.Claim) (tier.Evidence, error) {
	scope := wire.Scope{Resource: c.Resolved}.Within(c.Namespace)
	if err := refuseAggregated(ctx, r, scope); err != nil {
		return tier.Evidence{}, err
	}
	var stored wire.Metadata
	polls, outdated := 0, true
	return r.await(ctx, func(ctx context.Context, conn *wire.Conn) (_ tier.Evidence, err error) {
		if polls++; outdated || polls%rereadEvery == 0 {
			if stored, err = conn.Stored(ctx, scope, c.Name); err != nil {
				return tier.Evidence{}, err
			}
		}
		refusal, err := conn.DryRun(ctx, scope, c.Name, stored.Version, c.Declared.Sample)
		if err != nil {
			return tier.Evidence{}, err
		}
		outdated = refusal != nil && refusal.Kind == wire.Outdated
		return judge(refusal, c), nil
	})
}

// refuseAggregated keeps a sample from a server that may take a dry run for a real write.
func refuseAggregated(ctx context.Context, r Replica, scope wire.Scope) error {
	if !scope.Custom {
		return nil
	}
	return r.Do(ctx, func(conn *wire.Conn) error {
		groups, err := conn.AggregatedGroups(ctx)
		if slices.Contains(groups, scope.Group) {
			return wire.Denied(cause.AggregatedSample)
		}
		return err
	})
}

// judge holds the outcome of one dry run against a claim. A nil refusal is an admission.
func judge(refusal *wire.Refusal, c tier.Claim) tier.Evidence {
	is := func(state tier.State, why *cause.Cause) tier.Evidence {
		return tier.Evidence{State: state, Basis: tier.ByDryRun, Cause: why}
	}
	admits, because := c.Expect == tier.ExpectAdmitted, c.Declared.Because
	if refusal == nil && admits {
		return is(tier.StateObserved, nil)
	} else if refusal == nil {
		return is(tier.StateBehind, cause.StillAdmits)
	}
	said := cause.Private(refusal.Message)
	switch {
	case refusal.Kind == wire.Transient || refusal.Kind == wire.Outdated:
		return is(tier.StateBehind, cause.DryRunFails(said))
	case admits:
		return is(tier.StateBehind, cause.StillRefuses(said))
	case because == "" && refusal.Kind == wire.ByPolicy, because != "" && strings.Contains(refusal.Message, because):
		return is(tier.StateObserved, cause.New("%.300s", said))
	case refusal.Kind == wire.BySchema && !c.Resolved.Custom:
		// No policy is asked about an object that is malformed, and a built-in schema does not change.
		return is(tier.StateMismatch, cause.Malformed(said))
	case because != "":
		return is(tier.StateBehind, cause.RefusesOtherwise(said))
	}
	return is(tier.StateBehind, cause.NoPolicyRefuses(said))
}
