package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// connError is a failure of the connection, or of one stream on it.
type connError struct{ error }

func (e *connError) Unwrap() error { return e.error }

// IsBroken reports whether a request failed for its connection or stream, and not for the server's answer.
func IsBroken(err error) bool { return errors.As(err, new(*connError)) }

// StatusError is a server's no. Its text has none of the server's words, which may hold names and values.
type StatusError struct {
	Code int
	// TooLarge says that the version asked for lies in the future.
	TooLarge bool
	// Named says that it is about one object, and not about the whole resource.
	Named bool
	// Outage is why the server says that the resource is out of service, if it says.
	Outage *cause.Cause

	// Oldest is the version from which a cache that refused a watch as too old can serve one.
	Oldest versioner.Version
	// Continue leads to the rest of a list whose version has been compacted, as it is now.
	Continue string

	need cause.Text
	// message is set for a request that quotes.
	message string
}

var tooOld = regexp.MustCompile(`^too old resource version: \d+ \((\d+)\)`)

// outages are known by a phrase. The rest of the server's message may name objects, which a caller may not learn.
var outages = [...]struct {
	phrase string
	cause  *cause.Cause
}{
	{"conversion webhook", cause.WebhookFails},
	{"unable to transform key", cause.Undecryptable},
	{"cannot be transformed", cause.Undecryptable},
	{"not transformable", cause.Undecryptable},
	{"tried to read encrypted data", cause.Undecryptable},
	{"no matching key was found", cause.Undecryptable},
	{"no matching prefix found", cause.Undecryptable},
	{"not decodable", cause.Undecodable},
	{"unable to decode", cause.Undecodable},
	{"invalid character", cause.Undecodable},
	// This comes before any error in filling a cache, so it must stay last.
	{"failed to list", cause.CacheUnfilled},
}

func newStatusError(code int, status metav1.Status, need cause.Text) *StatusError {
	e := &StatusError{Code: code, Continue: status.Continue, need: need}
	e.TooLarge = strings.Contains(status.Message, "required revision is a future revision")
	if match := tooOld.FindStringSubmatch(status.Message); match != nil {
		e.Oldest, _ = versioner.Parse(match[1])
	}
	for _, o := range outages {
		if e.Outage == nil && code >= http.StatusTooManyRequests && strings.Contains(status.Message, o.phrase) {
			e.Outage = o.cause
		}
	}
	if d := status.Details; d != nil {
		e.Named = d.Name != ""
		e.TooLarge = e.TooLarge || slices.ContainsFunc(d.Causes, func(c metav1.StatusCause) bool {
			return c.Type == metav1.CauseTypeResourceVersionTooLarge
		})
	}
	return e
}

func (e *StatusError) Error() string { return e.cause().Error() }

func (e *StatusError) cause() *cause.Cause {
	if e.Outage != nil {
		return e.Outage
	}
	switch e.Code {
	case http.StatusUnauthorized:
		return cause.Unauthorized
	case http.StatusForbidden:
		return cause.Grant(e.need)
	case http.StatusNotFound:
		return cause.NotFound(e.need)
	case http.StatusGone:
		return cause.WatchTooOld
	case http.StatusTooManyRequests:
		return cause.Overloaded
	}
	return cause.ReplicaAnswers(fmt.Sprint(e.Code, " ", http.StatusText(e.Code)), e.need)
}

// StatusOf returns the zero StatusError for any other error.
func StatusOf(err error) StatusError {
	if e, ok := errors.AsType[*StatusError](err); ok {
		return *e
	}
	return StatusError{}
}

func refused(err error) bool {
	code := StatusOf(err).Code
	return code == http.StatusUnauthorized || code == http.StatusForbidden
}

// Denied is a refusal that trying again will not cure.
func Denied(why *cause.Cause) *feed.Break {
	return &feed.Break{Reason: tier.BreakDenied, State: tier.StateDenied, Cause: why}
}

// Behind is the failure of a replica that answers.
func Behind(why *cause.Cause) *feed.Break {
	return &feed.Break{Reason: tier.BreakDisconnected, State: tier.StateBehind, Cause: why}
}

// Explain says what a replica counts as after err.
func Explain(err error) *feed.Break {
	if b, ok := errors.AsType[*feed.Break](err); ok {
		return b
	}
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return Denied(cause.ReplicaUntrusted(e.Err.Error()))
	}
	b := &feed.Break{Reason: tier.BreakDisconnected, State: tier.StateUnreachable, Transient: IsBroken(err)}
	op, onSocket := errors.AsType[*net.OpError](err)
	switch status := StatusOf(err); {
	case errors.As(err, new(tls.RecordHeaderError)):
		return Denied(cause.ReplicaWithoutTLS)
	case refused(err):
		return Denied(status.cause())
	case status.Code == http.StatusGone:
		b.Reason, b.State, b.Cause = tier.BreakCompacted, tier.StateBehind, status.cause()
	case status.Code != 0:
		return Behind(status.cause())
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		b.Reason, b.Cause, b.Transient = tier.BreakSilent, cause.Silent, false
	case onSocket && op.Op == "remote error" && strings.Contains(op.Error(), "certificate"):
		return Denied(cause.ReplicaRefusesCert(op.Err.Error()))
	case onSocket:
		b.Cause = cause.Disconnected(cause.New("%s", op.Err.Error())) // without our own port, which differs each time
	case !errors.As(err, &b.Cause):
		b.Cause = cause.Disconnected(cause.Of(err))
	}
	return b
}

// IsDenied reports whether err is a refusal that trying again will not cure.
func IsDenied(err error) bool { return err != nil && Explain(err).State == tier.StateDenied }
