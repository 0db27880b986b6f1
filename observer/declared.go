package observer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// throughDefinition restates a question about an object whose kind no server may know, by the CRD beside it.
func (o *Observer) throughDefinition(q Question) Question {
	switch {
	case q.Declared == nil || q.Declared.DefinedBy == "":
	case q.Expect == ExpectDelete:
		// A CRD goes only after all of its objects, and a replica that no longer serves it shows none.
		q.Claim = Claim{Latest: true, Expect: ExpectDelete, Resource: tier.CRDs, Name: q.Declared.DefinedBy, Declared: &tier.Declared{}}
		q.SkipServed = false
	case o.replicas == nil:
		q.Resource = q.Declared.DefinedBy
	}
	return q
}

// resolve waits for a kind that may be new. Each try waits for fresh discovery.
func (o *Observer) resolve(ctx context.Context, c Claim) (Claim, error) {
	waits := c.Declared != nil && c.Declared.MayBeNew && o.replicas != nil
	var unknown error
	for {
		resolved, err := o.objects().Resolve(ctx, c)
		if errors.Is(err, cause.ErrUnknownResource) && waits {
			unknown = err
		} else if unknown == nil || err == nil || ctx.Err() == nil {
			return resolved, err
		}
		if ctx.Err() != nil && c.Declared.DefinedBy != "" {
			return c, cause.KindUnserved
		} else if ctx.Err() != nil {
			return c, unknown
		}
	}
}

// observeDeletion waits for a declared object that is being deleted. Any other claim is a mismatch while its object stands.
func (o *Observer) observeDeletion(ctx context.Context, f fanout) Report {
	report := f.run(ctx)
	if report.Verdict != VerdictMismatch || o.replicas == nil {
		return report
	}
	switch gone, terminating := o.replicas.AwaitGone(ctx, f.q.Claim); {
	case terminating, gone && ctx.Err() != nil:
		return Report{Verdict: VerdictTimeout}.Because(cause.StillBeingDeleted)
	case gone:
		return f.run(ctx) // A member that still holds the object now has it wrong.
	}
	return report
}

// omission is why an item passed without its object. It takes the names of all that did.
type omission struct {
	why func(names string) *cause.Cause
}

var (
	crdsAbsent    = &omission{cause.CRDsAbsent}
	crdsForbidden = &omission{cause.CRDsForbidden}
	jobsGone      = &omission{cause.JobsGone}
)

// observeDeclared lets an object of a manifest be missing, where the manifest allows that.
func (o *Observer) observeDeclared(ctx context.Context, q Question, start time.Time) Report {
	report := o.observe(ctx, q, start)
	if q.Declared == nil || q.Expect != ExpectPresent {
		return report
	}
	var why *omission
	switch missing := report.mismatchFor(cause.IsAbsent) && !report.mismatchFor(cause.NoSuchNamespace); {
	case q.Declared.Expires && (missing || report.mismatchFor(cause.ObjectGoing)):
		why = jobsGone
	case q.Declared.InCRDsFolder && missing:
		why = crdsAbsent
	case q.Declared.InCRDsFolder && report.Verdict == VerdictUnavailable && report.forbiddenByEveryReplica():
		return Report{OK: true, Verdict: VerdictObserved, ResourceVersion: report.ResourceVersion, leftOut: crdsForbidden}.Because(report.why())
	default:
		return report
	}
	// A member that still holds it must not pass.
	q.Expect = ExpectAny
	report = o.observe(ctx, q, start)
	report.leftOut = why
	return report
}

func (r Report) mismatchFor(why *cause.Cause) bool {
	return r.Verdict == VerdictMismatch && slices.ContainsFunc(r.Tiers, func(t TierReport) bool {
		return slices.ContainsFunc(t.Members, func(m MemberReport) bool { return m.Cause == why })
	})
}

func (r Report) forbiddenByEveryReplica() bool {
	return slices.ContainsFunc(r.Tiers, func(t TierReport) bool {
		return t.Tier == APIServer && len(t.Members) > 0 &&
			!slices.ContainsFunc(t.Members, func(m MemberReport) bool { return m.Reason != string(cause.Forbidden) })
	})
}

// omissions names the items that passed without their objects.
func omissions(items []Report) (clauses []*cause.Cause) {
	for _, kind := range []*omission{crdsAbsent, crdsForbidden, jobsGone} {
		var names []string
		for _, item := range items {
			if item.leftOut == kind {
				names = append(names, item.Name)
			}
		}
		if len(names) > 0 {
			clauses = append(clauses, kind.why(cause.FirstFew(names)))
		}
	}
	return clauses
}

// known resolves a claim from memory, and leaves it as it is otherwise.
func (o *Observer) known(c Claim) Claim {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	if resolved, err := o.resolve(ctx, c); err == nil {
		return resolved
	}
	return c
}
