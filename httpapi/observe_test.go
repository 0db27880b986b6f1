package httpapi_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/rvobserver/rvobserver/httpapi"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
)

func TestEachVerdictHasItsStatus(t *testing.T) {
	s := start(t, httpapi.Config{})
	for _, c := range []struct {
		query   string
		status  int
		verdict observer.Verdict
	}{
		{"42", 200, "observed"}, {"1", 400, "invalid"}, {mismatched, 409, "mismatch"}, {diverged, 409, "diverged"},
		{expired, 410, "expired"}, {denied, 503, "unavailable"}, {held + "&timeout=10ms", 504, "timeout"},
	} {
		a := s.get(gate + c.query).want(c.status)
		if a.Verdict != c.verdict || a.header.Get("Content-Length") != strconv.Itoa(len(a.body)) {
			t.Errorf("%s: want %s with its length, got %v %s", c.query, c.verdict, a.header, a.body)
		}
		s.get("/metrics").want(200, fmt.Sprintf(`rvobserver_checks_total{cluster_name="default",verdict=%q} 1`, c.verdict))
	}
}

func TestBodiesAreReadWhateverTheirContentType(t *testing.T) {
	s := start(t, httpapi.Config{})
	for _, contentType := range []string{"", "application/json", "application/x-www-form-urlencoded", "text/plain", ";;"} {
		header := "Content-Type: " + contentType
		s.post("/v1/observe", `{"resourceVersion": "42"}`, header).want(200, "version 42 on")
		s.post("/v1/observe?quorum=majority", `{"resourceVersion": `+held+`}`, header).want(200, "(2 needed)")
		s.post("/v1/observe?tier=etcd", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, resourceVersion: ''}\n", header).want(400)
	}
	if a := s.post("/v1/observe", "[42, "+expired+", 43]").want(410, "2 of 3 items"); len(a.Items) != 3 {
		t.Errorf("want 3 items in %s", a.body)
	}
	s.post("/v1/observe?resourceVersion=42", `{"resourceVersion": "43"}`).want(400, "resourceVersion")
	s.post("/v1/observe", "").want(400)
	// An empty pipe must not leave an easier question behind.
	s.post(gate+"42", "").want(400)
}

func TestAQuestionIsNeverPartlyRead(t *testing.T) {
	s := start(t, httpapi.Config{})
	for query, field := range map[string]string{
		"42&key=%zz":             "query",
		"42&key=/a;quorum=all":   "query",
		"42&quorun=all":          "quorun",
		"42&resourceVersion=43":  "resourceVersion",
		"42&key=":                "key",
		"42&cluster=other":       "[default]",
		"42&timeout=61s":         "--max-timeout",
		"42&resource=configmaps": "tier=etcd",
		"":                       "resourceVersion",
	} {
		s.get(gate+query).want(400, field)
	}
	s.post("/v1/observe?key=%zz", "42").want(400, "query")
	s.do(t.Context(), http.MethodGet, gate+"42", strings.NewReader(`{"key": "/a"}`)).want(400, "POST")
}

func TestDefaultsAndClustersAreLive(t *testing.T) {
	s := start(t, httpapi.Config{})
	s.change(func(state *httpapi.State) { state.Quorum = observer.Quorums{Etcd: observer.Majority} })
	s.get(gate+held).want(200, "(2 needed)")
	s.get(gate+held+"&quorum=apiserver=all").want(200, "(2 needed)")
	s.get(gate+held+"&quorum=all&timeout=10ms").want(504, "2 of 3 etcd members")

	other := newFakeTier()
	other.release()
	s.change(func(state *httpapi.State) {
		state.Quorum = observer.Quorums{}
		state.Clusters = map[string]httpapi.Cluster{"other": clusterOf(t, other, &fakeMonitor{name: "other"})}
	})
	s.get(gate + held + "&cluster=other&timeout=" + time.Minute.String()).want(200)
	s.get(gate+"42").want(400, "cluster", "[other]")
	s.get("/v1/status").want(200, `"cluster":"other"`, `"clusters":["other"]`)
}

func TestHangingUpFreesTheWaiterAndIsNoFailure(t *testing.T) {
	s := start(t, httpapi.Config{MaxWaiting: 1, MaxTimeout: time.Hour})
	for method, body := range map[string]string{http.MethodGet: "", http.MethodPost: `{"tier": "etcd"}`} {
		ctx, hangUp := context.WithCancel(t.Context())
		asked := later(func() answer { return s.do(ctx, method, gate+held+"&timeout=1h", strings.NewReader(body)) })
		s.awaitWaiting(1)
		s.get("/metrics").want(200, `rvobserver_checks_waiting{cluster_name="default"} 1`)
		hangUp()
		<-asked
		s.awaitWaiting(0)
		sandboxtest.Eventually(t, func() error { return s.get(gate + "42").is(200) })
	}
	s.get("/metrics").want(200, `verdict="timeout"} 0`, `rvobserver_checks_waiting{cluster_name="default"} 0`)
	if len(s.monitor.failures()) > 0 || s.logs.FilterMessage("check failed").Len() > 0 {
		t.Errorf("counted as a failure: %v %s", s.monitor.failures(), s.logged())
	}
}

// To net/http a half-closed connection is a hang-up, and a handler that writes nothing says 200.
func TestHalfClosingIsNoYes(t *testing.T) {
	s := start(t, httpapi.Config{})
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	sandboxtest.Must(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", gate+held)
	sandboxtest.Must(t, conn.(*net.TCPConn).CloseWrite())
	if got, _ := io.ReadAll(conn); !strings.HasPrefix(string(got), "HTTP/1.1 504") {
		t.Errorf("got %s", got)
	}
}

func TestCallersTextStaysWithTheCaller(t *testing.T) {
	const mark = "MARKED"
	s := start(t, httpapi.Config{})
	s.get(gate+mismatched+"&key=/"+mark+"/and/more").want(409, mark)
	s.get(gate+expired+"&tier=etcd&resource=secrets&name="+mark).want(410, mark)
	s.post("/v1/observe?key="+mark, "[42, "+denied+"]").want(503, mark)
	s.post("/v1/observe?name="+mark+"/&resource=secrets&tier=etcd", "[42]").want(400, mark)
	s.get(gate+"42&"+mark+"=1").want(400, mark)
	s.get(gate+"42&cluster="+mark).want(400, mark)
	s.get(gate+"latest&stopping="+mark).want(400, mark)
	s.get("/"+mark, "Host: "+mark).want(404)
	s.get(gate+"42&key="+mark, "Host: "+mark).want(403)
	s.get(gate + held + "&timeout=10ms&key=" + mark).want(504)
	s.get(gate + mismatched).want(409)

	monitor := health.New(health.Config{}, clusterOf(t, newFakeTier(), nil).Observer)
	for _, r := range s.monitor.failures() {
		monitor.Record(r)
	}
	failures := monitor.Status().FailedChecks
	for where, text := range map[string]string{"page": fmt.Sprintf("%+v", failures), "log": s.logged(), "metrics": s.get("/metrics").body} {
		if strings.Contains(text, mark) {
			t.Errorf("the %s holds the caller's text: %s", where, text)
		}
	}
	if lines := s.logs.FilterMessage("check failed").Len(); lines != 9 || len(failures) != 5 {
		t.Fatalf("%d lines and %d failures, want 9 and 5: %s", lines, len(failures), s.logged())
	}
	for i, want := range []string{"m0, m1, m2: mismatch", "m2: expired", "item 2 of 2: m0, m1, m2: denied", "m2 is behind, at 40: has no leader", "cannot show"} {
		if line := fmt.Sprint(s.logs.FilterMessage("check failed").FilterLevelExact(zap.WarnLevel).All()[i].Context); !strings.Contains(line, want) {
			t.Errorf("no %q in %s", want, line)
		}
	}
}
