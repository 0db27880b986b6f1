package httpapi_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/rvobserver/rvobserver/health"
	"github.com/rvobserver/rvobserver/httpapi"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer/etcd"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the status page")

// watch follows a real etcd, as serve does.
func watch(t testing.TB, c *sandbox.Cluster) httpapi.Cluster {
	t.Helper()
	monitor := health.New(health.Config{Cluster: "default"})
	tier, err := etcd.New(etcd.Config{Endpoints: c.Endpoints(), Listener: monitor.Listen})
	sandboxtest.Must(t, err)
	cluster := clusterOf(t, tier, monitor)
	var running sync.WaitGroup
	running.Go(func() { tier.Run(t.Context()) })
	running.Go(func() { monitor.Run(t.Context(), cluster.Observer, tier) })
	t.Cleanup(running.Wait)
	return cluster
}

type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T) browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(tools.Need(t, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 4*sandboxtest.Patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return browser{t, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	sandboxtest.Must(b.t, chromedp.Do(b.ctx, steps...))
}

func (b browser) evaluate(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	sandboxtest.Must(b.t, err)
	return value
}

// see waits until the visible text of an element holds every one of texts.
func (b browser) see(selector string, texts ...string) {
	b.t.Helper()
	sandboxtest.Eventually(b.t, func() error {
		got := b.evaluate(fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText)`, selector))
		for _, text := range texts {
			if !strings.Contains(got, text) {
				return fmt.Errorf("%s shows %q, with no %q", selector, got, text)
			}
		}
		return nil
	})
}

func (b browser) ask(fields map[string]string) {
	b.t.Helper()
	for name, value := range fields {
		input := "[name=" + name + "]"
		b.evaluate(fmt.Sprintf("document.querySelector(%q).select()", input))
		b.do(chromedp.SendKeys(chromedp.CSS(input), value))
	}
	b.do(chromedp.Click(chromedp.CSS("#ask button")))
}

// look checks that the page fits each screen.
func (b browser) look(scene string) {
	b.t.Helper()
	for _, screen := range []struct {
		name, scheme string
		width        int64
	}{{"phone", "light", 360}, {"dark", "dark", 1000}, {"light", "light", 1000}} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: screen.scheme}},
		})
		sandboxtest.Must(b.t, err)
		b.do(chromedp.EmulateViewport(screen.width, 600))
		if b.evaluate("document.documentElement.scrollWidth > innerWidth") != "false" {
			b.t.Errorf("%s: the page is wider than the %s screen", scene, screen.name)
		}
		if *screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			sandboxtest.Must(b.t, err)
			sandboxtest.Must(b.t, os.WriteFile(filepath.Join(*screenshots, scene+"-"+screen.name+".png"), picture, 0o644))
		}
	}
}

func TestPageInABrowser(t *testing.T) {
	const markup = `<img><b>m2</b></script>&amp;`
	b := openBrowser(t)
	c := sandboxtest.Start(t, sandbox.Options{Names: []string{"m0", "m1", markup}})
	sandboxtest.Must(t, c.MoveLeader(t.Context(), c.Member(0)))
	s := start(t, httpapi.Config{Auth: httpapi.Auth{TokenFile: newFile(t, "secret,alice,1\n")}})
	s.state.Store(&httpapi.State{Clusters: map[string]httpapi.Cluster{
		"default": watch(t, c), "spare": clusterOf(t, s.tier, &fakeMonitor{name: "spare"}),
	}})

	// The password in the address stands in for the browser's own prompt.
	b.do(chromedp.Navigate(strings.Replace(s.url, "//", "//anybody:secret@", 1)))
	b.see("#tiers", "3 of 3 voters", markup)
	b.see("#health .good", "healthy")
	if width := b.evaluate("getComputedStyle(document.body).maxWidth"); width == "none" {
		t.Error("the policy keeps the page's own style out")
	}

	c.Member(2).Hold()
	revision := strconv.FormatInt(sandboxtest.Put(t, c, "/app/flag", "on"), 10)
	b.do(chromedp.Click(chromedp.CSS("summary")))
	b.ask(map[string]string{"resourceVersion": revision, "key": "/app/flag", "timeout": "1s"})
	b.see("#answer", "timeout", markup)
	b.see("#failures", "timeout", "version "+revision, markup)
	b.see("#tiers", "behind", "2 of 3 voters")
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
	b.see("#answer", "2 required")
	b.ask(map[string]string{"resourceVersion": "soon"})
	b.see("#answer", "invalid", "resourceVersion")
	c.Member(2).Release()
	b.see("#tiers", "3 of 3 voters")

	b.do(chromedp.SendKeys(chromedp.CSS("#cluster"), "s"))
	b.see("#tiers", "No member is watched yet")
	b.see("#canary", "timeout", "every 30 s", "m2 is behind")
	b.see("#scrub", "equal", "every 60 min", "postponed since m2 is behind", "3 of 3 members agree")
	b.see("#divergences", "version 12", "m1", "it shows other changes")
	b.ask(map[string]string{"resourceVersion": expired})
	b.see("#answer", "expired", "Warning: "+fakeWarning)
	b.look("diverged")
	b.do(chromedp.Reload())
	b.see("#tiers", "No member is watched yet")
	b.do(chromedp.SendKeys(chromedp.CSS("#cluster"), "d"))
	b.see("#tiers", markup)

	s.stop()
	b.see("#trouble", "unreachable", "out of date")
	b.see("#health", "unknown")
	b.look("unreachable")
}
