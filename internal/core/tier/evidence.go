package tier

import (
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/quorum"
	"github.com/rvobserver/rvobserver/versioner"
)

// Basis is the kind of proof behind StateObserved.
type Basis string

// The kinds of proof.
const (
	ByEvent    Basis = "event"    // its watch showed the event at the version
	ByState    Basis = "state"    // the key or object stands at the version
	ByPosition Basis = "position" // it is at or past the version
	ByDryRun   Basis = "dry-run"  // it answered a dry run as expected
)

// EventType is what a write did to a key or object.
type EventType string

// The types of event.
const (
	Added    EventType = "ADDED"
	Modified EventType = "MODIFIED"
	Deleted  EventType = "DELETED"
)

// Evidence is one member's finding about one claim, and the conditions under which it holds.
type Evidence struct {
	State State
	Basis Basis
	Event EventType
	// Position is the version that a local read on the member would see; zero if unknown.
	Position versioner.Version
	// Target is the version that Claim.Latest came to mean.
	Target versioner.Version
	// Cause continues "m2 is behind: ". It holds no value, and no key or name that the claim does not.
	Cause *cause.Cause
	// Narrowed says what a yes leaves out.
	Narrowed *cause.Cause
	// Final says that waiting will not clear StateUnready.
	Final bool

	// ID is the identity that the member showed with this evidence, if it may differ from Identity.ID.
	ID string
	// Shown lets the members of a tier be compared.
	Shown Digests
	// ShownPerResource holds Shown.Revision for each resource, in a question about several. Versions of two may be of two stores.
	ShownPerResource []uint64

	// Conditions are checked at the moment of a verdict.
	Conditions Conditions
	// Recheck is set on evidence that is made of other evidence, such as that of several resources.
	// It makes it again from what still holds, and must not block.
	Recheck func(Evidence) Evidence
}

// Digests are fingerprints of what a member holds at the version in question.
// Zero means "not shown". Two members contradict each other when they both
// show one of these and it differs.
type Digests struct {
	// Revision covers every change at the version; Watched only those inside a narrowed watch.
	Revision, Watched uint64
	// Object covers what became of the key or object that the claim names.
	Object uint64
	// Store covers the store's contents as of the version.
	Store uint64
	// Members covers the ids in an etcd voter's member list.
	Members uint64
}

// Settled reports whether waiting will not change the state.
func (e *Evidence) Settled() bool {
	switch e.State {
	case "", StatePending, StateBehind, StateUnreachable:
		return false
	case StateUnready:
		return e.Final
	}
	return true
}

// Vote returns what the evidence adds to a count.
func (e *Evidence) Vote() quorum.Vote {
	switch {
	case e.State == StateObserved:
		return quorum.Yes
	case e.State == StateStopping:
		return quorum.Stopping
	case e.Settled():
		return quorum.No
	}
	return quorum.Open
}

// Mark replaces the state and its cause.
func (e *Evidence) Mark(state State, why *cause.Cause) { e.State, e.Cause = state, why }
