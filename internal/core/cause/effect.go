package cause

import "errors"

// Why a replica does not act on a change. A Private among these is a name from the caller's objects, or the server's words about them.
var (
	DiscoveryUnanswered   = of0(Unconfirmed, "it has the write, and has not yet said what it serves")
	NotDiscovered         = of1[Private](NotServed, "its discovery does not list version %s yet")
	StillServed           = of1[Private](NotInEffect, "it still serves version %s")
	ServesBadly           = of1[Text](NotServed, "it has the write, and %s")
	PoliciesUnloaded      = of0(NotInEffect, "it has the write, and takes a second to load its admission policies again")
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

// Why an object that exists is not what was asked about.
var (
	ObjectGoing     = of0(BeingDeleted, "it is being deleted")
	NamespaceGoing  = of1[Private](BeingDeleted, "its namespace %s is being deleted")
	NoSuchNamespace = of0(Absent, "it is absent, and so is its namespace")
	OtherManifest   = of0(NotApplied, "another manifest was applied last, and the object lacks this one's changes: did the apply fail? kubectl diff shows them")
	VersionLacking  = of1[Private](NotApplied, "the stored CRD does not serve version %s: apply this one, which helm upgrade does not do for a crds folder")
)

// What a yes leaves out about the objects and their effect.
var (
	EffectSkipped     = New("the effect was not awaited")
	NoDefinitionNamed = New("no CRD or APIService was named, so none was checked for being served")
	StoredOnly        = New("only etcd was asked, which does not show what an object holds or whether it is in effect")
	ServedByDiscovery = New("without the right to list a CRD's objects, only discovery showed that it is served")
	NamespaceUnread   = of1[string]("", "without the right to get the namespace %s, it was not checked for being deleted")
	CRDsAbsent        = of1[string]("", "left out of the chart's crds folder, since they are absent: %s")
	CRDsForbidden     = of1[string]("", "left out of the chart's crds folder, since we may not read them: %s")
	JobsGone          = of1[string]("", "absent, and taken to have run, since they have a ttlSecondsAfterFinished: %s")
)

// ErrUnknownResource is wrapped by the refusal of a name that no replica lists.
var ErrUnknownResource = errors.New("unknown resource")
