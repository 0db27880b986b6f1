package client_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rvobserver/rvobserver/client"
	"github.com/rvobserver/rvobserver/internal/input"
	"github.com/rvobserver/rvobserver/internal/sandbox/certs"
	"github.com/rvobserver/rvobserver/observer"
)

var write42 = observer.Question{Claim: observer.Claim{Version: 42}}

func yes(version string) string {
	return `{"ok":true,"verdict":"observed","resourceVersion":"` + version + `","tiers":[{"tier":"etcd"}]}`
}

func no(verdict string) string { return `{"ok":false,"verdict":"` + verdict + `","message":"because"}` }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, cfg client.Config) *client.Client {
	t.Helper()
	c, err := client.New(cfg)
	check(t, err)
	t.Cleanup(c.Close)
	return c
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func answering(t *testing.T, status int, body string) *client.Client {
	return connect(t, client.Config{Server: serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/elsewhere" {
			fmt.Fprint(w, yes("42"))
			return
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	})})
}

func TestEachAnswerHasExactlyOneKindOfError(t *testing.T) {
	kinds := []error{
		observer.ErrDiverged, observer.ErrMismatch, observer.ErrExpired, observer.ErrUnavailable, observer.ErrTimeout, observer.ErrInvalid,
		client.ErrUnauthorized, client.ErrForbidden, client.ErrTooLarge, client.ErrTooManyRequests,
	}
	for _, c := range []struct {
		status int
		body   string
		want   error
	}{
		{200, yes("42"), nil},
		{409, no("diverged"), observer.ErrDiverged},
		{409, no("mismatch"), observer.ErrMismatch},
		{410, no("expired"), observer.ErrExpired},
		{503, no("unavailable"), observer.ErrUnavailable},
		{504, no("timeout"), observer.ErrTimeout},
		{400, no("invalid"), observer.ErrInvalid},
		{401, no("invalid"), client.ErrUnauthorized},
		{403, no("invalid"), client.ErrForbidden},
		{413, no("invalid"), client.ErrTooLarge},
		{429, no("invalid"), client.ErrTooManyRequests},

		{401, "<html>a proxy's</html>", client.ErrUnauthorized},
		{504, "<html>a proxy's</html>", observer.ErrUnavailable},
		{200, "<html>a proxy's</html>", observer.ErrUnavailable},
		{200, "", observer.ErrUnavailable},
		{200, `{"ok":true}`, observer.ErrUnavailable},
		{200, `{"ok":true,"verdict":"observed","resourceVersion":"42"}`, observer.ErrUnavailable},
		{200, yes("41"), observer.ErrUnavailable},
		{200, yes("42") + "}", observer.ErrUnavailable},
		{200, no("observed"), observer.ErrUnavailable},
		{500, yes("42"), observer.ErrUnavailable},
		{307, yes("42"), observer.ErrUnavailable},
	} {
		report, err := answering(t, c.status, c.body).Observe(t.Context(), write42)
		for _, kind := range append(kinds, nil) {
			if errors.Is(err, kind) != errors.Is(c.want, kind) {
				t.Errorf("%d %s: got %v, want %v", c.status, c.body, err, c.want)
			}
		}
		if report.OK != (c.want == nil) || (report.Verdict == observer.VerdictObserved) != report.OK || strings.Contains(report.Message, "<html>") {
			t.Errorf("%d %s: got %+v", c.status, c.body, report)
		}
	}
}

func TestTheWholeQuestionArrives(t *testing.T) {
	want := input.Request{Cluster: "east", Question: observer.Question{
		Claim:  observer.Claim{Latest: true, Expect: observer.ExpectAny, Key: "a&b=\xff c", Resource: "cm", Namespace: "shop", Name: "a", UID: "u"},
		Quorum: observer.Quorums{Etcd: observer.Majority, APIServer: 2}, Timeout: 90 * time.Second,
		Tier: observer.Etcd, WaitAll: true, Served: true, Stopping: []string{"m0", "m1"},
	}}
	c := connect(t, client.Config{Cluster: "east", Server: serve(t, func(w http.ResponseWriter, r *http.Request) {
		got, err := input.FromFields(r.URL.Query())
		if diff := cmp.Diff(want, got); err != nil || diff != "" || r.URL.Path != "/gate/v1/observe" {
			t.Errorf("%s: %v\n%s", r.URL.Path, err, diff)
		}
		fmt.Fprint(w, yes("latest"))
	}) + "/gate/"})
	_, err := c.Observe(t.Context(), want.Question)
	check(t, err)

	for _, q := range []observer.Question{
		{}, {Claim: observer.Claim{Latest: true}, Hash: true}, {Claim: observer.Claim{Version: 2, Latest: true}},
		{Claim: observer.Claim{Version: 2, Printed: true}}, {Claim: observer.Claim{Version: 2, ClusterID: 1}},
	} {
		if _, err := c.Observe(t.Context(), q); !errors.Is(err, observer.ErrInvalid) {
			t.Errorf("%+v: got %v", q, err)
		}
	}
}

func TestInputIsSentWithoutItsValues(t *testing.T) {
	const (
		input = "\uFEFF41\r\nkind: Secret\r\nmetadata: {name: a, resourceVersion: '42'}\r\ndata: {pin: hunter2}\r\n"
		sent  = "41\n" + `{"kind":"Secret","metadata":{"name":"a","resourceVersion":"42"}}` + "\n"
	)
	c := connect(t, client.Config{Server: serve(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) == sent && r.Method == http.MethodPost && r.URL.RawQuery == "tier=etcd" {
			fmt.Fprintf(w, `{"ok":true,"verdict":"observed","items":[%s,%s]}`, yes("41"), yes("42"))
		} else {
			fmt.Fprintf(w, `{"ok":true,"verdict":"observed","items":[%s]}`, yes("41"))
		}
	})})
	_, err := c.ObserveInput(t.Context(), []byte(input), url.Values{"tier": {"etcd"}})
	check(t, err)
	for input, want := range map[string]error{
		"41 42": observer.ErrUnavailable, "": observer.ErrInvalid, strings.Repeat("5 ", 1001): client.ErrTooLarge,
	} {
		if _, err := c.ObserveInput(t.Context(), []byte(input), nil); !errors.Is(err, want) {
			t.Errorf("%.10q: got %v, want %v", input, err, want)
		}
	}
}

func TestTheClusterOfAQuestionBeatsThatOfTheClient(t *testing.T) {
	c := connect(t, client.Config{Cluster: "east", Server: serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if got, err := input.FromInput(body, r.URL.Query()); err != nil || got.Cluster != "west" {
			t.Errorf("the service is asked about %q: %v", got.Cluster, err)
		}
		fmt.Fprint(w, yes("42"))
	})})
	_, err := c.ObserveInput(t.Context(), []byte(`{"resourceVersion": "42", "cluster": "west"}`), nil)
	check(t, err)
	_, err = c.ObserveInput(t.Context(), []byte(`{"resourceVersion": "42"}`), url.Values{"cluster": {"west"}})
	check(t, err)
}

func TestASilentServiceIsUnavailable(t *testing.T) {
	c := connect(t, client.Config{Server: serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })})
	q := write42
	q.Timeout = time.Millisecond
	if _, err := c.Observe(t.Context(), q); !errors.Is(err, observer.ErrUnavailable) || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestStatus(t *testing.T) {
	status, err := answering(t, 200, `{"cluster":"east","time":"2020-01-01T00:00:00Z","healthy":true}`).Status(t.Context())
	if err != nil || status.Cluster != "east" || !status.Healthy {
		t.Errorf("got %+v, %v", status, err)
	}
	if _, err := answering(t, 200, `{"healthy":true}`).Status(t.Context()); !errors.Is(err, observer.ErrUnavailable) {
		t.Errorf("a stranger's document: got %v", err)
	}
	if _, err := answering(t, 403, no("invalid")).Status(t.Context()); !errors.Is(err, client.ErrForbidden) {
		t.Errorf("refused: got %v", err)
	}
}

func TestCredentials(t *testing.T) {
	ca, err := certs.NewCA(t.TempDir())
	check(t, err)
	pair, err := ca.Issue(certs.Request{Name: "both"})
	check(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer new" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, yes("42"))
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair.TLS}, ClientCAs: ca.Pool(), ClientAuth: tls.RequireAndVerifyClientCert}
	server.StartTLS()
	defer server.Close()
	token := filepath.Join(t.TempDir(), "token")
	check(t, os.WriteFile(token, []byte("old"), 0o600))

	cfg := client.Config{Server: server.Listener.Addr().String(), TokenFile: token, CAFile: ca.File, CertFile: pair.CertFile, KeyFile: pair.KeyFile}
	c := connect(t, cfg)
	if _, err := c.Observe(t.Context(), write42); !errors.Is(err, client.ErrUnauthorized) {
		t.Errorf("with the old token: got %v", err)
	}
	check(t, os.WriteFile(token, []byte("\uFEFFnew\r\n"), 0o600))
	_, err = c.Observe(t.Context(), write42)
	check(t, err)
	cfg.CAFile = ""
	if _, err := connect(t, cfg).Observe(t.Context(), write42); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("with an unknown authority: got %v", err)
	}

	for want, cfg := range map[string]client.Config{
		"not a URL":      {},
		"has a user":     {Server: "http://a:b@localhost"},
		"use https":      {Server: "http://localhost", CAFile: ca.File},
		"no certificate": {Server: "localhost", CAFile: token},
		"needs both":     {Server: "localhost", CertFile: pair.CertFile},
		"holds no token": {Server: "localhost", TokenFile: ca.File},
		"on one line":    {Server: "localhost", TokenFile: tokenFile(t, "one\rtwo\r")},
	} {
		if _, err := client.New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func tokenFile(t *testing.T, contents string) string {
	path := filepath.Join(t.TempDir(), "token")
	check(t, os.WriteFile(path, []byte(contents), 0o600))
	return path
}

func TestATokenNeedsTLSBeyondLoopback(t *testing.T) {
	token := tokenFile(t, "secret")
	for server, refused := range map[string]bool{
		"http://gate.example": true, "gate.example:8379": true, "http://192.0.2.1": true, "localhost.example": true,
		"https://gate.example": false, "localhost:8379": false, "http://127.0.0.2": false, "http://[::1]:8379": false,
	} {
		if _, err := client.New(client.Config{Server: server, TokenFile: token}); (err != nil) != refused {
			t.Errorf("%s: got %v", server, err)
		}
		connect(t, client.Config{Server: server, TokenFile: token, AllowPlaintext: true})
		connect(t, client.Config{Server: server})
	}
}

func TestTokenFilesAsPeopleSaveThem(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer ab" {
			fmt.Fprint(w, yes("42"))
		}
	}))
	defer server.Close()
	for _, contents := range []string{"ab", " ab \n\n", "ab\r", "\xff\xfea\x00b\x00\r\x00\n\x00"} {
		c := connect(t, client.Config{Server: server.URL, TokenFile: tokenFile(t, contents)})
		if _, err := c.Observe(t.Context(), write42); err != nil {
			t.Errorf("%q: %v", contents, err)
		}
	}
}

func TestLinksNoEtcdOrServer(t *testing.T) {
	list, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	check(t, err)
	if !strings.Contains(string(list), "k8s.io/client-go/rest\n") {
		t.Fatalf("this is not the list of dependencies:\n%s", list)
	}
	const module = "github.com/rvobserver/rvobserver/"
	for dependency := range strings.Lines(string(list)) {
		for _, banned := range []string{
			"go.etcd.io/", "google.golang.org/grpc", "github.com/gorilla/mux",
			"k8s.io/apiserver/pkg/registry", "k8s.io/apiserver/pkg/server", "k8s.io/apiserver/pkg/storage/",
			module + "httpapi", module + "metrics", module + "observer/etcd", module + "observer/apiserver", module + "observer/embedded",
		} {
			if strings.HasPrefix(dependency, banned) {
				t.Errorf("the client links %s", dependency)
			}
		}
	}
}
