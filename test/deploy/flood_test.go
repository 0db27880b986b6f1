//go:build linux

package deploy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

// flood asks from n callers until stop is called, and counts the answers. Each must be a verdict.
func flood(t *testing.T, s *harness.Service, n int, next func(i int64) url.Values) (answered *atomic.Int64, stop func()) {
	var asked atomic.Int64
	answered = new(atomic.Int64)
	return answered, repeat(t, n, func(ctx context.Context) {
		r, err := s.Try(ctx, http.MethodGet, "/v1/observe?"+next(asked.Add(1)).Encode(), "")
		if ctx.Err() == nil && (err != nil || r.Status == http.StatusBadRequest || r.Status == http.StatusConflict) {
			t.Errorf("got %v, %v", r, err)
		}
		answered.Add(1)
	})
}

func TestFloodGetsItsAnswersAtAShutdown(t *testing.T) {
	tools.Long(t)
	etcd := sandboxtest.Start(t, sandbox.Options{Size: 1})
	s := serveCapped(t, nil, "--endpoints", etcd.Member(0).ClientURL)
	request := fmt.Sprintf("GET /v1/observe?resourceVersion=%d HTTP/1.1\r\nHost: localhost\r\n\r\n", sandboxtest.Put(t, etcd, "/app/flag", "on"))
	const callers = 200
	var busy atomic.Int64
	var asking errgroup.Group
	for range callers {
		// Unlike Go's client, this does not ask again on a new connection.
		conn := dial(t, s)
		asking.Go(func() error {
			defer conn.Close()
			for n, answers := 0, bufio.NewReader(conn); ; n++ {
				_, _ = io.WriteString(conn, request)
				r, err := http.ReadResponse(answers, nil)
				if err != nil {
					return err
				}
				if _, err := io.Copy(io.Discard, r.Body); errors.Join(err, r.Body.Close()) != nil || r.Close {
					return err
				}
				if n == 10 {
					busy.Add(1)
				}
			}
		})
	}
	sandboxtest.Eventually(t, func() error {
		if n := busy.Load(); n < callers {
			return fmt.Errorf("%d callers are busy", n)
		}
		return nil
	})
	s.Signal(t, syscall.SIGTERM)
	if err, exit := asking.Wait(), s.Wait(t).Exit; err != nil || exit != 0 {
		t.Errorf("exit %d, and a request got %v", exit, err)
	}
}

// TestFloodOfDifferentQuestions has more of them than may wait, each on a connection of its own, and about a version that never comes.
func TestFloodOfDifferentQuestions(t *testing.T) {
	tools.Long(t)
	const refused = 500
	etcd := sandboxtest.Start(t, sandbox.Options{})
	s := serveCapped(t, nil, "--endpoints", etcd.Member(0).ClientURL, "--shutdown-timeout", "1s")
	send := func(t *testing.T, n int, timeout func() time.Duration) (conns []net.Conn) {
		for i := range n {
			conn := dial(t, s)
			_, err := fmt.Fprintf(conn, "GET /v1/observe?resourceVersion=%d&timeout=%dms HTTP/1.1\r\nHost: localhost\r\n\r\n", 1_000_000+i, timeout().Milliseconds())
			sandboxtest.Must(t, err)
			conns = append(conns, conn)
		}
		return conns
	}
	statuses := func(t *testing.T, conns []net.Conn) map[int]int {
		count := map[int]int{}
		for _, conn := range conns {
			r, err := http.ReadResponse(bufio.NewReader(conn), nil)
			sandboxtest.Must(t, err)
			_, err = io.Copy(io.Discard, r.Body)
			sandboxtest.Must(t, errors.Join(err, r.Body.Close()))
			count[r.StatusCode]++
		}
		return count
	}

	t.Run("with one deadline", func(t *testing.T) {
		deadline := time.Now().Add(10 * time.Second)
		got := statuses(t, send(t, maxWaiting, func() time.Duration { return max(time.Until(deadline), time.Second) }))
		if got[http.StatusGatewayTimeout] != maxWaiting {
			t.Errorf("got %v, want a timeout for each: none within the limit is refused", got)
		}
		wantReport(t, s.Observe(t, version(sandboxtest.Put(t, etcd, "/app/flag", "on"), patient)), observer.VerdictObserved, "")
		logPeakMemory(t, s)
	})
	t.Run("at a shutdown", func(t *testing.T) {
		long := func() time.Duration { return time.Minute }
		waiting := send(t, maxWaiting, long)
		s.WaitWaiting(t, maxWaiting)
		if got := statuses(t, send(t, refused, long)); got[http.StatusTooManyRequests] != refused {
			t.Errorf("past the limit, got %v", got)
		}
		logPeakMemory(t, s)
		s.Signal(t, syscall.SIGTERM)
		if got, exit := statuses(t, waiting), s.Wait(t).Exit; exit != 0 || got[http.StatusServiceUnavailable] != maxWaiting {
			t.Errorf("exit %d, and got %v: want 503 for all that waited", exit, got)
		}
	})
}

// TestFloodOfOldVersions is not parallel, since all embedded members of a process share their counters.
func TestFloodOfOldVersions(t *testing.T) {
	tools.Long(t)
	etcd := sandboxtest.Start(t, sandbox.Options{Size: 1})
	m := etcd.Member(0)
	var writing errgroup.Group
	writing.SetLimit(64)
	for range 12_000 {
		writing.Go(func() error { _, err := m.Client().Put(t.Context(), "/app/old", "x"); return err })
	}
	sandboxtest.Must(t, writing.Wait())
	s := harness.Serve(t, "--endpoints", m.ClientURL)
	watches := func() (started, open float64) {
		response, err := http.Get(m.ClientURL + "/metrics")
		sandboxtest.Must(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		sandboxtest.Must(t, err)
		metrics := harness.ParseMetrics(t, string(text))
		started, _ = metrics.Sum("grpc_server_started_total", harness.Labels{"grpc_method": "Watch"})
		open, _ = metrics.Sum("etcd_debugging_mvcc_slow_watcher_total", nil)
		return started, open
	}

	start := time.Now()
	before, _ := watches()
	// The versions lie 5,000 to 12,000 back, on both sides of the limit of a replay, and fall so that no replay covers the next.
	answered, stop := flood(t, s, 200, func(i int64) url.Values { return version(7000-i*7%6998, "1s") })
	var rounds int
	for ; rounds < 20 || answered.Load() < 3000; rounds++ {
		fields := version(sandboxtest.Put(t, etcd, "/app/flag", "on"), patient)
		wantReport(t, s.Observe(t, fields), observer.VerdictObserved, "")
		fields.Set("resourceVersion", "latest")
		wantReport(t, s.Observe(t, fields), observer.VerdictObserved, "")
		if _, catchingUp := watches(); catchingUp > 2 {
			t.Fatalf("%v watches are catching up at once: want one, or two as one ends", catchingUp)
		}
		time.Sleep(20 * time.Millisecond) // so that the writes do not push every version past the limit
	}
	stop()
	after, _ := watches()
	// A slow machine only loosens this bound.
	replays, allowed := after-before, 10*time.Since(start).Seconds()+2
	t.Logf("%d old questions took %v replays in %v, beside %d gated writes", answered.Load(), replays, time.Since(start), rounds)
	if replays == 0 || replays > allowed {
		t.Errorf("got %v replays, want some, and at most %.0f: ten a second", replays, allowed)
	}
	wantReport(t, s.Observe(t, version(2, patient)), observer.VerdictExpired, "10,000")
}

// TestFloodOfResources is not parallel, since it takes all of a small machine.
func TestFloodOfResources(t *testing.T) {
	tools.Need(t, "kube-apiserver")
	const limit = 64
	etcd := sandboxtest.Start(t, sandbox.Options{Size: 1})
	r := kubetest.Start(t, kube.Options{Etcd: etcd.Endpoints()}).Replicas[0]
	for i := range 40 {
		kubetest.CreateCRD(t, kubetest.CRD{Kind: fmt.Sprint("Widget", i)}, r)
	}
	resources := strings.Fields(kubetest.Kubectl(t, r, "", "api-resources", "--verbs=watch", "-o", "name"))
	resources = slices.DeleteFunc(resources, func(name string) bool { return name == "configmaps" || name == "secrets" })
	watches := func() float64 {
		text, err := r.Client.RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
		sandboxtest.Must(t, err)
		// The whole scrape is megabytes.
		lines := slices.DeleteFunc(slices.Collect(strings.Lines(string(text))), func(l string) bool { return !strings.HasPrefix(l, "apiserver_longrunning_requests") })
		open, _ := harness.ParseMetrics(t, strings.Join(lines, "")).Sum("apiserver_longrunning_requests", harness.Labels{"verb": "WATCH"})
		return open
	}
	own := watches()
	s := serveCapped(t, nil, "--kubeconfig", r.Kubeconfig(kube.Admin), "--apiservers", r.URL, "--resource", "configmaps")

	answered, stop := flood(t, s, 2*len(resources), func(i int64) url.Values {
		fields := version(1<<40, "1s")
		fields.Set("resource", resources[i%int64(len(resources))])
		return fields
	})
	var most float64
	api, meta := r.Client.CoreV1(), metav1.ObjectMeta{GenerateName: "ordinary-"}
	gate := func(resource string, o metav1.Object, err error) {
		sandboxtest.Must(t, err)
		fields := latest(resource)
		fields["resourceVersion"], fields["namespace"], fields["name"] = []string{o.GetResourceVersion()}, []string{"default"}, []string{o.GetName()}
		wantReport(t, s.Observe(t, fields), observer.VerdictObserved, "")
	}
	for rounds := 0; rounds < 4 || answered.Load() < int64(10*len(resources)); rounds++ {
		standing, err := api.ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{})
		gate("configmaps", standing, err)
		// This one has to win a watch from the flood.
		other, err := api.Secrets("default").Create(t.Context(), &corev1.Secret{ObjectMeta: meta}, metav1.CreateOptions{})
		gate("secrets", other, err)
		most = max(most, watches()-own)
	}
	stop()
	t.Logf("%d questions about %d resources held at most %v watches", answered.Load(), len(resources), most)
	// A replica counts a dropped watch until it has noticed the end.
	if most < limit/2 || most > limit+8 || len(resources) < limit+24 {
		t.Errorf("%d resources held %v watches, want about %d", len(resources), most, limit)
	}
}
