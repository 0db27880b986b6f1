package tier

import "slices"

// State is where one member stands on one claim. The zero value counts as StatePending.
type State string

// The states of a member. Behind, unreachable and pending may yet change, and so may unready.
const (
	StateObserved    State = "observed"    // it has the write
	StateBehind      State = "behind"      // it answers, and has not got there
	StateUnreachable State = "unreachable" // it does not answer
	StatePending     State = "pending"     // it was not heard before an early verdict, or our requests to it are still queued
	StateDenied      State = "denied"      // TLS or permissions refuse us, or it is no real member
	StateMismatch    State = "mismatch"    // what happened at the version is not what was asked
	StateExpired     State = "expired"     // it can no longer show what happened at the version
	StateDiverged    State = "diverged"    // it contradicts its peers or its store, or is of another cluster
	StateDuplicate   State = "duplicate"   // another endpoint is the same member
	StateStopping    State = "stopping"    // it is about to be stopped, and left out
	StateUnready     State = "unready"     // it has an alarm or fails /readyz
	StateEqual       State = "equal"       // a comparison read it, and it is on the sound side of every difference
	StateCurrent     State = "current"     // in a status: it answers, has not diverged, and is within the allowed lag
)

// severity orders the states that a member can have for one resource, from the sound ones up.
var severity = []State{
	StateObserved, StateEqual, StateCurrent, "", StatePending, StateDuplicate, StateBehind, StateUnreachable,
	StateUnready, StateExpired, StateMismatch, StateDenied, StateDiverged,
}

// Worse reports whether a is further from a yes than b. A member is as good as the worst of its resources.
func Worse(a, b State) bool { return slices.Index(severity, a) > slices.Index(severity, b) }
