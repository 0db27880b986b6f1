package httpapi_test

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rvobserver/rvobserver/httpapi"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/certs"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

type countingTransport struct {
	http.RoundTripper
	requests *atomic.Int64
}

func (c countingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	c.requests.Add(1)
	return c.RoundTripper.RoundTrip(r)
}

func (c countingTransport) WrappedRoundTripper() http.RoundTripper { return c.RoundTripper }

func TestDelegatedAuth(t *testing.T) {
	tools.Need(t, "kube-apiserver")
	etcd := sandboxtest.Start(t, sandbox.Options{Size: 1})
	cluster := kubetest.Start(t, kube.Options{Etcd: etcd.Endpoints()})
	replica := cluster.Replicas[0]
	const account, allowed, refused = kube.Dave, kube.Alice, kube.Bob
	kubetest.Grant(t, cluster, account, "",
		kubetest.Rule("tokenreviews.authentication.k8s.io", "create"), kubetest.Rule("subjectaccessreviews.authorization.k8s.io", "create"))
	kubetest.Grant(t, cluster, allowed, "", rbacv1.PolicyRule{NonResourceURLs: []string{"/v1/observe"}, Verbs: []string{"get"}})
	as := func(user kube.User) string { return bearer(cluster.Token(user)) }

	var reviews atomic.Int64
	delegate := replica.Config(account)
	delegate.Wrap(func(next http.RoundTripper) http.RoundTripper { return countingTransport{next, &reviews} })
	serving := sandboxtest.Issue(t, cluster.CA, certs.Request{Name: "service"})
	s := start(t, httpapi.Config{Auth: httpapi.Auth{
		Delegate: delegate, TLSCertFile: serving.CertFile, TLSKeyFile: serving.KeyFile, ClientCAFile: cluster.CA.File,
		TokenFile: newFile(t, "spare,operator,1,system:masters\nlisted,nobody,2\n"),
	}}).trust(cluster.CA)

	var callers sync.WaitGroup
	for range 30 {
		callers.Go(func() { s.get(gate+"42", as(allowed)).want(200) })
	}
	callers.Wait()
	s.post("/v1/observe", "42", as(allowed)).want(200)
	if n := reviews.Load(); n != 2 {
		t.Errorf("%d reviews for one caller and route, want one of the token and one of access", n)
	}

	s.get("/metrics", as(allowed)).want(403, "nonResourceURL /metrics")
	s.get(gate+"42", as(refused)).want(403, `"bob" needs a ClusterRole`)
	s.get(gate+"42", bearer("listed")).want(403, "nobody")
	s.get(gate+"42", bearer("MARKED")).want(401)
	s.get(gate + "42").want(401)
	s.trust(cluster.CA, sandboxtest.Issue(t, cluster.CA, certs.Request{Name: string(allowed)})).get(gate + "42").want(200)
	s.trust(cluster.CA, sandboxtest.Issue(t, cluster.CA, certs.Request{Name: string(refused)})).get(gate + "42").want(403)
	s.trust(cluster.CA)

	t.Run("objects", func(t *testing.T) { testRightsToObjects(t, cluster, etcd, delegate, &reviews) })

	powerless := start(t, httpapi.Config{Auth: httpapi.Auth{Delegate: replica.Config(kube.Carol)}})
	powerless.get(gate+"42", as(allowed)).want(503, "create on tokenreviews")

	replica.Kill()
	s.get(gate+"42", as(kube.Carol)).want(503, "did not answer")
	s.get("/v1/status", bearer("listed")).want(503, "did not answer")
	s.get(gate+"42", bearer("spare")).want(200)
	s.get("/readyz").want(200)
	for _, token := range []string{"MARKED", cluster.Token(allowed), cluster.Token(refused), cluster.Token(kube.Carol), cluster.Token(account)} {
		if strings.Contains(s.logged()+powerless.logged(), token) {
			t.Errorf("a token is in the log: %s", s.logged())
		}
	}
}
