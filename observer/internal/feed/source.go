// Package feed keeps a standing watch on one member: a bounded history of what
// each recent version was, waiters woken by version, and a heartbeat.
//
// All that a member says belongs to one [Session], an unbroken connection and
// watch. Restores reuse versions and ids, so nothing outlives its session.
package feed

import (
	"cmp"
	"context"
	"errors"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/versioner"
)

// Source is one connection to one member. An error from Watch or Read ends its
// session; return a *Break to say why.
type Source interface {
	// Watch starts at the present, calls sink.Begin, and then delivers until the stream
	// breaks or ctx ends. A source that may not watch just stays until then.
	Watch(ctx context.Context, sink Sink) error
	// Read returns the version that a local read sees. With want at zero it is the heartbeat.
	// Otherwise somebody waits for want, and Read may block for a few seconds to get there.
	Read(ctx context.Context, want versioner.Version) (versioner.Version, error)
	// Latest returns the version that a consistent read sees. Its errors go to the callers alone.
	Latest(ctx context.Context) (versioner.Version, error)
	// Close frees the connection, once the session is over.
	Close()
}

// Sink takes what a watch shows. Its methods never block.
type Sink interface {
	// Begin says that every change after start, within the scope, will be delivered in order.
	// Without a watch, start is what a local read has just seen.
	Begin(start versioner.Version, scope Scope)
	// Deliver adds whole revisions. One without changes is a bookmark: all up to it was delivered.
	Deliver(revisions ...Revision)
}

// Scope says how much a watch proves.
type Scope struct {
	// Watching is false when there is no watch, so that only reads move the position.
	Watching bool
	// Gapless means that every version has an event, so that silence below the position is a stall.
	Gapless bool
	// Readable means that a change can be read once its event is seen, and not only once a later one is.
	Readable bool
}

// Break is why a feed has no session.
type Break struct {
	Reason tier.BreakReason
	// State is what the member counts as meanwhile. Zero means unreachable.
	State tier.State
	Cause *cause.Cause
	// Transient marks the loss of a connection that had worked, which says nothing yet about the member.
	Transient bool
}

func (b *Break) Error() string { return b.Words(cause.API) }

// Words gives the message for an audience.
func (b *Break) Words(to cause.Audience) string { return b.Cause.Words(to) }

// Evidence returns what the member counts as.
func (b *Break) Evidence() tier.Evidence {
	return tier.Evidence{State: cmp.Or(b.State, tier.StateUnreachable), Cause: b.Cause}
}

func (b *Break) sameAs(other Break) bool {
	return b.State == other.State && b.Transient == other.Transient && b.Cause.Equal(other.Cause)
}

func asBreak(err error) Break {
	if b, ok := errors.AsType[*Break](err); ok {
		return *b
	}
	why, ok := errors.AsType[*cause.Cause](err)
	if !ok {
		why = cause.Disconnected(cause.New("%s", err.Error()))
	}
	return Break{Reason: tier.BreakDisconnected, Cause: why}
}
