package integration

import (
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/test/harness"
)

// wantExit checks the exit code, and that the output matches each pattern.
func wantExit(t *testing.T, r harness.Result, exit int, patterns ...string) {
	t.Helper()
	if r.Exit != exit {
		t.Errorf("want exit %d: %v", exit, r)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(r.Stdout + r.Stderr) {
			t.Errorf("want %q: %v", pattern, r)
		}
	}
}

func TestBadInput(t *testing.T) {
	c, g := startEtcd(t, sandbox.Options{Size: 1})
	// Each question would pass, but for what is wrong with it.
	good := at(sandboxtest.Put(t, c, "/app/flag", "on"))
	g.want(t, question{version: " \"" + good + "\"\r\n"}, observed())

	for name, test := range map[string]struct {
		question question
		want     answer
	}{
		"no version":            {question{}, invalid("resourceVersion", "latest")},
		"a blank version":       {question{version: " "}, invalid("resourceVersion", "latest")},
		"version 0":             {question{version: "0"}, invalid("resourceVersion", "2")},
		"version 1":             {question{version: "1"}, invalid("resourceVersion", "2")},
		"jq's null":             {question{version: "null"}, invalid("resourceVersion", "latest")},
		"version 2^63":          {question{version: "9223372036854775808"}, invalid("resourceVersion")},
		"expect":                {question{version: good, expect: "put"}, invalid("expect", "write")},
		"quorum 0":              {question{version: good, quorum: "0"}, invalid("quorum", "majority")},
		"timeout 0":             {question{version: good, timeout: "0"}, invalid("timeout", "5s")},
		"tier":                  {question{version: good, tier: "db"}, invalid("tier", "etcd")},
		"a tier that is off":    {question{version: good, tier: "apiserver"}, invalid("tier", "apiserver")},
		"an object on etcd":     {question{version: good, resource: "cm", namespace: "a", name: "b"}, invalid("etcd")},
		"a name of no resource": {question{version: good, name: "b"}, invalid("name", "resource")},
		"stopping at a version": {question{version: good, stopping: "m0"}, invalid("stopping", "latest")},
		"blank input":           {question{input: "\n"}, invalid("empty")},
		"cut-off input":         {question{input: `{"header":{"revision":` + good}, invalid("JSON")},
	} {
		t.Run(name, func(t *testing.T) { g.want(t, test.question, test.want) })
	}

	t.Run("the command", func(t *testing.T) {
		for _, test := range []struct {
			args []string
			says string
		}{
			{[]string{"check", "", endpoints(c)}, "resourceVersion"},
			{[]string{"check", "-q", endpoints(c)}, "resourceVersion"},
			{[]string{"check", "-f", "-", endpoints(c)}, "empty"},
			{[]string{"check", "-f", "absent.json", endpoints(c)}, "absent.json"},
			{[]string{"check", good, "--quorom=1", endpoints(c)}, "--quorum"},
			{[]string{"check", good, "--endpoints="}, "endpoints"},
			{[]string{"check", good}, "--endpoints"},
			{[]string{"chekc", good}, "check"},
		} {
			wantExit(t, harness.Run(t, test.args...), 2, test.says)
		}
	})
	t.Run("the service", func(t *testing.T) {
		ask := "/v1/observe?resourceVersion=" + good
		for _, test := range []struct {
			method, target, body string
			status               int
			says                 string
		}{
			{http.MethodGet, "/v1/observe?resourceVersion=", "", 400, "resourceVersion"},
			{http.MethodGet, ask + "&quorom=1", "", 400, "quorom"},
			{http.MethodGet, ask + "&resourceVersion=99", "", 400, "resourceVersion"},
			{http.MethodGet, ask + "&timeout=10m", "", 400, "timeout"},
			{http.MethodGet, ask + "&cluster=other", "", 400, "default"},
			{http.MethodPost, "/v1/observe", "", 400, "empty"},
			{http.MethodPost, ask, strings.Repeat(" ", 4<<20+1), 413, "4 MiB"},
			{http.MethodPut, ask, "", 405, "GET"},
			{http.MethodGet, "/v1/observer", "", 404, "/v1/observe"},
		} {
			response := g.service.Do(t, test.method, test.target, test.body)
			if err := invalid(test.says).judge(response.Report(t)); err != nil || response.Status != test.status {
				t.Errorf("%s %s: want %d (%v): %v", test.method, test.target, test.status, err, response)
			}
		}
	})
}

func TestCommandOutput(t *testing.T) {
	tools.Long(t)
	c, g := startEtcd(t, sandbox.Options{})
	held := sandboxtest.Follower(t, c)
	held.Hold()
	version, long := at(sandboxtest.Put(t, c, "/app/flag", "on")), "--timeout="+longTimeout.String()
	g.want(t, question{version: version}, behind(held.Name))

	for way, to := range map[string]string{"members": endpoints(c), "service": "--server=" + g.service.URL} {
		t.Run(way, func(t *testing.T) {
			wantExit(t, harness.Run(t, "check", version, to, long, "--quorum=majority"), 0, `\nobserved: version \d+ on 2 of 3 etcd members \(2 needed\).*\n\z`)
			wantExit(t, harness.Run(t, "check", version, to, "--timeout=3"), 1, `^etcd +`+held.Name+` .* behind `, `\ntimeout: .*\n\z`)
			wantExit(t, harness.Run(t, "check", version, to, long, "--expect=delete", "-q"), 4, `\A\z`)
			wantExit(t, harness.Command{Args: []string{"check", "-f", "-", to, long, "--quorum=2", "-q"}, Stdin: version}.Run(t), 0, `\A\z`)
		})
	}
	t.Run("an interrupt is no yes", func(t *testing.T) {
		waiting := harness.Command{Args: []string{"check", version, "--server", g.service.URL, long}}.Start(t)
		g.service.WaitWaiting(t, 1)
		waiting.Signal(t, os.Interrupt)
		wantExit(t, waiting.Wait(t), 130, "interrupted")
	})
}

func TestCanaryOnEtcd(t *testing.T) {
	c, g := startEtcd(t, sandbox.Options{})
	canary := slices.Concat(g.flags, []string{"--canary"})
	g.want(t, question{version: latest}, observed())
	stored := func() (keys, revision int64) {
		response, err := sandboxtest.Leader(t, c).Client().Get(t.Context(), "", clientv3.WithPrefix())
		sandboxtest.Must(t, err)
		return response.Count, response.Header.Revision
	}
	if _, revision := stored(); revision != 1 {
		t.Fatalf("with no canary, something was written: the revision is %d", revision)
	}

	wantCheck(t, observed("3 of 3"), canary...)
	held := sandboxtest.Follower(t, c)
	held.Hold()
	wantCheck(t, behind(held.Name), canary...)
	if keys, revision := stored(); keys != 0 || revision < 5 {
		t.Errorf("%d keys are left at revision %d, want none after two writes and their removal", keys, revision)
	}
	held.Release()

	service := harness.Serve(t, endpoints(c), "--canary-interval", "1s")
	service.WaitMetric(t, "rvobserver_canary_last_success_timestamp_seconds", nil, func(at float64) bool { return at > 0 })
}
