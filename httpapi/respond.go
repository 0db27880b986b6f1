package httpapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"github.com/rvobserver/rvobserver/observer"
)

const (
	plainText = "text/plain; charset=utf-8"
	jsonType  = "application/json"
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
	writeJSON(w, e.status, &observer.Report{Verdict: verdict, Message: e.message})
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		http.Error(w, "cannot encode the answer: "+err.Error(), http.StatusInternalServerError)
		return
	}
	writeBody(w, status, jsonType, append(body, '\n'))
}

func writeText(w http.ResponseWriter, contentType, text string) {
	writeBody(w, http.StatusOK, contentType, []byte(text))
}

func writeBody(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // fails only if the caller has gone
}
