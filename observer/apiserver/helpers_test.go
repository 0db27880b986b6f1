package apiserver_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// patience is the timeout of a question that should be answered, and brief that of one that should time out.
	patience = sandboxtest.Patience
	brief    = 1500 * time.Millisecond

	observed, behind, mismatch = observer.StateObserved, observer.StateBehind, observer.StateMismatch
	denied, diverged           = observer.StateDenied, observer.StateDiverged
)

var must = sandboxtest.Must

// world is the real servers that the subtests share.
type world struct {
	etcd, eventsEtcd *sandbox.Cluster
	*kube.Cluster
	a, b *kube.Replica
}

func (w *world) config(user kube.User) apiserver.Config {
	return apiserver.Config{REST: w.a.Config(user), Replicas: w.URLs()}
}

// service is a running tier.
type service struct {
	*apiserver.Tier
	*observer.Observer
	stop func()
}

// serve runs a tier until stop or the end of the test, and then holds it to leaving no goroutine behind.
func serve(t testing.TB, cfg apiserver.Config, others ...observer.Tier) *service {
	t.Helper()
	tier, err := apiserver.New(cfg)
	must(t, err)
	o, err := observer.New(observer.Config{Tiers: append([]observer.Tier{tier}, others...)})
	must(t, err)

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	mark := rand.Text()
	running.Go(func() { pprof.Do(ctx, pprof.Labels("tier", mark), tier.Run) })
	stop := func() { cancel(); running.Wait() }
	t.Cleanup(func() {
		stop()
		sandboxtest.Eventually(t, func() error {
			var stacks strings.Builder
			must(t, pprof.Lookup("goroutine").WriteTo(&stacks, 1))
			for stack := range strings.SplitSeq(stacks.String(), "\n\n") {
				if strings.Contains(stack, mark) {
					return fmt.Errorf("a goroutine outlives Run:\n%s", stack)
				}
			}
			return nil
		})
	})
	return &service{tier, o, stop}
}

func (s *service) ask(t testing.TB, q observer.Question) observer.Report {
	if q.Timeout == 0 {
		q.Timeout = patience
	}
	return s.Observe(t.Context(), q)
}

// gate puts each question both to a standing service and to a new direct tier.
type gate struct {
	*service
	t      *testing.T
	cfg    apiserver.Config
	others []observer.Tier
	// giveUp is the timeout of a question that should time out.
	giveUp time.Duration
}

func newGate(t *testing.T, cfg apiserver.Config, others ...observer.Tier) *gate {
	return &gate{serve(t, cfg, others...), t, cfg, others, brief}
}

// serveOnce has the tier of a program that asks and then ends.
func serveOnce(t testing.TB, cfg apiserver.Config, others ...observer.Tier) *service {
	t.Helper()
	cfg.Direct = true
	return serve(t, cfg, others...)
}

// both returns the report of the feed, and then the direct one.
func (g *gate) both(q observer.Question) [2]observer.Report {
	direct := serveOnce(g.t, g.cfg, g.others...)
	defer direct.stop()
	var reports [2]observer.Report
	var asking sync.WaitGroup
	asking.Go(func() { reports[0] = g.ask(g.t, q) })
	reports[1] = direct.ask(g.t, q)
	asking.Wait()
	return reports
}

// want holds both ways to a verdict, a part of the message and, if given, the state of each replica.
func (g *gate) want(q observer.Question, verdict observer.Verdict, text string, states ...observer.State) (reports [2]observer.Report) {
	g.t.Helper()
	q.WaitAll = q.WaitAll || len(states) > 0
	if verdict == observer.VerdictTimeout {
		q.Timeout = g.giveUp
	}
	// A busy machine may need longer to get to the cause of a timeout. Any other verdict stands at once.
	for reports = g.both(q); verdict == observer.VerdictTimeout && q.Timeout < patience/4; reports = g.both(q) {
		if !slices.ContainsFunc(reports[:], func(r observer.Report) bool {
			return (r.Verdict == verdict || r.Verdict == observer.VerdictUnavailable) && differs(r, verdict, text, states) != nil
		}) {
			break
		}
		q.Timeout *= 2
	}
	for i, way := range [...]string{"feed", "direct"} {
		if err := differs(reports[i], verdict, text, states); err != nil {
			g.t.Errorf("%s, asked %+v: %v", way, q.Claim, err)
		}
	}
	return reports
}

func (g *gate) passes(c observer.Claim) [2]observer.Report {
	g.t.Helper()
	return g.want(ask(c), observer.VerdictObserved, "")
}

func differs(r observer.Report, verdict observer.Verdict, text string, states []observer.State) error {
	var got []observer.State
	if len(r.Tiers) > 0 {
		for _, m := range r.Tiers[0].Members {
			got = append(got, m.State)
		}
	}
	if r.Verdict != verdict || !strings.Contains(r.Message, text) || len(states) > 0 && !slices.Equal(got, states) {
		return fmt.Errorf("got %s %v %q, want %s %v with %q", r.Verdict, got, r.Message, verdict, states, text)
	}
	return nil
}

func ask(c observer.Claim) observer.Question { return observer.Question{Claim: c} }

func latest(resource string) observer.Claim { return observer.Claim{Latest: true, Resource: resource} }

func claimOf(t testing.TB, resource string, o metav1.Object) observer.Claim {
	t.Helper()
	v, err := versioner.Parse(o.GetResourceVersion())
	must(t, err)
	return observer.Claim{Version: v, Resource: resource, Namespace: o.GetNamespace(), Name: o.GetName(), UID: string(o.GetUID())}
}

func expecting(expect observer.Expect, c observer.Claim) observer.Claim {
	c.Expect = expect
	return c
}

func unnamed(c observer.Claim) observer.Claim {
	return observer.Claim{Version: c.Version, Resource: c.Resource, Expect: c.Expect}
}

func asItStands(c observer.Claim) observer.Claim {
	c.Version, c.Latest, c.UID = 0, true, ""
	return c
}

func newName() string { return "o-" + strings.ToLower(rand.Text()[:10]) }

// put creates or updates a ConfigMap in the namespace default.
func (w *world) put(t testing.TB, name string) observer.Claim {
	t.Helper()
	return w.putIn(t, "default", name)
}

func (w *world) putIn(t testing.TB, namespace, name string) observer.Claim {
	t.Helper()
	maps := w.a.Client.CoreV1().ConfigMaps(namespace)
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"value": rand.Text()}}
	made, err := maps.Create(t.Context(), cm, metav1.CreateOptions{})
	if err != nil {
		made, err = maps.Update(t.Context(), cm, metav1.UpdateOptions{})
	}
	must(t, err)
	return claimOf(t, "configmaps", made)
}

// remove deletes a ConfigMap that was just written, and returns the claim of that delete.
func (w *world) remove(t testing.TB, c observer.Claim) observer.Claim {
	t.Helper()
	maps := w.a.Client.CoreV1().ConfigMaps(c.Namespace)
	events, err := maps.Watch(t.Context(), metav1.ListOptions{ResourceVersion: c.Version.String(), FieldSelector: "metadata.name=" + c.Name})
	must(t, err)
	defer events.Stop()
	must(t, maps.Delete(t.Context(), c.Name, metav1.DeleteOptions{}))
	return expecting(observer.ExpectDelete, claimOf(t, c.Resource, (<-events.ResultChan()).Object.(*corev1.ConfigMap)))
}

// putSecret moves etcd on, and leaves ConfigMaps quiet.
func (w *world) putSecret(t testing.TB) observer.Claim {
	t.Helper()
	secret, err := w.a.Client.CoreV1().Secrets("default").Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: newName()}}, metav1.CreateOptions{})
	must(t, err)
	return claimOf(t, "secrets", secret)
}

// tapped shows each request to tap, which may return a function to call once it is answered.
// A tap that waits must end with the request: a fake clock stops when its test returns.
func tapped(cfg apiserver.Config, tap func(*http.Request) func()) apiserver.Config {
	cfg.REST = rest.CopyConfig(cfg.REST)
	cfg.REST.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			if done := tap(req); done != nil {
				defer done()
			}
			return next.RoundTrip(req)
		})
	})
	return cfg
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
