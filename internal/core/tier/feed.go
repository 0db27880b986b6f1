package tier

import (
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

// FeedID names a feed.
type FeedID struct {
	Tier Name
	// Store is empty for the main etcd, and otherwise names the resources kept in another one.
	// Versions compare only among feeds with the same Tier, Store, Resource and Namespace.
	Store string
	// Resource is set on apiservers, which have a feed for each.
	Resource string
	// Namespace is set if only that one is watched. It may be a caller's text.
	Namespace string
	Endpoint  string
	// Instance is that of the member's Identity.
	Instance string
}

// FeedStatus is the state of one feed, from memory.
type FeedStatus struct {
	FeedID
	// Member is filled in by the tier, which knows who is behind the endpoint.
	Member Identity
	// Up means that there is a session, and that the member has answered lately.
	Up bool
	// Reconnecting means that it is not up only because its connection was lost a moment ago, and is being made again.
	Reconnecting bool
	// Tried is false until the first attempt to connect has ended one way or the other.
	Tried bool
	// State and Cause say what is wrong when the feed is not up.
	State State
	Cause *cause.Cause
	// Voters is that of the Roster.
	Voters int
	// Alarms are those that an etcd member which is up last showed.
	Alarms []string
	// Position is what a local read would see, and Shown the highest version that the
	// watch has shown. Both are zero without a session.
	Position, Shown versioner.Version
	LastHeard       time.Time
	Events          uint64
	Restarts        map[BreakReason]uint64
}

// FeedEventKind is what happened to a feed.
type FeedEventKind int

// The things that a Listener is told.
const (
	Began  FeedEventKind = iota + 1 // a watch starts after Version
	Showed                          // the watch showed changes at Version, with that Digest
	Broke                           // the session ended, or none could be had: forget what it showed
)

// FeedEvent is one thing that happened to a feed.
type FeedEvent struct {
	Feed    FeedID
	Kind    FeedEventKind
	Version versioner.Version
	Digest  uint64
	// Gone is set with Broke if the member cannot be reached. One that has only ended a connection or a watch is not gone.
	Gone bool
}

// Listener hears a feed's events in order. It runs in the receive loop, and must not block.
type Listener func(FeedEvent)

// BreakReason is the kind of a break. There are few, so that it can label a metric.
type BreakReason string

// The reasons for starting a watch again.
const (
	BreakDisconnected BreakReason = "disconnected"
	BreakSilent       BreakReason = "silent"
	BreakStalled      BreakReason = "stalled"
	BreakCompacted    BreakReason = "compacted"
	BreakDenied       BreakReason = "denied"
	BreakChanged      BreakReason = "changed" // the member is no longer what or where it was
)
