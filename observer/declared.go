package observer

import (
	"context"
	"errors"
	"slices"

	"github.com/rvobserver/rvobserver/internal/applied"
	"github.com/rvobserver/rvobserver/internal/cause"
)

// The resources that define others.
const (
	crds        = "customresourcedefinitions.apiextensions.k8s.io"
	apiServices = "apiservices.apiregistration.k8s.io"
)

// Declared is what a manifest says of an object, beyond its name. For this module's input reader only; others use package pipeline.
type Declared struct {
	// Origin is the file and line.
	Origin string
	// DefinedBy names the CRD of its kind, if that is in the same input.
	DefinedBy string
	// MayBeNew says that the replicas may have yet to list its kind.
	MayBeNew bool
	// Values is the digest of the manifest, and is empty for a bare name. Versions are those that a CRD marks as served.
	Values   applied.Digest
	Versions []string
	// InCRDsFolder marks a CRD of a chart's crds folder, which Helm may have been told to skip.
	InCRDsFolder bool
	// Expires marks a Job that is removed once it has run.
	Expires bool
	// Sample is the object as JSON, for ExpectAdmitted and ExpectRejected. Because is text that a rejection must hold.
	Sample  []byte
	Because string
}

func (e Expect) isDryRun() bool { return e == ExpectAdmitted || e == ExpectRejected }

// definesResources reports whether r is that of CRDs or APIServices.
func (r Resource) definesResources() bool { return r.String() == crds || r.String() == apiServices }

// throughDefinition restates a question about an object whose kind no server may know, by the CRD beside it.
func (o *Observer) throughDefinition(q Question, tiers []Tier) Question {
	switch {
	case q.Declared == nil || q.Declared.DefinedBy == "":
	case q.Expect == ExpectDelete:
		// A CRD goes only after all of its objects, and a replica that no longer serves it shows none.
		q.Claim = Claim{Latest: true, Expect: ExpectDelete, Resource: crds, Name: q.Declared.DefinedBy, Declared: &Declared{}}
		q.Served = indexOf(tiers, APIServer) >= 0
	case indexOf(o.tiers, APIServer) < 0:
		q.Resource = q.Declared.DefinedBy
	}
	return q
}

// resolve waits for a kind that may be new. Each try waits for fresh discovery.
func (o *Observer) resolve(ctx context.Context, c Claim) (Claim, error) {
	if o.resolver == nil {
		return c, nil
	}
	waits := c.Declared != nil && c.Declared.MayBeNew && indexOf(o.tiers, APIServer) >= 0
	var unknown error
	for {
		resolved, err := o.resolver.Resolve(ctx, c)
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
func (o *Observer) observeDeletion(ctx context.Context, ask func() Report, c Claim) Report {
	replicas, ok := preferAPIServer[interface {
		AwaitGone(context.Context, Claim) (gone, terminating bool)
	}](o.tiers)
	for {
		report := ask()
		if report.Verdict != VerdictMismatch || !ok {
			return report
		}
		switch gone, terminating := replicas.AwaitGone(ctx, c); {
		case terminating, gone && ctx.Err() != nil:
			return Report{Verdict: VerdictTimeout}.Because(cause.StillBeingDeleted)
		case !gone:
			return report
		}
		// It is asked once more. A member that still holds the object then has it wrong.
		ok = false
	}
}

// warnOfEffect says what a yes leaves open, if it is about an object that a replica acts on late.
func warnOfEffect(report Report, q Question) Report {
	policies := []string{"validatingadmissionpolicies", "validatingadmissionpolicybindings", "mutatingadmissionpolicies", "mutatingadmissionpolicybindings"}
	switch r := q.Resolved; {
	case !report.OK || q.Expect.isDryRun() || len(q.Stopping) > 0:
	case r.definesResources() && !q.Served:
		return report.warning(cause.MayNotBeServed)
	case r.Group == "admissionregistration.k8s.io" && slices.Contains(policies, r.Plural):
		return report.warning(cause.MayNotBeEnforced)
	}
	return report
}

// servedOrNot keeps Served for the claims that it is about.
func servedOrNot(q Question) (served bool, _ error) {
	if !q.Served || !q.Resolved.definesResources() || q.Expect.isDryRun() {
		return false, nil
	}
	if q.Name == "" && q.Deleted.Name == "" {
		return false, Invalidf("served", "needs the name of the CRD or APIService")
	}
	return true, nil
}

// sumUpEffects gives a yes of one or more items the warnings that depend on all of them.
func sumUpEffects(r Report, q Question, items []Report) Report {
	if r.OK && q.Served && !slices.ContainsFunc(items, func(item Report) bool { return item.served }) {
		r = r.warning(cause.NothingToServe)
	}
	has := func(e Expect) bool {
		return slices.ContainsFunc(items, func(item Report) bool { return item.Expect == e })
	}
	// A rejection shows a new policy in effect, and an admission that one has gone.
	if has(ExpectRejected) || has(ExpectAdmitted) && has(ExpectDelete) {
		r.Warnings = slices.DeleteFunc(r.Warnings, func(w string) bool { return w == cause.MayNotBeEnforced.Error() })
	}
	return r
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
