package integration

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/port"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
)

func newLink(t *testing.T, target string) *link.Link {
	t.Helper()
	l, err := link.New(target)
	sandboxtest.Must(t, err)
	t.Cleanup(l.Close)
	return l
}

func TestEndpointIsNoMember(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	// It is also the version that the fake kine shows.
	version := at(sandboxtest.Put(t, c, sandbox.KineKey, "x"))

	proxy, err := c.GRPCProxy()
	sandboxtest.Must(t, err)
	proxyOfOne, err := c.GRPCProxy(c.Member(0))
	sandboxtest.Must(t, err)
	kine, stop, err := sandbox.StartKine()
	sandboxtest.Must(t, err)
	t.Cleanup(stop)
	web := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(web.Close)

	for name, test := range map[string]struct{ endpoint, cause string }{
		"grpc-proxy":               {proxy, "grpc-proxy"},
		"grpc-proxy of one member": {proxyOfOne, "grpc-proxy"},
		"kine":                     {kine, "kine"},
		"a web server":             {web.URL, "not as etcd"},
		"TLS to a plain port":      {"https://" + c.Member(0).Addr, "does not speak TLS"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, discover := range []string{"--discover=true", "--discover=false"} {
				g := newGate(t, "--endpoints", test.endpoint, discover)
				g.want(t, question{version: version, key: sandbox.KineKey, quorum: "1"}, unavailable(test.cause))
				g.want(t, question{version: latest}, unavailable(test.cause))
			}
		})
	}
}

func TestNobodyAnswers(t *testing.T) {
	tools.Long(t)
	t.Parallel()
	closed, err := port.Reserve()
	sandboxtest.Must(t, err)
	t.Cleanup(closed.Release)
	newGate(t, "--endpoints", closed.Addr).want(t, question{version: "2"}, silent(closed.Addr, "refused"))

	web := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(web.Close)
	mute := newLink(t, web.Listener.Addr().String())
	mute.Hold()
	newGate(t, "--endpoints", mute.Addr()).want(t, question{version: latest}, silent(mute.Addr()))
}

func TestEndpointsAreNotVotes(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	version, first := at(sandboxtest.Put(t, c, "/app/flag", "on")), c.Member(0)

	t.Run("two addresses of one member", func(t *testing.T) {
		both := "--endpoints=" + first.ClientURL + "," + newLink(t, first.Addr).URL()
		newGate(t, both, "--discover=false").want(t, question{version: version}, unavailable("1 of 2", "duplicate"))
		newGate(t, both).want(t, question{version: version}, observed("3 of 3"))
	})
	t.Run("a member of another cluster with the same write", func(t *testing.T) {
		other := sandboxtest.Start(t, sandbox.Options{Names: []string{"stranger"}})
		sandboxtest.Put(t, other, "/app/flag", "on")
		g := newGate(t, endpoints(c)+","+other.Member(0).ClientURL)
		g.want(t, question{version: version, waitAll: true}, answer{verdict: observer.VerdictDiverged, says: []string{"cluster"}})
	})
	t.Run("fewer members than expected", func(t *testing.T) {
		g := newGate(t, endpoints(c), "--min-members", "etcd=4")
		g.want(t, question{version: version}, timeout("(missing)", observer.StateUnreachable, "3 of 4"))
	})
}
