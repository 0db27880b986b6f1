package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
)

// A Response is a whole HTTP response.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

func (r Response) String() string { return fmt.Sprintf("HTTP %d: %s", r.Status, r.Body) }

// Report reads the body as an answer. Validation has shown that its verdict goes with the status.
func (r Response) Report(tb testing.TB) observer.Report {
	tb.Helper()
	return decode[observer.Report](tb, r)
}

func decode[T any](tb testing.TB, r Response) (document T) {
	tb.Helper()
	if err := json.Unmarshal([]byte(r.Body), &document); err != nil {
		tb.Fatalf("%v: %v", err, r)
	}
	return document
}

// Try sends a request to a path with its query. A response that the service's /openapi.yaml
// does not allow is an error. Any goroutine may call it.
func (s *Service) Try(ctx context.Context, method, target, body string) (Response, error) {
	response, err := s.send(ctx, method, target, body)
	if err != nil {
		return response, err
	}
	if err := s.api.validate(ctx, method, target, response); err != nil {
		return response, fmt.Errorf("%s %s breaks /openapi.yaml: %w\n%v", method, target, err, response)
	}
	return response, nil
}

// Do is Try, where an error ends the test.
func (s *Service) Do(tb testing.TB, method, target, body string) Response {
	tb.Helper()
	response, err := s.Try(tb.Context(), method, target, body)
	sandboxtest.Must(tb, err)
	return response
}

// Get is Do for a GET.
func (s *Service) Get(tb testing.TB, target string) Response {
	tb.Helper()
	return s.Do(tb, http.MethodGet, target, "")
}

// Observe asks GET /v1/observe.
func (s *Service) Observe(tb testing.TB, fields url.Values) observer.Report {
	tb.Helper()
	return s.Get(tb, "/v1/observe?"+fields.Encode()).Report(tb)
}

// Status reads /v1/status.
func (s *Service) Status(tb testing.TB) health.Status {
	tb.Helper()
	return decode[health.Status](tb, s.mustGet(tb, "/v1/status"))
}

func (s *Service) mustGet(tb testing.TB, path string) Response {
	tb.Helper()
	response := s.Get(tb, path)
	if response.Status != http.StatusOK {
		tb.Fatalf("%s: %v", path, response)
	}
	return response
}

func (s *Service) send(ctx context.Context, method, target, body string) (Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.URL+target, strings.NewReader(body))
	if err != nil {
		return Response{}, err
	}
	if s.token != "" {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	response, err := s.Client.Do(request)
	if err != nil {
		return Response{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return Response{Status: response.StatusCode, Header: response.Header, Body: string(text)}, err
}
