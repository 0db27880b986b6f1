package harness

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/port"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

// logTail is how many lines of a service's log a failed test shows.
const logTail = 30

// ServeOptions describe a run of `rvobserver serve`.
type ServeOptions struct {
	// Args follow "serve". A last --listen, with a free loopback port, is added to them.
	Args []string
	// Env is the whole environment.
	Env []string
	// TLS is the client's side, for Args that turn HTTPS on.
	TLS *tls.Config
	// Token is sent with every request.
	Token string
}

// A Service is a running `rvobserver serve`, and a caller of it.
type Service struct {
	*Process
	URL string
	// Client sends the requests. What it is given directly is not validated, and has no token.
	Client *http.Client

	token string
	api   *api
}

// Serve is ServeOptions.Start for arguments alone.
func Serve(tb testing.TB, args ...string) *Service {
	tb.Helper()
	return ServeOptions{Args: args}.Start(tb)
}

// Start returns once /readyz passes. The service is killed when the test ends.
func (o ServeOptions) Start(tb testing.TB) *Service {
	tb.Helper()
	listen, err := port.Reserve()
	sandboxtest.Must(tb, err)
	tb.Cleanup(listen.Release)
	command := Command{Args: slices.Concat([]string{"serve"}, o.Args, []string{"--listen", listen.Addr}), Env: o.Env}
	return command.Start(tb).Service(tb, listen.Addr, o.Token, o.TLS)
}

// Service returns once /readyz passes at the host:port. The token may be empty; TLS settings mean HTTPS.
func (p *Process) Service(tb testing.TB, address, token string, config *tls.Config) *Service {
	tb.Helper()
	s := &Service{Process: p, URL: "http://" + address, Client: newClient(tb, config), token: token}
	if config != nil {
		s.URL = "https://" + address
	}
	tb.Cleanup(func() {
		if lines := strings.Split(s.Log(), "\n"); tb.Failed() {
			tb.Logf("the log of the service ends:\n%s", strings.Join(lines[max(len(lines)-logTail, 0):], "\n"))
		}
	})
	sandboxtest.Eventually(tb, func() error {
		if !s.Running() {
			tb.Fatalf("the service ended: %v", s.Wait(tb))
		}
		_, err := s.fetch(tb, "/readyz")
		return err
	})
	document, err := s.fetch(tb, "/openapi.yaml")
	sandboxtest.Must(tb, err)
	s.api, err = loadAPI(tb.Context(), document)
	sandboxtest.Must(tb, err)
	return s
}

// As returns another caller of the same service. Its token may be empty, and its TLS settings nil.
func (s *Service) As(tb testing.TB, token string, config *tls.Config) *Service {
	other := *s
	other.token, other.Client = token, newClient(tb, config)
	return &other
}

func newClient(tb testing.TB, config *tls.Config) *http.Client {
	client := &http.Client{Timeout: patience, Transport: &http.Transport{TLSClientConfig: config, MaxIdleConnsPerHost: 256}}
	tb.Cleanup(client.CloseIdleConnections)
	return client
}

// fetch serves before there is a document to validate against.
func (s *Service) fetch(tb testing.TB, path string) (string, error) {
	response, err := s.send(tb.Context(), http.MethodGet, path, "")
	if err == nil && response.Status != http.StatusOK {
		err = fmt.Errorf("%s: %v", path, response)
	}
	return response.Body, err
}
