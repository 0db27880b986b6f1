package httpapi_test

import (
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/rvobserver/rvobserver/httpapi"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/etcd"
)

const markup = `<img><b>m2</b></script>&amp;`

// The scenes share one browser, since starting it takes most of the time.
func TestPageInABrowser(t *testing.T) {
	shared := openBrowser(t)
	t.Run("real etcd", func(t *testing.T) {
		c := sandboxtest.Start(t, sandbox.Options{Names: []string{"m0", "m1", markup}})
		sandboxtest.Must(t, c.MoveLeader(t.Context(), c.Member(0)))
		t.Run("absent key", func(t *testing.T) { absentKey(browser{t, shared.ctx}, c) })
		t.Run("lagging member", func(t *testing.T) { laggingMember(browser{t, shared.ctx}, c) })
	})
	t.Run("real replicas", func(t *testing.T) {
		p := startPlane(t)
		t.Run("absent object", func(t *testing.T) { absentObject(browser{t, shared.ctx}, p) })
		t.Run("stale replica", func(t *testing.T) { staleReplica(browser{t, shared.ctx}, p) })
		t.Run("signing in", func(t *testing.T) { signingIn(browser{t, shared.ctx}, p) })
	})
	for _, scene := range []struct {
		name string
		play func(browser)
	}{
		{"selected text", selectedText},
		{"folded field", foldedField},
		{"stop question", stopQuestion},
		{"failed stop question", failedStopQuestion},
		{"held lock", heldLock},
		{"old yes", oldYes},
		{"switch with the service down", switchWithServiceDown},
		{"hung question", hungQuestion},
		{"hung service", hungService},
		{"refusals", refusals},
		{"advice in the status", adviceInStatus},
		{"failing probes", failingProbes},
		{"warnings, scrub and balancer", warningsScrubAndBalancer},
		{"trouble first", troubleFirst},
		{"header", header},
		{"repaired divergence", repairedDivergence},
		{"answer in view", answerInView},
		{"phone", onAPhone},
		{"title", tabTitle},
	} {
		t.Run(scene.name, func(t *testing.T) { scene.play(browser{t, shared.ctx}) })
	}
}

// watch follows a real etcd, as serve does.
func watch(t testing.TB, c *sandbox.Cluster) httpapi.Cluster {
	t.Helper()
	var cluster httpapi.Cluster
	listener := func(e tier.FeedEvent) { cluster.Monitor.(*health.Monitor).Listen(e) }
	members, err := etcd.New(etcd.Config{Endpoints: c.Endpoints(), Listener: listener})
	sandboxtest.Must(t, err)
	run(t, &cluster, members)
	return cluster
}

// run gives the cluster an observer and a monitor of the tier, and runs them.
func run(t testing.TB, cluster *httpapi.Cluster, tier observer.Tier, resources ...string) {
	t.Helper()
	*cluster = clusterOf(t, tier, nil)
	monitor := health.New(health.Config{Cluster: "default", Resources: resources}, cluster.Observer, tier)
	cluster.Monitor = monitor
	var both sync.WaitGroup
	both.Go(func() { tier.Run(t.Context()) })
	both.Go(func() { monitor.Run(t.Context()) })
	t.Cleanup(both.Wait)
}

func absentKey(b browser, c *sandbox.Cluster) {
	s := start(b.t, httpapi.Config{})
	s.state.Store(&httpapi.State{Clusters: map[string]httpapi.Cluster{"default": watch(b.t, c)}, Timeout: sandboxtest.Patience})
	sandboxtest.Put(b.t, c, "/here", "on")
	b.open(s.url)
	b.see("#tiers", "3 of 3 members current")
	b.press("summary")

	b.ask(map[string]string{"key": "/here"})
	b.see("#answer .badge.good:first-child", "observed")
	b.ask(map[string]string{"key": "/gone"})
	b.see("#answer .badge.bad:first-child", "mismatch")
	b.ask(map[string]string{"expect": "any"})
	b.see("#answer .badge:first-child", "absent")
	b.wantGreen("#answer", false)
	b.look("absent")
	b.ask(map[string]string{"expect": "delete"})
	b.see("#answer .badge.good:first-child", "observed")
}

func laggingMember(b browser, c *sandbox.Cluster) {
	t := b.t
	s := start(t, httpapi.Config{Auth: httpapi.Auth{TokenFile: newFile(t, "secret,alice,1\n")}})
	s.state.Store(&httpapi.State{Clusters: map[string]httpapi.Cluster{
		"default": watch(t, c), "spare": clusterOf(t, s.tier, &fakeMonitor{name: "spare"}),
	}})

	// The password in the address stands in for the browser's own prompt.
	b.open(strings.Replace(s.url, "//", "//anybody:secret@", 1))
	b.see("#tiers", "3 of 3 members current", markup)
	b.see("#health .good", "healthy")
	if width := b.evaluate("getComputedStyle(document.body).maxWidth"); width == "none" {
		t.Error("the policy keeps the page's own style out")
	}

	c.Member(2).Hold()
	revision := strconv.FormatInt(sandboxtest.Put(t, c, "/app/flag", "on"), 10)
	b.press("summary")
	b.ask(map[string]string{"resourceVersion": revision, "key": "/app/flag", "timeout": "1s"})
	b.see("#answer", "timeout", markup)
	b.see("#failures", "timeout", "version "+revision, markup)
	b.see("#tiers", "behind", "2 of 3 members current")
	b.see("#health", "unhealthy")
	if n := b.evaluate(`document.querySelectorAll("img, b").length`); n != "0" {
		t.Errorf("a member's name made %s elements", n)
	}
	if height := b.evaluate(`document.querySelector("svg.warn polyline").getBBox().height`); height == "0" {
		t.Error("the plot of the lagging member is flat")
	}
	b.look("lagging")
	s.get("/v1/status", bearer("secret")).want(200, `"state":"behind"`, `"verdict":"timeout"`)

	b.ask(map[string]string{"quorum": "majority", "timeout": "60s"})
	b.see("#answer .badge.good:first-child", "observed")
	b.see("#answer", "(2 needed)")
	b.ask(map[string]string{"resourceVersion": "soon"})
	b.see("#answer", "invalid", "is not valid")
	c.Member(2).Release()
	b.see("#tiers", "3 of 3 members current")

	b.choose("spare")
	b.see("#tiers", "No server is watched yet")
	b.see("#canary", "timeout", "every 30 s", "m2 is behind")
	b.see("#scrub", "equal", "every 60 min", "postponed since m2 is behind", "3 of 3 members agree")
	b.see("#divergences", "version 12", "m1", "it shows other changes")
	b.ask(map[string]string{"resourceVersion": expired})
	b.see("#answer", "expired", "Warning: "+fakeWarning)
	b.look("diverged")
	b.do(chromedp.Reload())
	b.see("#tiers", "No server is watched yet")
	b.choose("default")
	b.see("#tiers", markup)

	s.stop()
	b.see("#trouble", "unreachable", "out of date")
	b.see("#health", "unknown")
	b.look("unreachable")
}
