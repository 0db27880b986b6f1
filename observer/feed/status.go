package feed

import (
	"context"
	"maps"
	"time"

	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// reconnectWithin is how long after its last answer a member with a lost connection is Reconnecting.
const reconnectWithin = 3 * time.Second

// ID names a feed.
type ID struct {
	Tier observer.TierName
	// Store is empty for the main etcd, and otherwise names the resources kept in another one.
	// Versions compare only among feeds with the same Tier, Store and Resource.
	Store string
	// Resource is set on apiservers, which have a feed for each.
	Resource string
	Endpoint string
	// Instance is that of the member's observer.Identity.
	Instance string
}

// Status is the state of one feed, from memory.
type Status struct {
	ID
	// Member is filled in by the tier, which knows who is behind the endpoint.
	Member observer.Identity
	// Up means that there is a session, and that the member has answered lately.
	Up bool
	// Reconnecting means that it is not up only because its connection was lost a moment ago, and is being made again.
	Reconnecting bool
	// Tried is false until the first attempt to connect has ended one way or the other.
	Tried bool
	// State and Cause say what is wrong when the feed is not up.
	State observer.State
	Cause *cause.Cause
	// Alarms are those that an etcd member which is up last showed.
	Alarms []string
	// Position is what a local read would see, and Shown the highest version that the
	// watch has shown. Both are zero without a session.
	Position, Shown versioner.Version
	LastHeard       time.Time
	Events          uint64
	Restarts        map[Reason]uint64
}

// EventKind is what happened to a feed.
type EventKind int

// The things that a Listener is told.
const (
	Began  EventKind = iota + 1 // a watch starts after Version
	Showed                      // the watch showed changes at Version, with that Digest
	Broke                       // the session ended, or none could be had: forget what it showed
)

// Event is one thing that happened to a feed.
type Event struct {
	Feed    ID
	Kind    EventKind
	Version versioner.Version
	Digest  uint64
	Break   Break
}

// Listener hears a feed's events in order. It runs in the receive loop, and must not block.
type Listener func(Event)

func (f *Feed[S]) tell(e Event) {
	if f.cfg.Listener != nil {
		e.Feed = f.cfg.ID
		f.cfg.Listener(e)
	}
}

// Status never waits on the member.
func (f *Feed[S]) Status() Status {
	now := f.now.Load()
	f.mu.Lock()
	st := Status{ID: f.cfg.ID, LastHeard: f.lastHeard, Events: f.events.Load(), Restarts: maps.Clone(f.restarts)}
	f.mu.Unlock()
	e, transient := now.down, now.transient
	if s := now.session; s != nil {
		e = s.Stand(observer.Evidence{})
		transient = e.State != "" && s.ctx.Err() != nil && asBreak(context.Cause(s.ctx)).Transient
		s.mu.Lock()
		st.Position, st.Shown, st.LastHeard = s.position, s.history.through, s.heard()
		s.mu.Unlock()
	}
	st.Up, st.Tried = e.State == "", e.State != observer.StatePending
	st.Reconnecting = transient && time.Since(st.LastHeard) < reconnectWithin
	st.State, st.Cause = e.State, e.Cause
	return st
}
