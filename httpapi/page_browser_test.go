package httpapi_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the status page")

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
	ctx, cancel := context.WithTimeout(context.Background(), 8*sandboxtest.Patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := browser{t, ctx}
	b.do(chromedp.Navigate("about:blank"))
	_, err := chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: manualClock})
	sandboxtest.Must(t, err)
	return b
}

// manualClock has the page refresh ten times as often. Its clock and longer timers move only with advance,
// so a test need not wait for a deadline, and a slow machine cannot miss one.
const manualClock = `{
	const soon = setTimeout, cancel = clearTimeout, timers = new Map();
	let now = Date.now(), last = 0;
	Date.now = () => now;
	window.setTimeout = (run, ms) => ms <= 1000 ? soon(run, 100) : (timers.set(--last, {run, at: now + ms}), last);
	window.clearTimeout = (id) => timers.delete(id) || cancel(id);
	window.advance = (ms) => {
		now += ms;
		for (const [id, {run, at}] of [...timers]) if (at <= now && timers.delete(id)) run();
	};
}`

func (b browser) advance(d time.Duration) {
	b.t.Helper()
	b.evaluate(fmt.Sprintf("advance(%d)", d.Milliseconds()))
}

func (b browser) open(url string) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(1000, 600), chromedp.Navigate(url))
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

// want checks the value of an expression now.
func (b browser) want(expression, want string) {
	b.t.Helper()
	if got := b.evaluate(expression); got != want {
		b.t.Errorf("%s is %q, want %q", expression, got, want)
	}
}

// wantGreen checks whether any of an element is drawn in the colour of a yes.
func (b browser) wantGreen(selector string, want bool) {
	b.t.Helper()
	b.want(fmt.Sprintf(`[...document.querySelectorAll(%q)].some(e => {
		const [r, g, b] = getComputedStyle(e).color.match(/\d+/g).map(Number);
		return g > r + 30 && g > b + 30;
	})`, selector+" *"), strconv.FormatBool(want))
}

// wantInView checks that the first such element can be seen without scrolling.
func (b browser) wantInView(selector string) {
	b.t.Helper()
	b.want(fmt.Sprintf(`(box => box.top >= 0 && box.bottom <= innerHeight)(document.querySelector(%q).getBoundingClientRect())`, selector), "true")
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

// press uses the keyboard. A click goes to a point, from which a new status may just have moved the element.
func (b browser) press(selector string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), kb.Enter))
}

func (b browser) choose(cluster string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS("#cluster"), cluster[:1]))
}

func (b browser) ask(fields map[string]string) {
	b.t.Helper()
	b.fill(fields)
	b.press("#ask button")
}

// fill sets fields, which must be visible. Typing them key by key would take most of the test's time.
func (b browser) fill(fields map[string]string) {
	b.t.Helper()
	for name, value := range fields {
		b.want(fmt.Sprintf(`(field => {
			field.value = %q;
			field.dispatchEvent(new Event("input", {bubbles: true}));
			return field.checkVisibility();
		})(document.querySelector("[name=%s]"))`, value, name), "true")
	}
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
