package tier

import (
	"slices"
)

// Question is what a backend needs of an observer.Question, which explains the fields.
type Question struct {
	Claim
	Stopping []string
	// Strict holds the members to the rules of stopping, even if none is named.
	Strict           bool
	Hash, SkipServed bool
}

// The resources that define others.
const (
	CRDs        = "customresourcedefinitions.apiextensions.k8s.io"
	apiServices = "apiservices.apiregistration.k8s.io"
)

var admissionPolicies = []string{
	"validatingadmissionpolicies", "validatingadmissionpolicybindings", "mutatingadmissionpolicies", "mutatingadmissionpolicybindings",
}

// DefinesResources reports whether r is that of CRDs or APIServices.
func (r Resource) DefinesResources() bool { return r.String() == CRDs || r.String() == apiServices }

// TakesEffectLater is true of the resources that a replica acts on only some time after its cache has a write.
func (r Resource) TakesEffectLater() bool {
	return r.DefinesResources() || r.Group == "admissionregistration.k8s.io" && slices.Contains(admissionPolicies, r.Plural)
}

// AwaitsEffect reports whether a replica must also act on what the question covers of r.
func (q Question) AwaitsEffect(r Resource) bool {
	// Without a name, latest is about the caches, unless it asks for policies alone.
	aboutCaches := q.Latest && q.Resolved.String() != r.String() || q.NamesNoDefinition()
	return !q.SkipServed && !aboutCaches && !q.Expect.IsDryRun() && r.TakesEffectLater()
}

// NamesNoDefinition is true of a claim about CRDs or APIServices that points to none, by a name or by its write.
func (c Claim) NamesNoDefinition() bool {
	return (c.Latest || c.Expect == ExpectReached) && c.Name+c.Deleted.Name == "" && c.Resolved.DefinesResources()
}
