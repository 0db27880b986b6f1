package observer

import (
	"errors"
	"fmt"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/versioner"
)

// Verdict is the answer to a question, in one word.
type Verdict string

// The verdicts. Of the first six, the first that applies is given.
const (
	VerdictDiverged    Verdict = "diverged"    // a member has diverged, even with the quorum met
	VerdictObserved    Verdict = "observed"    // every tier met its quorum
	VerdictMismatch    Verdict = "mismatch"    // something else happened at that version
	VerdictExpired     Verdict = "expired"     // the version is too old to show what happened
	VerdictUnavailable Verdict = "unavailable" // the quorum is out of reach, or a whole tier is silent
	VerdictTimeout     Verdict = "timeout"     // the deadline came first; asking again may help
	VerdictInvalid     Verdict = "invalid"     // the question cannot be asked
)

// What Report.Err wraps, one for each verdict but observed.
var (
	ErrDiverged    = errors.New(string(VerdictDiverged))
	ErrMismatch    = errors.New(string(VerdictMismatch))
	ErrExpired     = errors.New(string(VerdictExpired))
	ErrUnavailable = errors.New(string(VerdictUnavailable))
	ErrTimeout     = errors.New(string(VerdictTimeout))
	ErrInvalid     = tier.ErrInvalid
)

// Report is the answer to a question. Its JSON form is the HTTP body and the output of check -o json.
type Report struct {
	// OK is true for VerdictObserved alone.
	OK      bool    `json:"ok"`
	Verdict Verdict `json:"verdict"`
	// ResourceVersion is the version asked about, or "latest".
	ResourceVersion string `json:"resourceVersion,omitempty"`
	Expect          Expect `json:"expect,omitempty"`

	// Key, Resource, Namespace and Name say which of several Items this is.
	Key       string `json:"key,omitempty"`
	Resource  string `json:"resource,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// Origin is where a manifest has the item: the file and line.
	Origin string `json:"origin,omitempty"`

	ElapsedSeconds float64 `json:"elapsedSeconds"`
	Message        string  `json:"message"`
	// Narrowed holds the clauses of Message that say what a yes leaves out.
	Narrowed []*cause.Cause `json:"-"`
	// Held is the clause of Message that names another host which holds the lock.
	Held *cause.Cause `json:"-"`
	// Warnings say what the answer does not cover. Those of Items stand here, once each.
	Warnings []string     `json:"warnings,omitempty"`
	Tiers    []TierReport `json:"tiers,omitempty"`
	// Items holds one answer for each item given to ObserveItems, in order.
	Items []Report `json:"items,omitempty"`

	// cause is Message as a value, and may be nil.
	cause    cause.Text
	suspects []findings.Suspect
	// leftOut, given the subjects of the items that share it, says why this one was not checked.
	leftOut *omission
}

// Suspects returns the key or object that a diverged question named, if any. For package health only.
func (r Report) Suspects() []findings.Suspect { return r.suspects }

// TierReport is the count on one tier.
type TierReport struct {
	Tier     TierName `json:"tier"`
	Resource string   `json:"resource,omitempty"`
	// ResourceVersion is what "latest" came to mean on this tier.
	ResourceVersion versioner.Version `json:"resourceVersion,omitempty"`
	Observed        int               `json:"observed"`
	Required        int               `json:"required"`
	Total           int               `json:"total"`
	// Sampled says that the replicas could not be counted or told apart, so that some member is a sample of them.
	Sampled bool           `json:"sampled,omitempty"`
	Members []MemberReport `json:"members"`
}

// Sample says which new connections the tier was asked on. It is empty unless the tier is Sampled.
func (t TierReport) Sample() string {
	var routes []string
	passed := true
	for _, m := range t.Members {
		if m.Sampled {
			routes, passed = append(routes, m.Name), passed && m.State == StateObserved
		}
	}
	size, way := len(routes)*tier.SampleSize, strings.Join(routes, " and ")
	switch {
	case size == 0:
		return ""
	case passed:
		return fmt.Sprintf("%d of %[1]d new connections by way of %s", size, way)
	}
	return fmt.Sprintf("%d new connections by way of %s", size, way)
}

// Err is nil when the write was observed. Otherwise it carries the message, and
// wraps the error of the verdict, such as ErrTimeout.
func (r Report) Err() error {
	kind := ErrUnavailable
	switch r.Verdict {
	case VerdictObserved:
		if r.OK {
			return nil
		}
	case VerdictDiverged:
		kind = ErrDiverged
	case VerdictMismatch:
		kind = ErrMismatch
	case VerdictExpired:
		kind = ErrExpired
	case VerdictTimeout:
		kind = ErrTimeout
	case VerdictInvalid:
		kind = ErrInvalid
	}
	return fmt.Errorf("%w: %s", kind, r.Message)
}

// Refusal is the report for a question that err kept from being put to the
// members: invalid if err is ErrInvalid, and otherwise unavailable.
func Refusal(err error) Report {
	if errors.Is(err, ErrInvalid) {
		return Report{Verdict: VerdictInvalid}.Because(cause.Of(err))
	}
	return Report{Verdict: VerdictUnavailable}.Because(cause.Of(err))
}
