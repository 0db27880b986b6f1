package observer

import (
	"slices"

	"github.com/rvobserver/rvobserver/internal/cause"
)

// The resources that define others.
const (
	crds        = "customresourcedefinitions.apiextensions.k8s.io"
	apiServices = "apiservices.apiregistration.k8s.io"
)

var admissionPolicies = []string{
	"validatingadmissionpolicies", "validatingadmissionpolicybindings", "mutatingadmissionpolicies", "mutatingadmissionpolicybindings",
}

// DefinesResources reports whether r is that of CRDs or APIServices.
func (r Resource) DefinesResources() bool { return r.String() == crds || r.String() == apiServices }

// takesEffectLater is true of the resources that a replica acts on only some time after its cache has a write.
func (r Resource) takesEffectLater() bool {
	return r.DefinesResources() || r.Group == "admissionregistration.k8s.io" && slices.Contains(admissionPolicies, r.Plural)
}

// AwaitsEffect reports whether a replica must also act on what the question covers of r. For backends only.
func (q *Question) AwaitsEffect(r Resource) bool {
	// Without a name, latest is about the caches, unless it asks for policies alone.
	aboutCaches := q.Latest && q.Resolved.String() != r.String() || q.namesNoDefinition()
	return !q.SkipServed && !aboutCaches && !q.Expect.isDryRun() && r.takesEffectLater()
}

// namesNoDefinition is true of a question about CRDs or APIServices that points to none, by a name or by its write.
func (q *Question) namesNoDefinition() bool {
	return (q.Latest || q.Expect == ExpectReached) && q.Name+q.Deleted.Name == "" && q.Resolved.DefinesResources()
}

func (q *Question) validateEffect() error {
	if q.Served && q.namesNoDefinition() {
		return Invalidf("served", "needs the name of the CRD or APIService")
	}
	return nil
}

// effectLeftOut says what a yes to the resolved question does not show.
func (q *Question) effectLeftOut(tiers []Tier) []string {
	var why *cause.Cause
	switch later := q.Resolved.takesEffectLater(); {
	case q.Expect.isDryRun() || len(q.Stopping) > 0:
		return nil
	case indexOf(tiers, APIServer) < 0 && (later || q.Declared != nil && q.Expect == ExpectPresent):
		why = cause.StoredOnly
	case later && q.SkipServed:
		why = cause.EffectSkipped
	case q.namesNoDefinition():
		why = cause.NoDefinitionNamed
	default:
		return nil
	}
	return []string{why.Error()}
}
