package tier

import (
	"errors"

	"github.com/rvobserver/rvobserver/internal/core/cause"
)

// ErrInvalid is what every *InvalidError is.
var ErrInvalid = errors.New("invalid")

// InvalidError says that a question cannot be asked, and which field is at fault.
type InvalidError struct {
	Field  string
	Reason string

	why *cause.Cause
}

// Invalidf returns an *InvalidError. The reason should show a valid form.
func Invalidf(field, format string, args ...any) error {
	why := cause.New(format, args...)
	return &InvalidError{Field: field, Reason: why.Error(), why: why}
}

// Words gives the error for an audience.
func (e *InvalidError) Words(to cause.Audience) string {
	if e.why == nil || to == cause.Public {
		return e.Field + ": " + cause.Private(e.Reason).Words(to)
	}
	return e.Field + ": " + e.why.Words(to)
}

func (e *InvalidError) Error() string { return e.Field + ": " + e.Reason }

// Is makes errors.Is(err, ErrInvalid) true.
func (e *InvalidError) Is(target error) bool { return target == ErrInvalid }
