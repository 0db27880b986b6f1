package metrics

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox/golden"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
)

type fixed health.Status

func (f *fixed) Status() health.Status { return health.Status(*f) }

func example() *fixed {
	return &fixed{
		Time: time.Unix(2000, 0), Lock: &health.LockStatus{Host: "cp2", Since: time.Unix(1910, 0)},
		MaxLagSeconds: 5,
		Canary:        &health.CanaryStatus{IntervalSeconds: 30, EnabledSince: time.Unix(1000, 0)},
		Scrub:         &health.ScrubStatus{IntervalSeconds: 3600, EnabledSince: time.Unix(1000, 0), LastSuccess: time.Unix(1500, 0), Differences: 2},
		Tiers: []health.TierStatus{{
			Tier: observer.Etcd, Current: 0, Required: 1, Total: 1, DivergedRevisions: 2, Alarms: []string{"NOSPACE"},
			Members: []health.MemberStatus{{
				Identity: observer.Identity{Name: "m0", Voting: true}, State: observer.StateDiverged, LagSeconds: 7.5,
				Watch: health.WatchStats{Events: 9, Restarts: map[tier.BreakReason]uint64{tier.BreakSilent: 3}},
			}},
		}, {
			Tier: observer.APIServer, Resource: "configmaps", Healthy: true, Current: 1, Required: 1, Total: 1,
			Members: []health.MemberStatus{{
				Identity: observer.Identity{Name: "r0.example:6443", Voting: true}, State: health.StateCurrent,
				Up: true, ResourceVersion: 42, LastHeard: time.UnixMilli(2000500),
			}},
		}},
	}
}

func scrape(t *testing.T, r *Registry) string {
	t.Helper()
	w := httptest.NewRecorder()
	r.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if w.Code != http.StatusOK {
		t.Fatalf("status %d: %s", w.Code, w.Body)
	}
	return w.Body.String()
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestMetricsArePinned(t *testing.T) {
	r := New("v1.2.3")
	r.SetCluster("default", example())
	r.SetReloadSuccessful(false)
	gate := r.Gate("default")
	gate.Enter()
	gate.Enter()
	gate.Leave()
	gate.Answered(observer.VerdictTimeout, 5*time.Second)
	gate.Answered(observer.VerdictInvalid, time.Second)
	r.Gate("a caller's text").Answered(observer.VerdictInvalid, 0)

	all := scrape(t, r)
	if problems, err := promlint.New(strings.NewReader(all)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}
	if !strings.Contains(all, "\ngo_goroutines ") || !strings.Contains(all, "\nprocess_cpu_seconds_total ") {
		t.Error("the Go or process metrics are missing")
	}
	var ours strings.Builder
	for line := range strings.Lines(all) {
		if strings.Contains(line, prefix) && (!strings.Contains(line, "_bucket{") || strings.Contains(line, `le="5"`)) {
			ours.WriteString(strings.ReplaceAll(line, runtime.Version(), "GO"))
		}
	}
	golden.Check(t, "testdata/metrics.txt", ours.String())
	golden.Check(t, "../docs/reference/metrics.md", reference(t, ours.String()))
}

func TestSeriesGoAway(t *testing.T) {
	r, status := New("test"), example()
	r.SetCluster("east", status)
	for _, step := range []struct {
		series string
		remove func()
	}{
		{"canary_", func() { status.Canary = nil }},
		{"scrub_", func() { status.Scrub = nil }},
		{`member="m0"`, func() { status.Tiers[0].Members = nil }},
		{`resource="configmaps"`, func() { status.Tiers = status.Tiers[:1] }},
		{`cluster_name="east"`, func() { r.RemoveCluster("east") }},
	} {
		before := strings.Contains(scrape(t, r), step.series)
		step.remove()
		if after := strings.Contains(scrape(t, r), step.series); !before || after {
			t.Errorf("%s: there before %v, and after %v", step.series, before, after)
		}
	}
}

func TestOddNamesBreakNoScrape(t *testing.T) {
	r, status := New("\xff"), example()
	odd := health.MemberStatus{Identity: observer.Identity{Name: "<b>\"\n\xff"}}
	status.Tiers[0].Members = append(status.Tiers[0].Members, odd, odd)
	r.SetCluster("\xff", status)
	all := scrape(t, r)
	if _, err := promlint.New(strings.NewReader(all)).Lint(); err != nil || !strings.Contains(all, "member=\"<b>\\\"\\n\uFFFD\"") || !strings.Contains(all, `member="m0"`) {
		t.Errorf("%v in:\n%s", err, all)
	}
}

func TestGateOutlivesAMonitor(t *testing.T) {
	r := New("test")
	r.SetCluster("default", example())
	r.Gate("default").Answered(observer.VerdictObserved, time.Millisecond)
	r.SetCluster("default", example())
	if want := `rvobserver_checks_total{cluster_name="default",verdict="observed"} 1`; !strings.Contains(scrape(t, r), want) {
		t.Errorf("want %s", want)
	}
}

func TestAlertRules(t *testing.T) {
	promtool := exec.CommandContext(t.Context(), tools.Need(t, "promtool"), "test", "rules", "../deploy/prometheus/alerts_test.yaml")
	if out, err := promtool.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func TestRulesAndDocsMatchTheMetrics(t *testing.T) {
	pinned, rules := read(t, "testdata/metrics.txt"), read(t, "../deploy/prometheus/alerts.yaml")
	each := func(pattern, text string, check func(string) bool, complaint string) {
		matches := regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1)
		if len(matches) == 0 {
			t.Errorf("nothing matches %s", pattern)
		}
		for _, match := range matches {
			if !check(match[1]) {
				t.Errorf("%s %s", match[1], complaint)
			}
		}
	}
	runbook := read(t, "../docs/runbook.md")
	each(`(rvobserver_\w+)`, rules, func(name string) bool { return strings.Contains(pinned, "# TYPE "+name+" ") }, "is no metric")
	each(`alert: (\w+)`, rules, func(name string) bool {
		return strings.Contains(runbook, "\n## "+name+"\n") && strings.Contains(rules, "runbook.md#"+strings.ToLower(name)+"\n")
	}, "has no runbook section, or no link to it")
}
