package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"strings"

	"github.com/cespare/xxhash/v2"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/rvobserver/rvobserver/internal/core/cause"
)

// CheckCredentials reads the credential files, and dials nobody.
func CheckCredentials(cfg *rest.Config) error {
	_, _, err := clientSettings(cfg)
	return err
}

// clientSettings reads the credential files anew.
func clientSettings(cfg *rest.Config) (*transport.Config, *tls.Config, error) {
	settings, err := cfg.TransportConfig()
	if err != nil {
		return nil, nil, err
	}
	secure, err := transport.TLSConfigFor(settings)
	return settings, cmp.Or(secure, &tls.Config{MinVersion: tls.VersionTLS12}), err
}

// credentialDigest covers the files that credentials come from.
func credentialDigest(cfg *rest.Config) uint64 {
	digest := xxhash.New()
	for _, file := range []string{cfg.CertFile, cfg.BearerTokenFile} {
		data, _ := os.ReadFile(file) // An unreadable file fails the dial.
		_, _ = digest.Write(data)
	}
	return digest.Sum64()
}

// credentialsFailed repeats only the errors that cannot quote a credential.
func credentialsFailed(err error) error {
	if _, program, ok := strings.Cut(err.Error(), "exec: executable "); ok {
		line, _, _ := strings.Cut(program, "\n")
		return Denied(cause.CredentialsBroken("the plugin " + line))
	}
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return Denied(cause.CredentialsBroken(file.Error()))
	}
	return Denied(cause.CredentialsBroken("try them with kubectl"))
}

// RoundTrip sends a request with the credentials.
func (c *Conn) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := unlessStuck(req.Context(), c.plugin, func() (*http.Response, error) {
		return c.signed.RoundTrip(req)
	}, func(resp *http.Response) error { return resp.Body.Close() })
	if err != nil && !IsBroken(err) && req.Context().Err() == nil {
		return nil, credentialsFailed(err)
	}
	return resp, err
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// unlessStuck gives up on a call when ctx ends. client-go runs a credential plugin without
// a context, so the goroutine of a call that may run one lasts as long as the plugin does.
func unlessStuck[T any](ctx context.Context, mayStick bool, call func() (T, error), discard func(T) error) (T, error) {
	if !mayStick {
		return call()
	}
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome)
	go func() {
		value, err := call()
		select {
		case done <- outcome{value, err}:
		case <-ctx.Done():
			if err == nil {
				_ = discard(value)
			}
		}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}
