package httpapi

import (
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

// refusal is the answer to a request that was turned down before any member was asked.
type refusal struct {
	status  int
	message string
	// logged, if set, is logged in place of message: it adds what the caller must not see, or omits the caller's text.
	logged string
}

func refusef(status int, format string, args ...any) *refusal {
	return &refusal{status: status, message: fmt.Sprintf(format, args...)}
}

func (e *refusal) Error() string { return e.message }

func (e *refusal) write(w http.ResponseWriter) {
	verdict := observer.VerdictInvalid
	if e.status == http.StatusServiceUnavailable {
		verdict = observer.VerdictUnavailable
	}
	if e.status == http.StatusServiceUnavailable || e.status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	writeReport(w, e.status, &observer.Report{Verdict: verdict, Message: e.message})
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func writeReport(w http.ResponseWriter, status int, report *observer.Report) {
	body := encoders.Get().(*encoder)
	body.report(report)
	*body = append(*body, '\n')
	forbidCaching(w.Header()) // Set any sooner, headers would take memory for as long as a question waits.
	setContentHeaders(w, jsonType, len(*body))
	w.WriteHeader(status)
	_, _ = w.Write(*body) // fails only if the caller has gone
	if cap(*body) <= maxPooledBytes {
		*body = (*body)[:0]
		encoders.Put(body)
	}
}

func writeText(w http.ResponseWriter, contentType, text string) {
	setContentHeaders(w, contentType, len(text))
	_, _ = io.WriteString(w, text) // fails only if the caller has gone
}

// setContentHeaders sets both headers with one allocation.
func setContentHeaders(w http.ResponseWriter, contentType string, length int) {
	values := []string{contentType, strconv.Itoa(length)}
	header := w.Header()
	header["Content-Type"], header["Content-Length"] = values[:1:1], values[1:]
}

// forbidCaching also keeps a browser from guessing the type.
func forbidCaching(header http.Header) {
	values := []string{"no-store", "nosniff"}
	header["Cache-Control"], header["X-Content-Type-Options"] = values[:1:1], values[1:]
}
