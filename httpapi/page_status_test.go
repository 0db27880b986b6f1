package httpapi_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
)

// The scenes of TestPageInABrowser that are about the status.

func failedCheck(at time.Time, message string) health.FailedCheck {
	return health.FailedCheck{Time: at, Verdict: observer.VerdictUnavailable, ResourceVersion: "latest", ElapsedSeconds: 1, Message: message}
}

func selectedText(b browser) {
	s := openStage(b)
	b.evaluate(`getSelection().selectAllChildren(document.querySelector("#tiers bdi"))`)
	first, second := failedCheck(time.Now(), "the first"), failedCheck(time.Now().Add(time.Second), "the second")
	s.main.script(func(status *health.Status) { cutOff(status); status.FailedChecks = []health.FailedCheck{first} })
	b.see("#tiers", "unreachable", "2 of 3 members current")
	b.want("getSelection()", "m0")

	b.evaluate(`getSelection().selectAllChildren(document.querySelector("#failures p"))`)
	s.main.script(func(status *health.Status) { status.FailedChecks = []health.FailedCheck{second, first} })
	b.see("#failures li:first-child", "the second")
	b.want("getSelection()", "the first")

	b.evaluate(`getSelection().selectAllChildren(document.querySelector("#tiers h2"))`)
	b.choose("spare")
	b.see("#tiers", "s0", "1 of 1 members current")
}

func failedStopQuestion(b browser) {
	s := openStage(b)
	s.main.script(func(status *health.Status) {
		status.FailedChecks = []health.FailedCheck{failedCheck(time.Now(), "do not stop m1 and m2; too few etcd members would be left")}
	})
	b.see("#failures .badge.bad", "do not stop", "unavailable")
}

func heldLock(b browser) {
	s := openStage(b)
	s.main.script(func(status *health.Status) {
		status.Lock = &health.LockStatus{Host: "<b>cp2", Since: time.Now(), Message: "run rvobserver unlock cp2"}
		status.Tiers[0].Spare = new(1)
	})
	b.see("#lock", "<b>cp2", "held since", "unlock cp2")
	b.wantRunbook("#lock")
	b.see("#tiers", "1 more may fail")
	b.want("document.title", "default · healthy, locked · rvobserver")
}

func troubleFirst(b browser) {
	s := openStage(b)
	b.do(chromedp.EmulateViewport(360, 600))
	s.main.script(func(status *health.Status) {
		status.Healthy = false
		for i, resource := range dozen {
			replicas := currentTier(observer.APIServer, "r0", "r1", "r2")
			replicas.Resource, replicas.Members[2].Host = resource, "cp3"
			if last := &replicas.Members[2]; i >= 7 {
				last.State, last.LagSeconds, last.RecentLagSeconds = observer.StateBehind, float64(i), []float64{float64(i)}
			}
			status.Tiers = append(status.Tiers, replicas)
		}
	})
	b.see("#tiers section:first-child", "2 of 3 replicas current")
	b.see("#tiers section:first-child tr:first-child", "cp3", "r2", "behind", "in deployments.apps, daemonsets.apps, statefulsets.apps and 2 more")
	b.want(`[...document.querySelectorAll("#tiers bdi")].map(e => e.innerText)`, "cp3,r0,r1,m0,m1,m2")
	b.want(`document.querySelector("#tiers .scale").innerText`, "11 s\n0")
	b.wantInView("#tiers tbody tr")
	b.look("dozen")
}

func header(b browser) {
	s := openStage(b)
	for _, step := range []struct {
		words  string
		script func(*health.Status)
	}{
		{"degraded", func(status *health.Status) { cutOff(status); status.Healthy = true }},
		{"warning", func(status *health.Status) { status.Warnings = []string{"the endpoint x is not counted"} }},
		{"healthy", func(status *health.Status) { status.Narrowed = []string{cause.NobodyToCompareWith.Error()} }},
		{"unhealthy, NOSPACE", func(status *health.Status) { status.Healthy, status.Tiers[0].Alarms = false, []string{"NOSPACE"} }},
	} {
		s.main.script(step.script)
		s.awaitRefresh()
		b.want("document.title", "default · "+step.words+" · rvobserver")
		b.wantGreen("#health", step.words == "healthy")
		b.want(`document.body.innerText.includes("Warning:")`, strconv.FormatBool(step.words == "warning"))
	}
	b.see("#alarms", "etcd has the alarm NOSPACE", "refuses writes")
	b.wantRunbook("#alarms")
	b.look("alarm")
}

func repairedDivergence(b browser) {
	s := openStage(b)
	s.main.script(busyStatus)
	b.see("#divergences .bad", "diverged")
	b.wantRunbook("#divergences")
	s.main.script(func(status *health.Status) { busyStatus(status); status.Divergences[0].Repaired = time.Now() })
	b.see("#divergences .good", "repaired")
	b.want(`document.querySelectorAll("#divergences .bad, #divergences a").length`, "0")
}

// wantRunbook checks that an element links to a section that the runbook has.
func (b browser) wantRunbook(selector string) {
	b.t.Helper()
	runbook, err := os.ReadFile("../docs/runbook.md")
	sandboxtest.Must(b.t, err)
	link := b.evaluate(fmt.Sprintf(`document.querySelector(%q).href`, selector+" a"))
	if _, section, found := strings.Cut(link, "/docs/runbook.md#"); !found || !strings.Contains(strings.ToLower(string(runbook)), "\n## "+section+"\n") {
		b.t.Errorf("%s links to %s", selector, link)
	}
}

func switchWithServiceDown(b browser) {
	s := openStage(b)
	s.main.script(busyStatus)
	b.see("#scrub", "equal")
	s.fail(down, statusRoute)
	b.see("#trouble", "out of date")
	b.choose("spare")
	s.awaitRefresh()
	b.see("#trouble", "unreachable")
	b.want(`[...document.querySelectorAll("#updated, .live:not(.pair), .events")].map(e => e.textContent).join("")`, "")
	s.fail(nil, statusRoute)
	b.see("#tiers", "s0")
}

func adviceInStatus(b browser) {
	s := openStage(b)
	s.main.script(func(status *health.Status) {
		status.Warnings, status.Narrowed = []string{cause.OnlyWatchPrefix.Error()}, []string{cause.ComparisonDenied(cause.WrongPassword).Error()}
		status.Tiers[0].Members[0].Message = cause.WrongPassword.Error()
		status.Canary = &health.CanaryStatus{IntervalSeconds: 30, Verdict: observer.VerdictInvalid, Message: cause.NoNamespace("probes").Error()}
		status.FailedChecks = []health.FailedCheck{
			failedCheck(time.Now(), "m0: mismatch ("+cause.IsDelete(42).Words(cause.Public)+")"),
			failedCheck(time.Now(), cause.StillQueued.Words(cause.Public)),
		}
	})
	b.see("#failures", "to confirm a delete, use “Expect: delete”)", "raise the “Timeout” field, or")
	b.see("#canary", "give another “canary-namespace” setting")
	b.see("main", "the command's “hash” option", "check the service's “user” setting")
	b.want(`/--|=/.test(document.body.innerText)`, "false")
	b.look("advice")
}

func failingProbes(b browser) {
	s := openStage(b)
	for _, step := range []struct {
		canary, scrub observer.Verdict
		header        string
	}{
		{observer.VerdictTimeout, observer.VerdictEqual, "canary failing"},
		{"", "", "healthy"},
		{observer.VerdictObserved, observer.VerdictDiverged, "scrub found differences"},
		{observer.VerdictObserved, observer.VerdictTimeout, "scrub failing"},
		{observer.VerdictObserved, observer.VerdictEqual, "healthy"},
	} {
		s.main.script(func(status *health.Status) {
			status.Canary = &health.CanaryStatus{Verdict: step.canary, OK: step.canary == observer.VerdictObserved}
			status.Scrub = &health.ScrubStatus{Verdict: step.scrub}
		})
		b.see("#health", step.header)
		b.wantGreen("#health", step.header == "healthy")
	}
}

const firstReplica, secondReplica = "api.example:443@2026-03-01T09:30:12.45Z", "api.example:443@2026-03-01T09:41:57.03Z"

// busyStatus is a script that fills every part of the page.
func busyStatus(status *health.Status) {
	replicas := currentTier(observer.APIServer, firstReplica, secondReplica)
	replicas.Resource = "configmaps"
	for i := range replicas.Members {
		replicas.Members[i].Endpoint = "https://api.example:443"
	}
	now := time.Now()
	status.Tiers = append(status.Tiers, replicas)
	status.Warnings = []string{cause.HasDiverged("m2").Error()}
	status.Canary = &health.CanaryStatus{IntervalSeconds: 30, LastSuccess: now, OK: true, Verdict: observer.VerdictObserved}
	status.Scrub = &health.ScrubStatus{
		IntervalSeconds: 3600, LastSuccess: now, LastRun: now, ElapsedSeconds: 12.5,
		Verdict: observer.VerdictEqual, Message: "etcd: 3 of 3 members agree on 1200 keys", Warnings: []string{cause.OnlyMainEtcd.Error()},
	}
	status.FailedChecks = []health.FailedCheck{failedCheck(now, "m2: unreachable (no answer)")}
	status.Divergences = []health.Divergence{{Time: now, Tier: observer.Etcd, ResourceVersion: 12, Members: []string{"m1"}, Message: "it shows other changes"}}
}

func warningsScrubAndBalancer(b browser) {
	s := openStage(b)
	s.main.script(busyStatus)
	b.see("main", "Warning: m2 is known to have diverged")
	b.see("#scrub", "equal", "took 12.5 s", "1200 keys", "Warning: only the main etcd was asked")
	b.want(`[...document.querySelectorAll("#tiers td:first-child")].slice(2).map(e => e.innerText)`,
		"m2\nhttps://m2.example:2379,"+firstReplica+"\nthrough https://api.example:443,"+secondReplica+"\nthrough https://api.example:443")
	b.see("#tiers", "named by an address and the time at which it started")
	b.look("balancer")
}

func onAPhone(b browser) {
	s := openStage(b)
	b.do(chromedp.EmulateViewport(360, 600))
	b.press("summary")
	b.want(`[...document.querySelectorAll("input, select, button, summary, a")]
		.filter(e => e.checkVisibility() && Math.min(e.offsetWidth, e.offsetHeight) < 44).map(e => e.name || e.id || e.innerText)`, "")

	s.fail(down, statusRoute)
	b.see("#trouble", "out of date")
	b.evaluate("scrollTo(0, document.body.scrollHeight)")
	b.want(`scrollY > 200 && document.elementFromPoint(180, 20).id`, "trouble")
}

func tabTitle(b browser) {
	s := openStage(b)
	b.want("document.title", "default · healthy · rvobserver")
	s.fail(hung, statusRoute)
	b.choose("spare")
	b.want("document.title", "spare · unknown · rvobserver")
}
