package cli

import (
	"context"
	"slices"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/input"
	"github.com/rvobserver/rvobserver/observer"
)

// askInContextNamespace gives the kubeconfig's namespace to the objects that the caller named without one.
func (c *cluster) askInContextNamespace(ctx context.Context, r input.Request) observer.Report {
	var guessed []observer.Claim
	fill := func(claim *observer.Claim) {
		if claim.Name != "" && claim.Namespace == "" && c.namespace != "" {
			claim.Namespace = c.namespace
			guessed = append(guessed, *claim)
		}
	}
	fill(&r.Claim)
	for _, item := range r.Items {
		if item[0].Declared != nil {
			fill(&item[0])
		}
	}
	report := r.Ask(ctx, c.observer)
	// In the wrong namespace an object is absent, which fails most questions and passes the others.
	failedAsAbsent := report.Verdict == observer.VerdictMismatch && !foundObject(report)
	if slices.ContainsFunc(guessed, func(claim observer.Claim) bool {
		return (failedAsAbsent || report.OK && passesIfAbsent(claim)) && c.namespaced(ctx, claim)
	}) {
		report = report.Noting("without -n, a namespaced object is looked for in " + c.namespace)
	}
	return report
}

func passesIfAbsent(c observer.Claim) bool {
	return c.Latest && c.Expect != "" && c.Expect != observer.ExpectWrite && c.Expect != observer.ExpectPresent
}

// foundObject reports whether a mismatch is about an object that was there.
func foundObject(r observer.Report) bool {
	if i := r.Deciding(); i >= 0 {
		r = r.Items[i]
	}
	return slices.ContainsFunc(r.Tiers, func(t observer.TierReport) bool {
		return slices.ContainsFunc(t.Members, func(m observer.MemberReport) bool {
			return m.Reason == string(cause.NotApplied) || m.Reason == string(cause.BeingDeleted)
		})
	})
}
