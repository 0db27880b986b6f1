// Package input turns fields and input files into questions, for HTTP and the command alike.
//
// Its errors are *observer.InvalidError. They never quote a value, because the input may be a Secret.
package input

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/cause"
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

// FromFields reads the fields of a question by their names. Whether they make sense together is for the Observer to say.
func FromFields(fields url.Values) (Request, error) {
	r, err := parseFields(fields)
	if err == nil && !r.hasVersion() {
		return Request{}, badField("resourceVersion", "is required")
	}
	return r, err
}

// ToFields is the reverse of FromFields.
func (r *Request) ToFields() url.Values {
	fields := url.Values{}
	for _, f := range Fields {
		if texts := f.write(r); len(texts) > 0 {
			fields[f.Name] = texts
		}
	}
	return fields
}

func parseFields(fields url.Values) (r Request, _ error) {
	// In order, so that the same question gets the same error.
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if err := r.set(name, fields[name]); err != nil {
			return Request{}, err
		}
	}
	return r, nil
}

func (r *Request) set(name string, texts []string) error {
	f := FieldNamed(name)
	switch {
	case f == nil:
		return unknownField(name)
	case len(texts) == 0:
		return badField(name, "has no value")
	case len(texts) > 1 && !f.Repeatable:
		return badField(name, "is given more than once")
	}
	for _, text := range texts {
		if !f.verbatim {
			text = strings.TrimSpace(text)
		}
		if f.Choices != nil {
			text = strings.ToLower(text)
		}
		switch {
		case text == "":
			return badField(name, "is empty (is a shell variable unset?)")
		case f.Choices != nil && !slices.Contains(f.Choices, text), !f.read(r, text):
			return badField(name, "is not valid")
		}
	}
	return nil
}

func (r *Request) hasVersion() bool { return r.Latest || r.Version != 0 }

// acceptsEither reports whether e holds for a write and for a delete.
func acceptsEither(e observer.Expect) bool {
	return e == observer.ExpectAny || e == observer.ExpectReached
}

// Ask puts the request to o.
func (r *Request) Ask(ctx context.Context, o *observer.Observer) observer.Report {
	if len(r.Items) > 0 {
		return r.Narrow(o.ObserveItems(ctx, r.Question, r.Items))
	}
	return o.Observe(ctx, r.Question)
}

// Narrow makes a yes say what of the input it leaves out.
func (r *Request) Narrow(report observer.Report) observer.Report {
	for _, clause := range r.LeftOut {
		report = report.Narrow(cause.New("%s", clause))
	}
	return report
}

// tooLarge is an *observer.InvalidError that is also ErrTooLarge.
type tooLarge struct{ error }

func (e tooLarge) Unwrap() []error { return []error{e.error, ErrTooLarge} }

// validValue describes a valid value of a field. It is empty for a name that is no field.
func validValue(name string) string {
	if f := FieldNamed(name); f != nil {
		return f.want
	}
	return ""
}

func badField(name, problem string) error {
	return tier.Invalidf(name, "%s: want %s", problem, validValue(name))
}

func unknownField(name string) error {
	var names []string
	for _, f := range Fields {
		names = append(names, f.Name)
	}
	return tier.Invalidf(fmt.Sprintf("%.40q", name), "is not a field: the fields are %s", strings.Join(names, ", "))
}

func badInput(format string, args ...any) error {
	return tier.Invalidf("input", format, args...)
}

func badLine(line int, problem string) error { return badInput("line %d %s", line, problem) }
