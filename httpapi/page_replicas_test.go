package httpapi_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rvobserver/rvobserver/httpapi"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer/apiserver"
)

// The scenes of TestPageInABrowser that have real replicas.

var dozen = strings.Fields(`configmaps secrets services serviceaccounts namespaces pods nodes
	deployments.apps daemonsets.apps statefulsets.apps jobs.batch ingresses.networking.k8s.io`)

// plane is two replicas, which are watched for a dozen resources.
type plane struct {
	*kube.Cluster
	watched httpapi.Cluster
}

func startPlane(t *testing.T) *plane {
	tools.Need(t, "kube-apiserver")
	etcd := sandboxtest.Start(t, sandbox.Options{Size: 1})
	p := &plane{Cluster: kubetest.Start(t, kube.Options{Etcd: etcd.Endpoints(), Replicas: 2})}
	replicas, err := apiserver.New(apiserver.Config{
		REST: p.Replicas[0].Config(kube.Admin), Replicas: []string{p.Replicas[0].URL, p.Replicas[1].URL}, Resources: dozen,
		Listener: func(e tier.FeedEvent) { p.watched.Monitor.(*health.Monitor).Listen(e) },
	})
	sandboxtest.Must(t, err)
	run(t, &p.watched, replicas, dozen...)
	return p
}

func (p *plane) serve(t *testing.T, auth httpapi.Auth) *service {
	s := start(t, httpapi.Config{Auth: auth})
	s.state.Store(&httpapi.State{Clusters: map[string]httpapi.Cluster{"default": p.watched}, Timeout: sandboxtest.Patience})
	return s
}

func absentObject(b browser, p *plane) {
	b.open(p.serve(b.t, httpapi.Auth{}).url)
	b.press("summary")

	b.ask(map[string]string{"resource": "namespaces", "name": "kube-system"})
	b.see("#answer .badge.good:first-child", "observed")
	b.ask(map[string]string{"name": "gone"})
	b.see("#answer .badge.bad:first-child", "mismatch")
	b.ask(map[string]string{"expect": "any"})
	b.see("#answer .badge:first-child", "absent")
	b.wantGreen("#answer", false)
}

func staleReplica(b browser, p *plane) {
	b.open(p.serve(b.t, httpapi.Auth{}).url)
	b.do(chromedp.EmulateViewport(360, 600))
	b.see("#tiers", "2 of 2 replicas current", "statefulsets.apps")

	stale := p.Replicas[1]
	stale.HoldWatches()
	defer stale.ReleaseWatches()
	kubetest.Kubectl(b.t, p.Replicas[0], "", "create", "secret", "generic", "late")
	b.see("#tiers tbody tr:first-child", stale.Addr, "behind")
	b.see("#health", "unhealthy")
	b.want(`document.querySelectorAll("#tiers tbody tr").length`, "2")
	b.wantInView("#tiers .badge.warn")
	b.look("stale")
}

// signingIn kills a replica. A password in the address stands in for the browser's prompt: either is used only after a 401.
func signingIn(b browser, p *plane) {
	own := p.Replicas[0]
	get := func(urls ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{NonResourceURLs: urls, Verbs: []string{"get"}}
	}
	kubetest.Grant(b.t, p.Cluster, kube.Bob, "", get("/"))
	for _, user := range []kube.User{kube.Alice, kube.Carol} {
		kubetest.Grant(b.t, p.Cluster, user, "", get("/", "/v1/status", "/v1/observe"))
	}
	s := p.serve(b.t, httpapi.Auth{Delegate: own.Config(kube.Admin)})
	as := func(user kube.User) string { return strings.Replace(s.url, "//", "//anybody:"+p.Token(user)+"@", 1) }

	b.open(as(kube.Bob))
	b.see("main", `"bob" needs`, "/, /v1/status and /v1/observe", "Sign in with another token")
	b.look("refusal")
	b.open(as(kube.Alice) + "/" + b.evaluate(`document.querySelector("#again a").search`))
	b.see("#tiers", "2 of 2 replicas current")

	own.Kill()
	b.see("#tiers tbody tr:first-child", own.Addr, "unreachable")
	// Nothing is cached about these two.
	sandboxtest.Eventually(b.t, func() error {
		if got := s.get("/v1/status", bearer(p.Token(kube.Carol))); got.status != http.StatusOK {
			return fmt.Errorf("%d: %s", got.status, got.body)
		}
		return nil
	})
	s.get("/v1/status", bearer(p.Token(kube.Dave))).want(403)

	// One that is stale might still grant a right that has been revoked, so it is not asked.
	stale := p.Replicas[1]
	stale.HoldWatches()
	defer stale.ReleaseWatches()
	kubetest.Kubectl(b.t, stale, "", "create", "secret", "generic", "later")
	sandboxtest.Eventually(b.t, func() error {
		if got := s.get("/v1/status", bearer(rand.Text())); got.status != http.StatusServiceUnavailable {
			return fmt.Errorf("a new token got %d: %s", got.status, got.body)
		}
		return nil
	})
}
