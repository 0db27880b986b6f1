package httpapi_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rvobserver/rvobserver/httpapi"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

func TestRoutes(t *testing.T) {
	s := start(t, httpapi.Config{})
	s.get("/livez").want(200)
	s.get("/openapi.yaml").want(200, "openapi: 3.0.3")
	s.get("/v1/status").want(200, `"clusters":["default"]`)
	s.get("/v1/status?cluster=default").want(200)
	s.get("/v1/status?cluster=other").want(400, "[default]")
	s.get("/v1/status?clutser=other").want(400, "cluster=NAME")
	s.get("/v1/status?cluster=default&cluster=other").want(400, "once")
	s.do(t.Context(), http.MethodHead, "/readyz", nil).want(200)
	if policy := s.get("/").want(200, "<form").header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") {
		t.Errorf("the page's policy is %q", policy)
	}
	for _, path := range []string{"/v1/observe/", "//v1/observe", "/livez/../metrics", "/debug/pprof/"} {
		s.get(path).want(404, "/v1/observe")
	}
	for path, allow := range map[string]string{gate + "42": "GET, POST", "/livez": "GET, HEAD"} {
		if got := s.do(t.Context(), http.MethodPut, path, nil).want(405).header.Get("Allow"); got != allow {
			t.Errorf("%s allows %q, want %q", path, got, allow)
		}
	}
}

func TestOnceReadyItStaysReady(t *testing.T) {
	var tried atomic.Bool
	s := start(t, httpapi.Config{Ready: func() error {
		if tried.Load() {
			return nil
		}
		return errors.New("members are being tried")
	}})
	s.get("/readyz").want(503, "members are being tried")
	s.get("/livez").want(200)
	tried.Store(true)
	s.get("/readyz").want(200)
	tried.Store(false)
	s.get("/readyz").want(200)
}

func TestOpenAPIRefusesWrongAnswers(t *testing.T) {
	document, err := loadDocument()
	sandboxtest.Must(t, err)
	sandboxtest.Must(t, document.Validate(t.Context()))

	yes := start(t, httpapi.Config{}).get(gate + "42").want(200)
	request, err := http.NewRequest(http.MethodGet, "/v1/observe", nil)
	sandboxtest.Must(t, err)
	check := func(status int, body string) error {
		return conforms(request, &http.Response{StatusCode: status, Header: yes.header}, []byte(body))
	}
	sandboxtest.Must(t, check(200, yes.body))
	for _, status := range []int{400, 401, 409, 418, 504} {
		if check(status, yes.body) == nil {
			t.Errorf("a yes conforms with status %d", status)
		}
	}
	for right, wrong := range map[string]string{
		`"ok":true`:              `"ok":false`,
		`"resourceVersion":"42"`: `"resourceVersion":42`,
		`"state":"observed"`:     `"state":"fine"`,
		`"voting":true`:          `"voting":true,"value":"secret"`,
		`"expect":"write",`:      ``,
	} {
		if check(200, strings.Replace(yes.body, right, wrong, 1)) == nil {
			t.Errorf("%s conforms in place of %s", wrong, right)
		}
	}
}

func TestWebPagesCannotUseTheLoopbackService(t *testing.T) {
	s := start(t, httpapi.Config{})
	for _, path := range []string{gate + "42", "/v1/status", "/metrics", "/"} {
		for _, host := range []string{"localhost:8379", "LOCALHOST.", "127.0.0.1", "[::1]:8379", "[::1]"} {
			s.get(path, "Host: "+host).want(200)
		}
		for _, host := range []string{"rebound.example:8379", "localhost.example", "127.0.0.1.example", "0.0.0.0:8379"} {
			s.get(path, "Host: "+host).want(403, "Host")
		}
		for _, header := range []string{"Origin: " + s.url, "Sec-Fetch-Site: same-origin", "Sec-Fetch-Site: none"} {
			s.get(path, header).want(200)
		}
		for _, header := range []string{
			"Origin: https://site.example", "Origin: null", "Origin: http://127.0.0.1:1",
			"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site",
		} {
			s.get(path, header).want(403, "Origin")
		}
	}
	s.post("/v1/observe", "42", "Origin: https://site.example").want(403)
	s.get("/", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document").want(200)
	s.get(gate+"42", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document").want(403)
	s.get("/readyz", "Host: probe.example").want(200)
}
