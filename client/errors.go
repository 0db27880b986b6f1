package client

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/rvobserver/rvobserver/internal/question"
	"github.com/rvobserver/rvobserver/observer"
)

// The service's refusals. The errors of the verdicts are in package observer, such as observer.ErrTimeout.
var (
	ErrUnauthorized    = errors.New("unauthorized")      // 401: no credentials, or unknown ones
	ErrForbidden       = errors.New("forbidden")         // 403: the caller may not ask
	ErrTooLarge        = errors.New("too large")         // 413: ask in parts
	ErrTooManyRequests = errors.New("too many requests") // 429: ask again in a moment
)

func refusalOf(status int) error {
	switch status {
	case http.StatusUnauthorized:
		return ErrUnauthorized
	case http.StatusForbidden:
		return ErrForbidden
	case http.StatusRequestEntityTooLarge:
		return ErrTooLarge
	case http.StatusTooManyRequests:
		return ErrTooManyRequests
	}
	return nil
}

// refused is the outcome of a call that got no report from the service.
func refused(err error) (observer.Report, error) { return observer.Refusal(err), err }

// refusedInput gives an input that cannot be read the error that the service would have.
func refusedInput(err error) (observer.Report, error) {
	if errors.Is(err, question.ErrTooLarge) {
		return observer.Refusal(err), fmt.Errorf("%w: %s", ErrTooLarge, err.Error())
	}
	return refused(err)
}
