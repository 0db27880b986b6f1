// Package question turns fields and input files into questions, for HTTP and the command alike.
//
// Its errors are *observer.InvalidError. They never quote a value, because the input may be a Secret.
package question

import (
	"context"
	"errors"

	"github.com/rvobserver/rvobserver/observer"
)

// MaxItems is the most objects, keys and responses that one input may hold.
const MaxItems = 1000

// ErrTooLarge marks the refusal of an input that is past a limit of size, such as MaxItems.
var ErrTooLarge = errors.New("too large")

// Request is a question as a caller put it. Timeout and Quorum are zero when not given.
type Request struct {
	observer.Question
	Cluster string
	// Items, when there are any, stand in for the Question's own claim.
	Items []observer.Item
	// Manifest holds just what manifests said about their objects, as an input for a service, which so gets no value.
	Manifest []byte
	// Warnings say what of the input is not checked.
	Warnings []string
}

// Ask puts the request to o.
func (r *Request) Ask(ctx context.Context, o *observer.Observer) observer.Report {
	if len(r.Items) > 0 {
		return r.askItems(ctx, o)
	}
	return o.Observe(ctx, r.Question)
}

// askItems is apart so that its large frame is not on the stack of every question that waits.
func (r *Request) askItems(ctx context.Context, o *observer.Observer) observer.Report {
	return r.Warn(o.ObserveItems(ctx, r.Question, r.Items))
}

// Warn adds the warnings about the input to its answer.
func (r *Request) Warn(report observer.Report) observer.Report {
	if report.Verdict != observer.VerdictInvalid {
		report.Warnings = append(report.Warnings, r.Warnings...)
	}
	return report
}

// tooLarge is an *observer.InvalidError that is also ErrTooLarge.
type tooLarge struct{ error }

func (e tooLarge) Unwrap() []error { return []error{e.error, ErrTooLarge} }

func badInput(format string, args ...any) error {
	return observer.Invalidf("input", format, args...)
}

func badLine(line int, problem string) error { return badInput("line %d %s", line, problem) }
