package httpapi

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"

	"github.com/rvobserver/rvobserver/observer"
)

const (
	plainText = "text/plain; charset=utf-8"
	jsonType  = "application/json"
	// maxPooledBytes keeps the buffer of one big answer from being held for ever.
	maxPooledBytes = 64 << 10
)

func statusOf(verdict observer.Verdict) int {
	switch verdict {
	case observer.VerdictObserved:
		return http.StatusOK
	case observer.VerdictDiverged, observer.VerdictMismatch:
		return http.StatusConflict
	case observer.VerdictExpired:
		return http.StatusGone
	case observer.VerdictTimeout:
		return http.StatusGatewayTimeout
	case observer.VerdictInvalid:
		return http.StatusBadRequest
	}
	return http.StatusServiceUnavailable
}

// refusal is the answer to a request that was not put to the members.
type refusal struct {
	status  int
	message string
	// logged replaces message in the log, where the caller must not see the one or the log the other.
	logged string
}

func refusef(status int, format string, args ...any) *refusal {
	return &refusal{status: status, message: fmt.Sprintf(format, args...)}
}

// refuse returns the refusal in err, or else one for a bad request.
func refuse(err error) *refusal {
	if no, ok := errors.AsType[*refusal](err); ok {
		return no
	}
	return refusef(http.StatusBadRequest, "%v", err)
}

func (no *refusal) Error() string { return no.message }

func (no *refusal) write(w http.ResponseWriter) {
	verdict := observer.VerdictInvalid
	if no.status == http.StatusServiceUnavailable {
		verdict = observer.VerdictUnavailable
	}
	if no.status == http.StatusServiceUnavailable || no.status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	writeReport(w, no.status, &observer.Report{Verdict: verdict, Message: no.message})
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func writeReport(w http.ResponseWriter, status int, report *observer.Report) {
	body := encoders.Get().(*encoder)
	body.report(report)
	*body = append(*body, '\n')
	describeBody(w, jsonType, len(*body))
	w.WriteHeader(status)
	_, _ = w.Write(*body) // nobody is left to tell
	if *body = (*body)[:0]; cap(*body) <= maxPooledBytes {
		encoders.Put(body)
	}
}

func writeText(w http.ResponseWriter, contentType, text string) {
	describeBody(w, contentType, len(text))
	_, _ = io.WriteString(w, text) // nobody is left to tell
}

// describeBody sets both headers with one allocation.
func describeBody(w http.ResponseWriter, contentType string, length int) {
	values := []string{contentType, strconv.Itoa(length)}
	header := w.Header()
	header["Content-Type"], header["Content-Length"] = values[:1:1], values[1:]
}
