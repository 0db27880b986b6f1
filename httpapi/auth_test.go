package httpapi_test

import (
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/httpapi"
	"github.com/rvobserver/rvobserver/internal/sandbox/certs"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

func bearer(token string) string { return "Authorization: Bearer " + token }

// trust gives the service's client a new connection, over HTTP/2.
func (s *service) trust(ca *certs.CA, pairs ...certs.Pair) *service {
	s.client.CloseIdleConnections()
	s.client.Transport = &http.Transport{TLSClientConfig: ca.ClientConfig(pairs...), ForceAttemptHTTP2: true}
	return s
}

func (s *service) awaitLog(text string) {
	s.t.Helper()
	sandboxtest.Eventually(s.t, func() error {
		if s.logs.FilterMessageSnippet(text).Len() == 0 {
			return errors.New("not logged: " + text)
		}
		return nil
	})
}

func TestOnlyTheProbesAreOpen(t *testing.T) {
	s := start(t, httpapi.Config{Auth: httpapi.Auth{TokenFile: newFile(t, "MARKED-right,alice,1\n")}})
	basic := func(pair string) string {
		return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(pair))
	}
	for _, path := range []string{gate + "42", "/v1/status", "/", "/metrics", "/openapi.yaml"} {
		challenge := s.get(path).want(401, "Authorization: Bearer").header.Get("WWW-Authenticate")
		if strings.HasPrefix(challenge, "Basic") != (path == "/") {
			t.Errorf("%s challenges with %q", path, challenge)
		}
		for _, wrong := range []string{bearer("MARKED-wrong"), bearer(""), basic("MARKED-right:")} {
			if a := s.get(path, wrong).want(401); strings.Contains(a.body, "MARKED") {
				t.Errorf("a token is in %s", a.body)
			}
		}
		s.get(path, bearer("MARKED-right"), "Host: any.example").want(200)
		s.get(path, basic("anybody:MARKED-right")).want(200)
		s.get(path, basic("anybody:MARKED-right"), "Sec-Fetch-Site: cross-site").want(403)
	}
	s.post("/v1/observe", "42").want(401)
	s.post("/v1/observe", "42", bearer("MARKED-right")).want(200)
	s.get("/livez").want(200)
	s.get("/readyz").want(200)
	if logged := s.logged(); strings.Contains(logged, "MARKED") || !strings.Contains(logged, "not authenticated") {
		t.Errorf("want refusals and no token in the log: %s", logged)
	}
}

func TestTokenFilesAsPeopleSaveThem(t *testing.T) {
	for name, contents := range map[string]string{
		"plain":   `secret,alice,1,"a,b"`,
		"windows": "\ufeffsecret,alice,1\r\n\r\n",
		"UTF-16":  "\xff\xfe" + strings.Join(strings.Split("secret,alice,1\r\n", ""), "\x00") + "\x00",
		"spaced":  "#old,bob,2\n  secret , alice , 1, \"a, b\" \n \n",
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, httpapi.Config{Auth: httpapi.Auth{TokenFile: newFile(t, contents)}})
			s.get(gate+"42", bearer("secret")).want(200)
			s.get(gate+"42", bearer("#old")).want(401)
		})
	}
}

func TestTokensRotate(t *testing.T) {
	file := newFile(t, "old,alice,1\n")
	onFakeClock(t, httpapi.Config{Auth: httpapi.Auth{TokenFile: file}}, func(t *testing.T, s *service, _ *pipes) {
		for _, step := range []struct {
			contents string
			old, new int
		}{{"half-written", 200, 401}, {"new,alice,1\n", 401, 200}, {"", 401, 401}} {
			replaceFile(t, file, step.contents)
			time.Sleep(5500 * time.Millisecond)
			s.get(gate+"42", bearer("old")).want(step.old)
			s.get(gate+"42", bearer("new")).want(step.new)
		}
		if n := s.logs.FilterMessageSnippet("cannot reload").Len(); n != 1 {
			t.Errorf("%d complaints about one bad file", n)
		}
	})
}

func TestCertificates(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	ca, nextCA := sandboxtest.NewCA(t), sandboxtest.NewCA(t)
	serving := sandboxtest.Issue(t, ca, certs.Request{Name: "service"})
	clientCA := newFile(t, contentsOf(t, ca.File))
	s := start(t, httpapi.Config{Auth: httpapi.Auth{TLSCertFile: serving.CertFile, TLSKeyFile: serving.KeyFile, ClientCAFile: clientCA}})
	defer s.stop()
	alice, bob := sandboxtest.Issue(t, ca, certs.Request{Name: "alice"}), sandboxtest.Issue(t, nextCA, certs.Request{Name: "bob"})

	s.trust(ca).get("/readyz").want(200)
	s.get(gate+"42").want(401, "client certificate")
	s.trust(ca, bob).get(gate + "42").want(401)
	s.trust(ca, sandboxtest.Issue(t, ca, certs.Request{Name: "late", NotAfter: time.Now().Add(-time.Minute)})).get(gate+"42").want(401, "expired")
	s.trust(ca, alice).get(gate + "42").want(200)

	// The open connection loses its rights with its authority.
	replaceFile(t, clientCA, contentsOf(t, nextCA.File))
	sandboxtest.Eventually(t, func() error { return s.get(gate + "42").is(401) })
	s.trust(ca, bob).get(gate + "42").want(200)

	// A new certificate waits for its key.
	next := sandboxtest.Issue(t, nextCA, certs.Request{Name: "service"})
	replaceFile(t, serving.CertFile, contentsOf(t, next.CertFile))
	s.awaitLog("cannot reload")
	s.trust(ca, bob).get(gate + "42").want(200)
	replaceFile(t, serving.KeyFile, contentsOf(t, next.KeyFile))
	sandboxtest.Eventually(t, func() error { return s.trust(nextCA, bob).get(gate + "42").is(200) })
}

func TestBadSettings(t *testing.T) {
	ca := sandboxtest.NewCA(t)
	one, other := sandboxtest.Issue(t, ca, certs.Request{Name: "one"}), sandboxtest.Issue(t, ca, certs.Request{Name: "other"})
	tokens := newFile(t, "MARKED,alice,1")
	state := func() *httpapi.State { return nil }
	for _, c := range []struct {
		listen string
		auth   httpapi.Auth
		want   string
	}{
		{"localhost:0", httpapi.Auth{}, ""},
		{"[::1]:0", httpapi.Auth{}, ""},
		{":0", httpapi.Auth{AllowAnonymous: true}, ""},
		{":0", httpapi.Auth{TokenFile: tokens}, "--allow-plaintext"},
		{":0", httpapi.Auth{TokenFile: tokens, AllowPlaintext: true}, ""},
		{":0", httpapi.Auth{TokenFile: tokens, TLSCertFile: one.CertFile, TLSKeyFile: one.KeyFile}, ""},
		{":0", httpapi.Auth{Delegate: &rest.Config{Host: "https://api.example"}}, "--allow-plaintext"},
		{":0", httpapi.Auth{AllowPlaintext: true}, "--allow-anonymous"},
		{"", httpapi.Auth{Delegate: &rest.Config{Host: "http://api.example"}}, "api.example in the clear"},
		{"", httpapi.Auth{Delegate: &rest.Config{Host: "http://api.example"}, AllowPlaintext: true}, ""},
		{"", httpapi.Auth{Delegate: &rest.Config{Host: "http://127.0.0.1:8001"}}, ""},
		{":0", httpapi.Auth{}, "--allow-anonymous"},
		{"0.0.0.0:0", httpapi.Auth{TLSCertFile: one.CertFile, TLSKeyFile: one.KeyFile}, "--allow-anonymous"},
		{"8379", httpapi.Auth{}, "host:port"},
		{"", httpapi.Auth{TokenFile: tokens, AllowAnonymous: true}, "contradicts"},
		{"", httpapi.Auth{TLSCertFile: one.CertFile}, "give both"},
		{"", httpapi.Auth{TLSCertFile: one.CertFile, TLSKeyFile: other.KeyFile}, "does not match"},
		{"", httpapi.Auth{ClientCAFile: ca.File}, "needs TLS"},
		{"", httpapi.Auth{TLSCertFile: one.CertFile, TLSKeyFile: one.KeyFile, ClientCAFile: tokens}, "PEM"},
		{"", httpapi.Auth{TokenFile: tokens + ".missing"}, "--token-auth-file"},
		{"", httpapi.Auth{TokenFile: newFile(t, "\nMARKED\n")}, "line 2: want token,user,uid"},
		{"", httpapi.Auth{TokenFile: newFile(t, "MARKED,a,1\nMARKED,b,2")}, "line 2 repeats"},
		{"", httpapi.Auth{TokenFile: newFile(t, `"MARKED,a,1`)}, "quote"},
		{"", httpapi.Auth{TokenFile: newFile(t, "Token,User,UID\nMARKED,a,1\n")}, "line 1 is a header"},
		{"", httpapi.Auth{TokenFile: newFile(t, "MARKED,a,1\rother,b,2\r")}, "line 1 ends in CR"},
		{"", httpapi.Auth{TokenFile: newFile(t, "# callers\rMARKED,a,1\r")}, "line 1 ends in CR"},
	} {
		_, err := httpapi.New(httpapi.Config{State: state, Listen: c.listen, Auth: c.auth})
		if (err == nil) != (c.want == "") || err != nil && (!strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "MARKED")) {
			t.Errorf("%q %+v: got %v, want %q", c.listen, c.auth, err, c.want)
		}
	}
}

// wildcard is a loopback listener that claims to be open to the network.
type wildcard struct{ net.Listener }

func (wildcard) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 1} }

func TestAListenerIsJudgedByItsOwnAddress(t *testing.T) {
	listen := func() net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		sandboxtest.Must(t, err)
		return listener
	}
	server, err := httpapi.New(httpapi.Config{State: func() *httpapi.State { return nil }})
	sandboxtest.Must(t, err)
	if err := server.Serve(t.Context(), wildcard{listen()}); err == nil || !strings.Contains(err.Error(), "--allow-anonymous") {
		t.Errorf("got %v", err)
	}

	listener := listen()
	s := startOn(t, httpapi.Config{Auth: httpapi.Auth{AllowAnonymous: true}}, wildcard{listener})
	s.url = "http://" + listener.Addr().String()
	s.get(gate+"42", "Host: rvobserver.example").want(200)
	s.get(gate+"42", "Origin: https://site.example").want(403)
}
