package health

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/observer"
)

func (m *Monitor) stateOf(g *group, who *member, lag time.Duration, now time.Time) (observer.State, string) {
	maxLag, p := m.settings.MaxLag, who.probe
	// An election fails a probe or two, so a member that has passed before gets the allowed lag to pass again.
	failing := !p.failingSince.IsZero() && (!p.passed || now.Sub(p.failingSince) > maxLag)
	switch proof := who.divergence(); {
	case proof != nil:
		return observer.StateDiverged, proof.message
	case g.duplicate(who):
		return observer.StateDuplicate, "is the same member as another endpoint"
	case !who.feed.Tried:
		return observer.StatePending, ""
	case !who.feed.Up:
		return cmp.Or(who.feed.State, observer.StateUnreachable), who.feed.Message
	case lag > maxLag:
		message := "lacks a write that is more than " + maxLag.String() + " old"
		if p.last.State == observer.StateBehind && p.last.Message != "" {
			message += ": " + p.last.Message
		}
		return observer.StateBehind, message
	case failing && p.last.State == observer.StateDenied:
		return observer.StateDenied, p.last.Message
	case failing && p.last.State == observer.StateBehind && p.last.Message != "":
		return observer.StateBehind, p.last.Message
	case failing:
		return observer.StateBehind, "answers, but cannot show that it is current"
	case !p.passed && m.awaited[g.tier] > 0:
		return observer.StatePending, ""
	}
	return StateCurrent, ""
}

// duplicate reports whether the member's vote belongs to another of its addresses.
func (g *group) duplicate(who *member) bool {
	if who.probe.last.State == observer.StateDuplicate {
		return true
	}
	id := who.feed.Member.ID
	return id != "" && slices.ContainsFunc(g.members, func(other *member) bool {
		return other != who && other.listed && other.feed.Member.ID == id && other.speaksBefore(who)
	})
}

// speaksBefore orders the addresses of one member: first the one that probes count, then by name.
func (m *member) speaksBefore(other *member) bool {
	switch {
	case m.probe.last.State == observer.StateDuplicate:
		return false
	case m.feed.Up != other.feed.Up:
		return m.feed.Up
	}
	return m.key < other.key
}

func (m *member) name() string {
	id := m.feed.Member
	return strings.ToValidUTF8(cmp.Or(id.Name, id.ID, m.key), "\uFFFD")
}
