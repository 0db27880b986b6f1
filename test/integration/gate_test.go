package integration

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

// longTimeout is for questions that must not reach their deadline.
const longTimeout = 60 * time.Second

// gate is both ways to ask about one cluster.
type gate struct {
	// flags lead check to the cluster.
	flags   []string
	service *harness.Service
}

func newGate(t *testing.T, flags ...string) gate {
	t.Helper()
	return gate{flags: flags, service: harness.Serve(t, flags...)}
}

// viaService has check ask the service too, with --server.
func (g gate) viaService() gate {
	return gate{flags: []string{"--server", g.service.URL}, service: g.service}
}

// startEtcd starts a cluster for a parallel test, and a gate that is told of every member.
func startEtcd(t *testing.T, options sandbox.Options) (*sandbox.Cluster, gate) {
	t.Helper()
	t.Parallel()
	c := sandboxtest.Start(t, options)
	return c, newGate(t, endpoints(c))
}

func endpoints(c *sandbox.Cluster) string { return "--endpoints=" + strings.Join(c.Endpoints(), ",") }

// reports are the answers to one question, by the way in which it was asked.
type reports map[string]observer.Report

func (all reports) judge(want answer) error {
	var errs []error
	for way, r := range all {
		if err := want.judge(r); err != nil {
			text, _ := json.Marshal(r)
			errs = append(errs, fmt.Errorf("%s: %w\n%s", way, err, text))
		}
	}
	return errors.Join(errs...)
}

// asked is a question on its way.
type asked struct {
	command *harness.Process
	done    chan struct{}
	// These are set once done is closed.
	response harness.Response
	err      error
}

// begin asks both ways at once. The timeout defaults to the long one.
func (g gate) begin(t *testing.T, q question) *asked {
	t.Helper()
	if q.timeout == "" {
		q.timeout = longTimeout.String()
	}
	_, args := q.spell()
	a := &asked{done: make(chan struct{})}
	a.command = harness.Command{Args: slices.Concat([]string{"check", "-o", "json"}, g.flags, args), Stdin: q.input}.Start(t)
	go func() {
		defer close(a.done)
		a.response, a.err = q.send(t.Context(), g.service)
	}()
	t.Cleanup(func() { <-a.done })
	return a
}

func (a *asked) reports(t *testing.T) reports {
	t.Helper()
	<-a.done
	sandboxtest.Must(t, a.err)
	return reports{"check": a.command.Wait(t).Report(t), "serve": a.response.Report(t)}
}

// opensOn checks that the questions still wait, and that they pass after the repair. It returns the last one's reports.
func opensOn(t *testing.T, repair func(), waiting ...*asked) (last reports) {
	t.Helper()
	for _, a := range waiting {
		select {
		case <-a.done:
			t.Fatalf("the service did not wait: %v %v", a.response, a.err)
		default:
		}
		if !a.command.Running() {
			t.Fatalf("check did not wait: %v", a.command.Wait(t))
		}
	}
	repair()
	for _, a := range waiting {
		last = a.reports(t)
		sandboxtest.Must(t, last.judge(observed()))
	}
	return last
}

// want asks both ways, and ends the test unless both give the answer.
func (g gate) want(t *testing.T, q question, want answer) reports {
	t.Helper()
	return insist(t, want, func(timeout string) reports {
		q := q
		q.timeout = cmp.Or(q.timeout, timeout)
		return g.begin(t, q).reports(t)
	})
}

// wantCheck is want for what only the command can ask.
func wantCheck(t *testing.T, want answer, args ...string) observer.Report {
	t.Helper()
	return insist(t, want, func(timeout string) reports {
		return reports{"check": harness.Check(t, append([]string{"--timeout", timeout}, args...)...)}
	})["check"]
}

// wantServed is want for what only a service that has been running can know.
func (g gate) wantServed(t *testing.T, q question, want answer) {
	t.Helper()
	g.viaService().want(t, q, want)
}

// insist picks the timeout: a short one for an answer that takes all of it. A busy machine may not
// hear every member in that time, so a wrong no is then asked again with more. A wrong yes never is.
func insist(t *testing.T, want answer, ask func(timeout string) reports) reports {
	t.Helper()
	timeouts := []string{longTimeout.String()}
	if want.takesTheTimeout() {
		timeouts = []string{"1s", "2s", "4s", "8s", "15s"}
	}
	for i := 0; ; i++ {
		all := ask(timeouts[i])
		err := all.judge(want)
		if err == nil {
			return all
		}
		if all["check"].OK || all["serve"].OK || i == len(timeouts)-1 {
			t.Fatal(err)
		}
		t.Logf("asking again, after %s gave %v", timeouts[i], err)
	}
}
