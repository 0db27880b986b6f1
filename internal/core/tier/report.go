package tier

import (
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

// MemberReport is where one member stood at the verdict.
type MemberReport struct {
	Identity
	State    State     `json:"state"`
	Evidence Basis     `json:"evidence,omitempty"`
	Event    EventType `json:"event,omitempty"`
	// ResourceVersion is the member's own position.
	ResourceVersion versioner.Version `json:"resourceVersion,omitempty"`
	// ElapsedSeconds is how long the member took to reach a final state.
	ElapsedSeconds float64 `json:"elapsedSeconds,omitempty"`
	// Reason is a stable word for why the member is not observed, such as "no-leader". Message is for people.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`

	// Cause is Message as a value.
	Cause *cause.Cause `json:"-"`
}

// Set gives the report a state and its cause, and the words for both.
func (m *MemberReport) Set(state State, why *cause.Cause) {
	m.State, m.Cause, m.Message, m.Reason = state, why, why.Words(cause.API), ""
	if state != StateObserved && state != StateEqual && state != StateCurrent {
		m.Reason = why.ReasonOr(string(state))
	}
}

// Missing stands for a member that a minimum expects, and nobody lists.
func Missing(minimum int) MemberReport {
	m := MemberReport{Identity: Identity{Name: "(missing)", Voting: true}}
	m.Set(StateUnreachable, cause.Missing(minimum))
	return m
}
