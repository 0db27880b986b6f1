// Package input turns fields and input files into questions, for HTTP and the command alike.
//
// Its errors are *observer.InvalidError. They never quote a value, because the input may be a Secret.
package input

import (
	"context"
	"errors"

	"github.com/rvobserver/rvobserver/internal/core/tier"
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
	// Compact is an input with the same items and none of the values, for a service.
	Compact []byte
	// LeftOut says what of the input is not checked, as clauses for the verdict line.
	LeftOut []string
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
	return r.Narrow(o.ObserveItems(ctx, r.Question, r.Items))
}

// Narrow makes a yes say what of the input it leaves out.
func (r *Request) Narrow(report observer.Report) observer.Report { return report.Narrow(r.LeftOut...) }

// tooLarge is an *observer.InvalidError that is also ErrTooLarge.
type tooLarge struct{ error }

func (e tooLarge) Unwrap() []error { return []error{e.error, ErrTooLarge} }

func badInput(format string, args ...any) error {
	return tier.Invalidf("input", format, args...)
}

func badLine(line int, problem string) error { return badInput("line %d %s", line, problem) }
