package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

// served is a running service.
type served struct {
	t   *testing.T
	url string
	log *buffer
}

// serve runs the service in this process until stop, or the end of the test.
func serve(t *testing.T, flags string) (s served, stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var i invocation
	var running sync.WaitGroup
	running.Go(func() { i.run(ctx, "", "serve --listen 127.0.0.1:0 "+flags) })
	stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		i.expect(t, exitOK)
	})
	t.Cleanup(stop)
	return attach(t, &i.stderr), stop
}

func attach(t *testing.T, log *buffer) served {
	s := served{t: t, log: log}
	s.logs(`"serving"`)
	s.url = regexp.MustCompile(`"url":"(.*?)"`).FindStringSubmatch(log.String())[1]
	return s
}

func contains(text, want string) error {
	if !strings.Contains(text, want) {
		return fmt.Errorf("no %q in:\n%s", want, text)
	}
	return nil
}

func (s served) logs(want string) {
	s.t.Helper()
	sandboxtest.Eventually(s.t, func() error { return contains(s.log.String(), want) })
}

// get returns the status line and the body, or the error.
func (s served) get(path string) string {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(s.url + path)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.Status + "\n" + string(body)
}

func (s served) shows(path, want string) {
	s.t.Helper()
	sandboxtest.Eventually(s.t, func() error { return contains(s.get(path), want) })
}

// waiting asks about a version still to come, and returns once the question waits.
func (s served) waiting(cluster string, version int64) <-chan string {
	answer := make(chan string, 1)
	go func() {
		answer <- s.get(fmt.Sprintf("/v1/observe?cluster=%s&resourceVersion=%d&timeout=60", cluster, version))
	}()
	s.shows("/metrics", `rvobserver_checks_waiting{cluster_name="`+cluster+`"} 1`)
	return answer
}

func TestServeFollowsItsFile(t *testing.T) {
	top, east := sandboxtest.Start(t, sandbox.Options{Size: 1}), sandboxtest.Start(t, sandbox.Options{Size: 1})
	topVersion, eastVersion := sandboxtest.Put(t, top, "a", "1"), sandboxtest.Put(t, east, "a", "1")
	silent, err := link.New(east.Member(0).Addr)
	sandboxtest.Must(t, err)
	defer silent.Close()
	silent.Hold()
	before := goleak.IgnoreCurrent()

	base := "endpoints: " + top.Member(0).Addr + "\n"
	path := writeFile(t, "config.yaml", base)
	replace := func(text string) {
		sandboxtest.Must(t, os.WriteFile(path+".new", []byte(text), 0o600))
		sandboxtest.Must(t, os.Rename(path+".new", path))
	}
	s, stop := serve(t, "--config "+path)
	s.shows("/readyz", "200 OK")
	run(t, "check latest --timeout 30 --server "+s.url).expect(t, exitOK, "observed")
	onTop := s.waiting("default", topVersion+1)

	clusters := "clusters:\n  dead: {endpoints: '" + silent.Addr() + "'}\n  east: {endpoints: '" + east.Member(0).Addr + "'}\n"
	replace(base + clusters)
	s.shows("/v1/observe?resourceVersion=latest&cluster=east", "200 OK")
	run(t, "check latest --timeout 30 --cluster-name east --config "+path).expect(t, exitOK, east.Member(0).Addr)
	run(t, "check latest --timeout 30 --cluster-name east --server "+s.url).expect(t, exitOK, east.Member(0).Addr)
	run(t, "check latest --timeout 1 --cluster-name dead --server "+s.url).expect(t, exitUnavailable)
	run(t, "status --cluster-name west --server "+s.url).expect(t, exitInvalid, "east")

	replace(base + clusters + "timout: 1\nuser: root:hunter2\n")
	s.shows("/metrics", "rvobserver_config_last_reload_successful 0")
	s.logs("did you mean timeout?")
	replace(base + "clusters: {east: {endpoints: '" + silent.Addr() + "', cacert: missing.crt}}\n")
	s.logs("missing.crt")
	sandboxtest.Must(t, contains(s.get("/v1/observe?resourceVersion=latest&timeout=30&cluster=east"), "200 OK"))

	onEast := s.waiting("east", eastVersion+1)
	replace(base + "quorum: 2\ntimeout: 100ms\nmax-waiting: 7\n")
	s.shows("/metrics", "rvobserver_config_last_reload_successful 1")
	s.logs(`need a restart","settings":["max-waiting"]`)
	s.shows("/v1/observe?resourceVersion=latest", `"required":2`)
	s.shows("/v1/observe?resourceVersion=latest&cluster=east", `"invalid"`)
	if metrics := s.get("/metrics"); strings.Contains(metrics, "east") {
		t.Errorf("a removed cluster still has series:\n%s", metrics)
	}

	// Questions from before the changes still get their yes.
	run(t, "check latest --timeout 2 --server "+s.url).expect(t, exitNotYet)
	sandboxtest.Put(t, top, "a", "2")
	sandboxtest.Put(t, east, "a", "2")
	sandboxtest.Must(t, contains(<-onTop, "200 OK"))
	sandboxtest.Must(t, contains(<-onEast, "200 OK"))
	if log := s.log.String(); strings.Count(log, `"cluster started","cluster":"default"`) != 1 || strings.Contains(log, "hunter2") {
		t.Errorf("want one start of the unchanged cluster, and no password:\n%s", log)
	}

	stop()
	silent.Close()
	sandboxtest.Eventually(t, func() error { return goleak.Find(before) })
}

func TestSignals(t *testing.T) {
	c := sandboxtest.Start(t, sandbox.Options{Size: 1})
	version := sandboxtest.Put(t, c, "a", "1") + 1
	var log buffer
	service := program(t, "serve --listen 127.0.0.1:0 --endpoints "+c.Member(0).Addr)
	service.Stderr = &log
	sandboxtest.Must(t, service.Start())
	s := attach(t, &log)

	check := program(t, fmt.Sprintf("check %d --timeout 60 --server %s", version, s.url))
	sandboxtest.Must(t, check.Start())
	s.shows("/metrics", `rvobserver_checks_waiting{cluster_name="default"} 1`)
	sandboxtest.Must(t, check.Process.Signal(os.Interrupt))
	if err := check.Wait(); check.ProcessState.ExitCode() != exitInterrupted {
		t.Errorf("after Ctrl-C: %v", err)
	}
	s.shows("/metrics", `rvobserver_checks_waiting{cluster_name="default"} 0`)

	answer := s.waiting("default", version)
	sandboxtest.Must(t, service.Process.Signal(syscall.SIGTERM))
	s.shows("/readyz", "503")
	sandboxtest.Put(t, c, "a", "2")
	sandboxtest.Must(t, contains(<-answer, "200 OK"))
	sandboxtest.Must(t, service.Wait())
}

func TestADefaultTimeoutYieldsToTheService(t *testing.T) {
	etcd := sandboxtest.Start(t, sandbox.Options{Size: 1})
	s, _ := serve(t, "--max-timeout 20s --endpoints "+etcd.Member(0).Addr)
	run(t, "check latest --server "+s.url).expect(t, exitOK)
	run(t, "check latest --timeout 30s --server "+s.url).expect(t, exitInvalid, "--max-timeout")
	run(t, "RVOBSERVER_TIMEOUT=30s check latest --server "+s.url).expect(t, exitInvalid, "--max-timeout")
}

func TestTheClusterThatReviewsStaysTheDefaultOne(t *testing.T) {
	api := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(api.Close)
	kubeconfig := writeFile(t, "kubeconfig", "clusters: [{name: c, cluster: {server: '"+api.URL+"'}}]\n"+
		"contexts: [{name: east, context: {cluster: c}}, {name: west, context: {cluster: c}}]\n")
	path := writeFile(t, "config.yaml", "context: east\n")
	s, _ := serve(t, "--delegate-auth --kubeconfig "+kubeconfig+" --config "+path)
	sandboxtest.Must(t, os.WriteFile(path, []byte("context: east\ntimeout: 7\n"), 0o600))
	s.logs("settings applied")
	sandboxtest.Must(t, os.WriteFile(path, []byte("context: west\n"), 0o600))
	s.logs("kubeconfig or context needs a restart")
}
