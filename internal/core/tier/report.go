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
