package observer

import "github.com/rvobserver/rvobserver/internal/core/tier"

// The types that a question and its report share with the backends.
type (
	// Tier is a set of servers that should all hold the same writes: that of package etcd, or of package apiserver.
	Tier = tier.Backend
	// TierName is Etcd or APIServer.
	TierName = tier.Name

	// Claim is what the caller says was written: a Version or Latest, what to Expect there, and
	// either an etcd Key or the Resource, Namespace, Name and UID of an object.
	Claim = tier.Claim
	// Expect is what happened at a claim's version. The zero value means ExpectWrite or, for Latest with a key or name, ExpectPresent.
	Expect = tier.Expect
	// InvalidError says that a question cannot be asked. It has the Field at fault, and the Reason.
	InvalidError = tier.InvalidError

	// MemberReport is where one member stood at the verdict: its Identity and State, and the Reason if it did not count.
	MemberReport = tier.MemberReport
	// Identity is a member's Name, ID and Endpoint, and whether it is Voting.
	Identity = tier.Identity
	// State is where one member stands on one claim.
	State = tier.State
	// Basis is the kind of proof behind StateObserved.
	Basis = tier.Basis
	// EventType is what a write did to a key or object.
	EventType = tier.EventType

	// DiffOptions narrow a comparison to a Tier, a Prefix, Resources or a Namespace, and bound its Timeout,
	// its Rate and the Limit of its list. The zero value compares all that is configured, at full speed.
	DiffOptions = tier.DiffOptions
	// DiffProgress is how many keys or resources are Done, of about Total.
	DiffProgress = tier.DiffProgress
	// DiffScope is the comparison of one etcd cluster, or of the replicas' caches of one resource.
	DiffScope = tier.DiffScope
	// Difference is one Key or object that is not the same everywhere: its Kind, and the Sides.
	Difference = tier.Difference
	// DifferenceKind says what is wrong on the side that is not sound.
	DifferenceKind = tier.DifferenceKind
	// Side is the Members that hold the same for a key or object.
	Side = tier.Side
	// Holder is one member of a Side: its Name, and the ResourceVersion that it has.
	Holder = tier.Holder
)

// The tiers.
const (
	Etcd      = tier.Etcd
	APIServer = tier.APIServer
)

// What can be expected at a version.
const (
	ExpectWrite   = tier.ExpectWrite   // an Add or Modify at exactly that version
	ExpectDelete  = tier.ExpectDelete  // a delete there
	ExpectAny     = tier.ExpectAny     // either
	ExpectReached = tier.ExpectReached // the member is at or past it, whatever happened there
	ExpectPresent = tier.ExpectPresent // with Latest, the key or object exists and is not being deleted
)

// The states of a member. Behind, unreachable and pending may yet change, and so may unready.
const (
	StateObserved    = tier.StateObserved    // it has the write
	StateBehind      = tier.StateBehind      // it answers, and has not got there
	StateUnreachable = tier.StateUnreachable // it does not answer
	StatePending     = tier.StatePending     // it was not heard before an early verdict, or our requests to it are still queued
	StateDenied      = tier.StateDenied      // TLS or permissions refuse us, or it is no real member
	StateMismatch    = tier.StateMismatch    // what happened at the version is not what was asked
	StateExpired     = tier.StateExpired     // it can no longer show what happened at the version
	StateDiverged    = tier.StateDiverged    // it contradicts its peers or its store, or is of another cluster
	StateDuplicate   = tier.StateDuplicate   // another endpoint is the same member
	StateStopping    = tier.StateStopping    // it is about to be stopped, and left out
	StateUnready     = tier.StateUnready     // it has an alarm or fails /readyz
	StateEqual       = tier.StateEqual       // a comparison read it, and it is on the sound side of every difference
)

// The kinds of proof.
const (
	ByEvent    = tier.ByEvent    // its watch showed the event at the version
	ByState    = tier.ByState    // the key or object stands at the version
	ByPosition = tier.ByPosition // it is at or past the version
	ByDryRun   = tier.ByDryRun   // it answered a dry run as expected
)

// The types of event.
const (
	Added    = tier.Added
	Modified = tier.Modified
	Deleted  = tier.Deleted
)

// The kinds of difference.
const (
	DifferenceAltered  = tier.DifferenceAltered  // an etcd member holds something else than the majority
	DifferenceMissing  = tier.DifferenceMissing  // an etcd member or a cache lacks it
	DifferenceExtra    = tier.DifferenceExtra    // an etcd member holds a key that the majority lacks
	DifferenceTied     = tier.DifferenceTied     // etcd members disagree, and no side has more votes
	DifferenceDeleted  = tier.DifferenceDeleted  // a cache holds an object that its etcd does not
	DifferenceOutdated = tier.DifferenceOutdated // a cache holds another version than its etcd
)
