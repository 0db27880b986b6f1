package httpapi_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"go.uber.org/zap"
	logtest "go.uber.org/zap/zaptest/observer"

	"github.com/rvobserver/rvobserver/httpapi"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/metrics"
	"github.com/rvobserver/rvobserver/observer"
)

const gate = "/v1/observe?resourceVersion="

// service is a running Server whose default cluster is a fake. Every answer is held to the OpenAPI document.
type service struct {
	t       testing.TB
	url     string
	client  *http.Client
	tier    *fakeTier
	monitor *fakeMonitor
	state   atomic.Pointer[httpapi.State]
	logs    *logtest.ObservedLogs
	// shutDown begins the drain, and stop also waits for its end.
	shutDown, stop func()
}

func start(t testing.TB, cfg httpapi.Config) *service {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	sandboxtest.Must(t, err)
	return startOn(t, cfg, listener)
}

func startOn(t testing.TB, cfg httpapi.Config, listener net.Listener) *service {
	t.Helper()
	s := &service{t: t, client: &http.Client{Transport: &http.Transport{ExpectContinueTimeout: time.Minute}}, tier: newFakeTier(), monitor: &fakeMonitor{name: "default"}}
	s.state.Store(&httpapi.State{Clusters: map[string]httpapi.Cluster{"default": clusterOf(t, s.tier, s.monitor)}})
	core, logs := logtest.New(zap.DebugLevel)
	s.logs, cfg.Logger, cfg.State, cfg.Metrics = logs, zap.New(core), s.state.Load, metrics.New("test")
	cfg.Metrics.SetCluster("default", s.monitor)
	server, err := httpapi.New(cfg)
	sandboxtest.Must(t, err)
	s.url = server.URL(listener)

	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- server.Serve(ctx, listener) }()
	s.shutDown = cancel
	s.stop = sync.OnceFunc(func() {
		s.client.CloseIdleConnections()
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Serve: %v", err)
		}
	})
	t.Cleanup(s.stop)
	return s
}

func clusterOf(t testing.TB, tier observer.Tier, monitor httpapi.Monitor) httpapi.Cluster {
	t.Helper()
	o, err := observer.New(observer.Config{Tiers: []observer.Tier{tier}, Monitored: true})
	sandboxtest.Must(t, err)
	if fake, ok := tier.(*fakeTier); ok {
		o.Findings().SetComparisons(fake.compared())
	}
	return httpapi.Cluster{Observer: o, Monitor: monitor}
}

func (s *service) change(edit func(*httpapi.State)) {
	state := *s.state.Load()
	edit(&state)
	s.state.Store(&state)
}

// answer is a response, or the error in its place. Report is filled in from a JSON body.
type answer struct {
	observer.Report
	t      testing.TB
	what   string
	err    error
	status int
	header http.Header
	body   string
}

// get takes headers as "Name: value".
func (s *service) get(target string, headers ...string) answer {
	return s.do(s.t.Context(), http.MethodGet, target, nil, headers...)
}

func (s *service) post(target, body string, headers ...string) answer {
	return s.do(s.t.Context(), http.MethodPost, target, strings.NewReader(body), headers...)
}

func (s *service) do(ctx context.Context, method, target string, body io.Reader, headers ...string) answer {
	a := answer{t: s.t, what: fmt.Sprintf("%s %.200s %.80q", method, target, headers)}
	r, err := http.NewRequestWithContext(ctx, method, s.url+target, body)
	if a.err = err; err != nil {
		return a
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	r.Host = r.Header.Get("Host")
	response, err := s.client.Do(r)
	if a.err = err; err != nil {
		return a
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	a.status, a.header, a.body, a.err = response.StatusCode, response.Header, string(data), err
	if a.err == nil && method != http.MethodHead {
		a.err = conforms(r, response, data)
	}
	if a.err == nil && a.header.Get("Content-Type") == "application/json" && r.URL.Path+fmt.Sprint(a.status) != "/v1/status200" {
		a.err = json.Unmarshal(data, &a.Report)
	}
	return a
}

// is returns an error unless the answer has the status, and each text in its message or else its body.
func (a answer) is(status int, texts ...string) error {
	if a.err != nil {
		return fmt.Errorf("%s: %w", a.what, a.err)
	}
	if a.status != status {
		return fmt.Errorf("%s: got %d, want %d: %.600s", a.what, a.status, status, a.body)
	}
	for _, text := range texts {
		if !strings.Contains(a.Message, text) && !strings.Contains(a.body, text) {
			return fmt.Errorf("%s: no %q in %.600s", a.what, text, a.body)
		}
	}
	return nil
}

func (a answer) want(status int, texts ...string) answer {
	a.t.Helper()
	if err := a.is(status, texts...); err != nil {
		a.t.Error(err)
	}
	return a
}

// later asks in the background.
func later(ask func() answer) <-chan answer {
	answers := make(chan answer, 1)
	go func() { answers <- ask() }()
	return answers
}

func (s *service) awaitWaiting(n int64) {
	s.t.Helper()
	sandboxtest.Eventually(s.t, func() error {
		if got := s.tier.waiting.Load(); got != n {
			return fmt.Errorf("%d questions wait, want %d", got, n)
		}
		return nil
	})
}

func (s *service) logged() string { return fmt.Sprintf("%+v", s.logs.All()) }

var loadDocument = sync.OnceValues(func() (*openapi3.T, error) { return openapi3.NewLoader().LoadFromFile("openapi.yaml") })

func conforms(r *http.Request, response *http.Response, body []byte) error {
	if got := response.Header.Get("Cache-Control"); got != "no-store" && response.StatusCode != http.StatusRequestHeaderFieldsTooLarge {
		return fmt.Errorf("Cache-Control is %q", got)
	}
	document, err := loadDocument()
	if err != nil {
		return err
	}
	path := document.Paths.Value(r.URL.Path)
	switch {
	case response.StatusCode == http.StatusRequestHeaderFieldsTooLarge:
		return nil
	case path == nil || path.GetOperation(r.Method) == nil:
		var value map[string]any
		if err := json.Unmarshal(body, &value); err != nil {
			return err
		}
		return document.Components.Schemas["Refusal"].Value.VisitJSON(value)
	}
	route := &routers.Route{Spec: document, PathItem: path, Operation: path.GetOperation(r.Method)}
	return openapi3filter.ValidateResponse(r.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: r, Route: route},
		Status:                 response.StatusCode, Header: response.Header, Body: io.NopCloser(bytes.NewReader(body)),
		Options: &openapi3filter.Options{IncludeResponseStatus: true},
	})
}

func newFile(t testing.TB, contents string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	replaceFile(t, path, contents)
	return path
}

func replaceFile(t testing.TB, path, contents string) {
	t.Helper()
	sandboxtest.Must(t, os.WriteFile(path+".new", []byte(contents), 0o600))
	sandboxtest.Must(t, os.Rename(path+".new", path))
}

func contentsOf(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	sandboxtest.Must(t, err)
	return string(data)
}
