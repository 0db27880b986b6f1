package cause

import "errors"

// Why a replica does not act on a change. A Private among these is a name from the caller's objects, or the server's words about them.
var (
	DiscoveryUnanswered   = of0(Unconfirmed, "it has the write, and has not yet said what it serves")
	NotDiscovered         = of1[Private](NotServed, "its discovery does not list version %s yet")
	StillServed           = of1[Private](NotInEffect, "it still serves version %s")
	ServesBadly           = of1[Text](NotServed, "it has the write, and %s")
	NamesPending          = of0(NotServed, "the CRD's names have not been accepted yet")
	DefinitionGoing       = of0(NotInEffect, "the definition is being deleted")
	NamesClash            = of1[Private](NameInUse, "the CRD cannot be served as written, since another of its group has the name %q")
	NoAggregatedDiscovery = of0(WrongServer, "it has no aggregated discovery, which {served=true} needs: that takes Kubernetes 1.27 or later")

	DryRunUnanswered = of0(Unconfirmed, "it has not finished the dry run")
	StillAdmits      = of0(NotInEffect, "it admits the sample")
	StillRefuses     = of1[Private](NotInEffect, "it refuses the sample: %.300s")
	RefusesOtherwise = of1[Private](NotInEffect, "it refuses the sample in other words: %.300s")
	NoPolicyRefuses  = of1[Private](NotInEffect, "it refuses the sample, but by no policy or webhook; give --because if this is meant: %.300s")
	DryRunFails      = of1[Private](ServerError, "its dry run fails: %.300s")
	AggregatedSample = of0(BadSample, "that kind is served by another server, which might store a dry run, so none is sent")
	Malformed        = of1[Private](BadSample, "the sample is malformed, so no policy is asked about it: %.300s")
)

// Why an object of a manifest had no answer by the deadline.
var (
	StillBeingDeleted = New("the object is still being deleted: it waits for its finalizers or its grace period")
	KindUnserved      = New("its CRD is in the input, and no replica serves that kind yet")
)

// What a yes leaves open about the effect.
var (
	MayNotBeServed    = New("a CRD or APIService may not be in effect yet: add --served to wait for that")
	MayNotBeEnforced  = New("an admission policy may not be in effect yet: wait for that with --rejects or --admits")
	NothingToServe    = New("--served had no effect, since no CRD or APIService was asked about")
	ServedByDiscovery = New("without the right to list a CRD's objects, only discovery showed that it is served")
)

// ErrUnknownResource is wrapped by the refusal of a name that no replica lists.
var ErrUnknownResource = errors.New("unknown resource")
