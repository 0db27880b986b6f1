package apiserver_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
)

func isWatch(req *http.Request) bool { return req.URL.Query().Has("watch") }

// testStarting plays what a replica says in its first moments, which is too short to catch on a real one.
func (w *world) testStarting(t *testing.T) {
	var unready atomic.Int64
	cfg := w.config(kube.Admin)
	cfg.REST.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			code := http.StatusForbidden
			if unready.Load() >= 20 {
				return next.RoundTrip(req)
			} else if req.URL.Path == "/readyz" {
				code = http.StatusInternalServerError
				unready.Add(1)
			}
			return &http.Response{StatusCode: code, ProtoMajor: 2, Body: http.NoBody}, nil
		})
	})
	must(t, serve(t, cfg).ask(t, ask(w.put(t, newName()))).Err())
}

func (w *world) testSilent(t *testing.T) {
	silent := linkTo(t, w.b)
	silent.Hold()
	cfg := w.config(kube.Admin)
	cfg.Replicas = []string{silent.Addr(), w.a.Addr}
	g := newGate(t, cfg)
	write := w.put(t, newName())
	write.Printed, write.Resource = true, "cm"
	g.want(observer.Question{Claim: write, Quorum: observer.Quorums{APIServer: 1}}, observer.VerdictObserved, "1 of 2")
	g.want(ask(latest("confgmaps")), observer.VerdictInvalid, "did you mean")
	g.want(ask(write), observer.VerdictTimeout, "", observer.StateUnreachable, observed)

	// What it has shown stops counting when it falls silent again.
	silent.Release()
	g.passes(write)
	silent.Hold()
	write.Printed = false
	sandboxtest.Eventually(t, func() error {
		r := g.ask(t, observer.Question{Claim: write, Timeout: brief})
		return differs(r, observer.VerdictTimeout, "", []observer.State{observer.StateUnreachable, observed})
	})
}

// testSlowAudits holds a replica whose etcd is far away to passing between two audits as well.
func (w *world) testSlowAudits(t *testing.T) {
	const takes = time.Second
	cfg := tapped(w.config(kube.Admin), func(req *http.Request) func() {
		if req.URL.Query().Get("resourceVersionMatch") == "Exact" {
			async.Pause(req.Context(), takes)
		}
		return nil
	})
	cfg.Replicas = cfg.Replicas[:1]
	s, q := serve(t, cfg), ask(latest("configmaps"))
	must(t, s.ask(t, q).Err())

	// A busy machine may make an audit late, so any unbroken run will do. A gap puts the writes before it in doubt.
	sandboxtest.Eventually(t, func() error {
		q = ask(w.put(t, newName()))
		must(t, s.ask(t, q).Err())
		q.Timeout = 100 * time.Millisecond
		for start := time.Now(); time.Since(start) < 4*takes; async.Pause(t.Context(), q.Timeout) {
			if err := s.ask(t, q).Err(); err != nil {
				return err
			}
		}
		return nil
	})
}

// testSlowDiscovery asks by a singular name, which only discovery can tell from a plural.
func (w *world) testSlowDiscovery(t *testing.T) {
	crd := kubetest.CRD{Kind: "Gizmo"}
	kubetest.CreateCRD(t, crd, w.a)
	gizmo, err := w.a.Dynamic.Resource(crd.Resource()).Namespace("default").Create(t.Context(), crd.Object(newName()), metav1.CreateOptions{})
	must(t, err)
	cfg := tapped(w.config(kube.Admin), func(req *http.Request) func() {
		if req.URL.Path == "/apis" {
			async.Pause(req.Context(), 2*brief)
		}
		return nil
	})
	must(t, serve(t, cfg).ask(t, ask(claimOf(t, "gizmo.v1.example.com", gizmo))).Err())
}

// cleanEnd makes a body that is closed look like one that the server ended.
type cleanEnd struct{ io.ReadCloser }

func (c cleanEnd) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	if err != nil {
		err = io.EOF
	}
	return n, err
}

// testEarlyEnd ends a watch as a cache does when it is rebuilt.
func (w *world) testEarlyEnd(t *testing.T) {
	watches := make(chan io.Closer, 100)
	cfg := w.config(kube.Admin)
	cfg.Replicas = cfg.Replicas[:1]
	cfg.REST.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			resp, err := next.RoundTrip(req)
			if err == nil && isWatch(req) {
				resp.Body = cleanEnd{resp.Body}
				watches <- resp.Body
			}
			return resp, err
		})
	})
	s := serve(t, cfg)
	must(t, s.ask(t, ask(latest("configmaps"))).Err())
	write := w.put(t, newName())
	must(t, s.ask(t, ask(write)).Err())
	_ = (<-watches).Close()
	<-watches
	r := s.ask(t, ask(write))
	if must(t, r.Err()); r.Tiers[0].Members[0].Evidence != observer.ByState || s.Feeds()[0].Restarts[tier.BreakChanged] != 1 {
		t.Errorf("the history outlived its watch: %+v, restarts %v", r.Tiers[0].Members[0], s.Feeds()[0].Restarts)
	}
}

func (w *world) testLongWatch(t *testing.T) {
	var watches atomic.Int64
	cfg := tapped(w.config(kube.Admin), func(req *http.Request) func() {
		if isWatch(req) && strings.HasSuffix(req.URL.Path, "/v1/secrets") {
			watches.Add(1)
		}
		return nil
	})
	cfg.Replicas = cfg.Replicas[:1]
	s := serve(t, cfg)
	must(t, s.ask(t, ask(latest("secrets"))).Err())
	before := w.putSecret(t)
	sandboxtest.Eventually(t, func() error {
		if watches.Load() < 2 {
			return errors.New("the first watch is still open")
		}
		return nil
	})
	for _, c := range []observer.Claim{before, w.putSecret(t)} {
		must(t, s.ask(t, ask(c)).Err())
	}
	if f := s.Feeds()[0]; len(f.Restarts) > 0 {
		t.Errorf("the watch was not resumed: %v", f.Restarts)
	}
}
