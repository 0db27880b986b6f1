package apiserver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
)

// wireError is a failure of the connection itself.
type wireError struct{ error }

func (e *wireError) Unwrap() error { return e.error }

// statusError is a server's no. It keeps none of the server's words, which may hold names and values.
type statusError struct {
	code int
	// need is the right that the request takes, such as "list on configmaps".
	need string
	// tooLarge says that the version asked for lies in the future.
	tooLarge bool
	// named says that it is about one object, and not about the whole resource.
	named bool
}

func newStatusError(code int, status metav1.Status, need string) *statusError {
	e := &statusError{code: code, need: need, tooLarge: strings.Contains(status.Message, "required revision is a future revision")}
	if d := status.Details; d != nil {
		e.named = d.Name != ""
		e.tooLarge = e.tooLarge || slices.ContainsFunc(d.Causes, func(c metav1.StatusCause) bool {
			return c.Type == metav1.CauseTypeResourceVersionTooLarge
		})
	}
	return e
}

func (e *statusError) Error() string {
	switch e.code {
	case http.StatusUnauthorized:
		return "the credentials are refused (401): check the kubeconfig's token or client certificate"
	case http.StatusForbidden:
		return "forbidden (403): grant " + e.need
	case http.StatusNotFound:
		return "does not serve that yet (404 for " + e.need + ")"
	case http.StatusTooManyRequests:
		return "is starting, stopping or overloaded (429)"
	}
	return fmt.Sprintf("answers %d %s for %s", e.code, http.StatusText(e.code), e.need)
}

// statusOf returns the zero statusError for any other error.
func statusOf(err error) statusError {
	if e, ok := errors.AsType[*statusError](err); ok {
		return *e
	}
	return statusError{}
}

func refused(err error) bool {
	code := statusOf(err).code
	return code == http.StatusUnauthorized || code == http.StatusForbidden
}

func denied(message string) *feed.Break {
	return &feed.Break{Reason: feed.ReasonDenied, State: observer.StateDenied, Message: message}
}

// credentialsFailed repeats only the errors that cannot quote a credential.
func credentialsFailed(err error) error {
	message := "the kubeconfig's credentials cannot be loaded"
	if _, program, ok := strings.Cut(err.Error(), "exec: executable "); ok {
		line, _, _ := strings.Cut(program, "\n")
		return denied(message + ": the plugin " + line)
	}
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return denied(message + ": " + file.Error())
	}
	return denied(message + ": try them with kubectl")
}

// explain says what a replica counts as after err.
func explain(err error) *feed.Break {
	if b, ok := errors.AsType[*feed.Break](err); ok {
		return b
	}
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return denied("its TLS certificate is not trusted (" + e.Err.Error() + "): check the kubeconfig's certificate-authority")
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return denied("it does not speak TLS: check the address and port")
	}
	b := &feed.Break{Reason: feed.ReasonDisconnected, State: observer.StateUnreachable, Message: err.Error()}
	op, onSocket := errors.AsType[*net.OpError](err)
	switch code := statusOf(err).code; {
	case refused(err):
		return denied(err.Error())
	case code == http.StatusGone:
		b.Reason, b.State, b.Message = feed.ReasonCompacted, observer.StateBehind, "its watch fell out of its cache's history"
	case code != 0:
		b.State = observer.StateBehind
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		b.Reason, b.Message = feed.ReasonSilent, "no answer"
	case onSocket && op.Op == "remote error" && strings.Contains(b.Message, "certificate"):
		return denied("TLS refuses the client certificate (" + op.Err.Error() + ")")
	case onSocket:
		// Without our own port, which differs each time.
		b.Message = op.Err.Error()
	}
	return b
}

func evidenceOf(err error) observer.Evidence {
	b := explain(err)
	return observer.Evidence{State: b.State, Message: b.Message}
}

func isDenied(err error) bool { return err != nil && explain(err).State == observer.StateDenied }
