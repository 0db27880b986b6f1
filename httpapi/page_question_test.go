package httpapi_test

import (
	"time"

	"github.com/chromedp/chromedp"

	"github.com/rvobserver/rvobserver/internal/health"
)

// The scenes of TestPageInABrowser that are about the form and its answer.

// verdict selects the first badge of an answer.
const verdict = "#answer .badge:first-child"

func foldedField(b browser) {
	openStage(b)
	b.press("summary")
	b.fill(map[string]string{"stopping": "m2", "key": markup})
	b.press("summary")
	b.ask(map[string]string{"quorum": "all"})
	b.see("#answer", "2 of 3 etcd members")
	b.want(`[...document.querySelectorAll("#answer dt")].map(e => e.innerText + "=" + e.nextSibling.innerText)`,
		"Cluster=default,Resource version=latest,Expect=write,Quorum=all,etcd key="+markup+",Stopping=m2")
	b.want(`document.querySelectorAll("img, b").length`, "0")
	b.look("folded")
}

func answerInView(b browser) {
	openStage(b)
	b.do(chromedp.EmulateViewport(360, 600))
	b.see("#expected", "A create or an update")
	b.fill(map[string]string{"resourceVersion": "42", "expect": "reached"})
	b.see("#expected", "at that version or past it")
	// A click would scroll by itself.
	b.evaluate(`(document.querySelector("#ask button").scrollIntoView({block: "end"}), document.querySelector("#ask").requestSubmit())`)
	b.see(verdict, "observed")
	b.wantInView("#answer")
}

func stopQuestion(b browser) {
	s := openStage(b)
	s.tier.release()
	b.press("summary")
	b.ask(map[string]string{"stopping": "m2"})
	b.see(verdict+".good", "safe to stop")

	b.ask(map[string]string{"stopping": "m1, m2,"})
	b.see(verdict+".bad", "do not stop")
	b.see("#answer", "do not stop m1 and m2")
	b.look("stop")

	// The service has no advice for these.
	b.ask(map[string]string{"stopping": " , "})
	b.see("#answer", "do not stop", "invalid", "Stopping: is empty")
	b.ask(map[string]string{"stopping": "m7"})
	b.see("#answer .badge.bad", "do not stop", "invalid")
	s.fail(down, observeRoute)
	b.ask(map[string]string{"stopping": "m2"})
	b.see("#answer .badge.bad", "do not stop", "no answer")
}

func oldYes(b browser) {
	s := openStage(b)
	getYes := func() {
		b.t.Helper()
		b.ask(map[string]string{"resourceVersion": "42"})
		b.see(verdict, "observed")
		s.awaitRefresh()
		b.wantGreen("#answer", true)
	}
	wantOutdated := func(why string) {
		b.t.Helper()
		b.see("#answer", "out of date", why, "observed")
		b.wantGreen("#answer", false)
	}

	getYes()
	s.main.script(cutOff)
	wantOutdated("health has changed")
	b.look("outdated")

	// Neither an older fault nor a recovery casts doubt on a yes.
	getYes()
	s.main.script(nil)
	b.see("#health .good", "healthy")
	b.wantGreen("#answer", true)

	// Under a majority quorum the cluster stays healthy.
	s.main.script(func(status *health.Status) { cutOff(status); status.Healthy = true })
	wantOutdated("health has changed")

	getYes()
	s.fail(down, statusRoute)
	wantOutdated("has been unknown")
	s.fail(nil, statusRoute)
	b.see("#health .warn", "degraded")
	wantOutdated("has been unknown")

	getYes()
	b.evaluate(`Date.now = (later => () => later)(Date.now() + 31000)`) // as after a sleep, when no timer has run
	wantOutdated("more than 30 s old")
}

func hungQuestion(b browser) {
	s := openStage(b)
	s.fail(hung, observeRoute)
	b.ask(map[string]string{"timeout": "1m30s"})
	s.awaitRequests(observeRoute, 1)
	b.advance(93 * time.Second)
	s.awaitRefresh()
	b.see(verdict, "waiting")
	b.advance(time.Second)
	b.see("#answer", "no answer", "has not answered in 94 s")
}

func hungService(b browser) {
	s := openStage(b)
	s.fail(hung, statusRoute, observeRoute)
	b.ask(nil)
	s.awaitRequests(observeRoute, 1)
	s.awaitRequests(statusRoute, 1)
	b.advance(4 * time.Second)
	b.see("#trouble", "has not answered in 4 s")
	b.see(verdict, "waiting")
	s.awaitRequests(statusRoute, 2)
	b.advance(4 * time.Second)
	b.see(verdict, "no answer")
}

func refusals(b browser) {
	openStage(b)
	b.want(`document.querySelectorAll("[placeholder]").length`, "0")

	b.ask(map[string]string{"resourceVersion": "42", "quorum": " "})
	b.see(verdict, "observed")
	b.ask(map[string]string{"resourceVersion": " "})
	b.see("#answer", "Resource version: is required")
	b.ask(map[string]string{"resourceVersion": "latest", "timeout": "2h"})
	b.see("#answer", "Timeout: 2h0m0s is over this service's “max-timeout” setting")

	b.press("summary")
	b.fill(map[string]string{"timeout": "1m", "resource": "cm"})
	b.press("summary")
	b.ask(nil)
	b.see("#answer", "give the service's “kubeconfig” setting, or ask etcd alone with “Tier: etcd”")
	b.want(`[...document.querySelectorAll("[aria-invalid]")].filter(e => e.checkVisibility()).map(e => e.name)`, "resource")
	b.look("refused")

	b.ask(map[string]string{"resource": " ", "stopping": "a --b tier=etcd c"})
	b.see("#answer", `"a --b tier=etcd c" is no server`)
}
