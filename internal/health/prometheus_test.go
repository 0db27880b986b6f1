package health_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/child"
	"github.com/rvobserver/rvobserver/internal/sandbox/port"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/metrics"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/etcd"
)

func TestPrometheusPagesForAHeldMember(t *testing.T) {
	t.Parallel()
	program := tools.Need(t, "prometheus")
	c := sandboxtest.Start(t, sandbox.Options{})
	registry := metrics.New("test")
	var replicas []string
	for range 2 {
		server := httptest.NewServer(registry.Handler())
		t.Cleanup(server.Close)
		replicas = append(replicas, server.Listener.Addr().String())
	}
	w := connectEtcd(t, c, etcd.Config{}).run()
	registry.SetCluster("default", w)
	prom := startPrometheus(t, program, replicas)

	w.Apply(health.Settings{MaxLag: time.Second, CanaryInterval: 200 * time.Millisecond, ScrubInterval: time.Hour})
	background(t, func(ctx context.Context) {
		for ctx.Err() == nil {
			r := w.observer.Observe(ctx, observer.Question{Claim: observer.Claim{Latest: true}})
			registry.Gate("default").Answered(r.Verdict, time.Duration(r.ElapsedSeconds*float64(time.Second)))
			time.Sleep(200 * time.Millisecond)
		}
	})
	for _, query := range dashboardQueries(t) {
		// A quantile of no samples is NaN, which equals nothing.
		prom.await(t, fmt.Sprintf("count((%s) == (%s)) > bool 0", query, query), "1")
	}

	w.Apply(health.Settings{MaxLag: time.Second})
	held := sandboxtest.Follower(t, c)
	held.Freeze()
	sandboxtest.Put(t, c, "/app/a", "1")
	const firing = `ALERTS{alertstate="firing"}`
	prom.await(t, fmt.Sprintf(`count(%s) and count(%[1]s and ALERTS{alertname="RvobserverMemberLagging", member=%q})`, firing, held.Name), "1")
	held.Release()
	prom.await(t, "absent("+firing+") and on () rvobserver_quorum_healthy == 1", "1")
}

func dashboardQueries(t *testing.T) (queries []string) {
	text, err := os.ReadFile("../../deploy/grafana/rvobserver.json")
	sandboxtest.Must(t, err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	sandboxtest.Must(t, json.Unmarshal(text, &dashboard))
	variables := strings.NewReplacer("$cluster_name", "default", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	if len(queries) == 0 || len(queries) != strings.Count(string(text), `"expr"`) {
		t.Fatalf("found %d of the dashboard's queries", len(queries))
	}
	return queries
}

// prometheus is the address of a running one.
type prometheus string

// startPrometheus scrapes the targets, with the shipped rules made quick.
func startPrometheus(t *testing.T, program string, targets []string) prometheus {
	dir := t.TempDir()
	rules, err := os.ReadFile("../../deploy/prometheus/alerts.yaml")
	sandboxtest.Must(t, err)
	rules = regexp.MustCompile(`for: \d+m`).ReplaceAll(rules, []byte("for: 1s"))
	sandboxtest.Must(t, os.WriteFile(filepath.Join(dir, "alerts.yaml"), rules, 0o600))
	config := filepath.Join(dir, "prometheus.yaml")
	sandboxtest.Must(t, os.WriteFile(config, fmt.Appendf(nil, `
global: {scrape_interval: 500ms, evaluation_interval: 500ms}
rule_files: [alerts.yaml]
scrape_configs: [{job_name: rvobserver, static_configs: [{targets: ['%s']}]}]
`, strings.Join(targets, "', '")), 0o600))

	listen, err := port.Reserve()
	sandboxtest.Must(t, err)
	t.Cleanup(listen.Release)
	log := filepath.Join(dir, "log")
	process, err := child.Start(log, program, "--config.file="+config, "--storage.tsdb.path="+filepath.Join(dir, "data"), "--web.listen-address="+listen.Addr)
	sandboxtest.Must(t, err)
	t.Cleanup(func() {
		if process.Kill(); t.Failed() {
			text, _ := os.ReadFile(log)
			t.Logf("Prometheus logged:\n%s", text)
		}
	})
	return prometheus(listen.Addr)
}

// await waits until a query gives that one value.
func (p prometheus) await(t *testing.T, query, want string) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		resp, err := http.PostForm("http://"+string(p)+"/api/v1/query", url.Values{"query": {query}})
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		var answer struct {
			Error string
			Data  struct {
				Result []struct{ Value [2]json.Number }
			}
		}
		err = json.NewDecoder(resp.Body).Decode(&answer)
		if got := answer.Data.Result; err != nil || len(got) != 1 || got[0].Value[1].String() != want {
			return fmt.Errorf("%s gave %+v (%v), want %s", query, answer, err, want) //nolint:errorlint // err may be nil
		}
		return nil
	})
}
