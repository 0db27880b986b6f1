package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/rvobserver/rvobserver/internal/input"
	"github.com/rvobserver/rvobserver/observer"
)

// The service's refusals. The errors of the verdicts are in package observer, such as observer.ErrTimeout.
var (
	ErrUnauthorized    = errors.New("unauthorized")      // 401: no credentials, or unknown ones
	ErrForbidden       = errors.New("forbidden")         // 403: the caller may not ask
	ErrTooLarge        = errors.New("too large")         // 413: ask in parts
	ErrTooManyRequests = errors.New("too many requests") // 429: ask again in a moment
)

var refusals = map[int]error{
	http.StatusUnauthorized:          ErrUnauthorized,
	http.StatusForbidden:             ErrForbidden,
	http.StatusRequestEntityTooLarge: ErrTooLarge,
	http.StatusTooManyRequests:       ErrTooManyRequests,
}

// refused is the outcome of a call that got no report from the service.
func refused(err error) (observer.Report, error) { return observer.Refusal(err), err }

// refusedInput gives an input that cannot be read the error that the service would have.
func refusedInput(err error) (observer.Report, error) {
	if errors.Is(err, input.ErrTooLarge) {
		return observer.Refusal(err), fmt.Errorf("%w: %s", ErrTooLarge, err.Error())
	}
	return refused(err)
}

// failure explains a reply that is not the document asked for. It always returns an error.
func (c *Client) failure(r reply) (observer.Report, error) {
	var report observer.Report
	refusal := refusals[r.status]
	isReport := json.Unmarshal(r.body, &report) == nil && r.status >= http.StatusBadRequest &&
		!report.OK && report.Verdict != "" && report.Verdict != observer.VerdictObserved
	switch {
	case isReport && refusal != nil:
		return report, fmt.Errorf("%w: %s", refusal, report.Message)
	case isReport:
		return report, report.Err()
	}
	// The body is not from the service, so it is not shown.
	answered := fmt.Sprintf("%s answered %d %s", c.server, r.status, http.StatusText(r.status))
	if refusal != nil {
		return refused(fmt.Errorf("%w: %s", refusal, answered))
	}
	advice := "without rvobserver's answer to this request: check the URL, its scheme, and any proxy in between"
	if r.status/100 == 3 {
		advice = "and redirects are not followed: give the service's own URL"
	}
	return refused(fmt.Errorf("%w: %s, %s", observer.ErrUnavailable, answered, advice))
}
