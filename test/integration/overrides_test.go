package integration

import (
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

func TestAnObjectIsLookedForWhereKubeAPIServerStoresIt(t *testing.T) {
	t.Parallel()
	c, other := sandboxtest.Start(t, sandbox.Options{Size: 1}), sandboxtest.Start(t, sandbox.Options{Size: 1})
	g := newGate(t, endpoints(c), "--etcd-servers-overrides", "example.com/widgets#"+other.Member(0).ClientURL)
	for resource, key := range map[string]string{
		"widgets.example.com":               "/registry/example.com/widgets/default/a",
		"evictionrequests.lifecycle.k8s.io": "/registry/evictionrequests/default/a",
	} {
		t.Run(resource, func(t *testing.T) {
			q := question{version: at(sandboxtest.Put(t, c, key, "x")), resource: resource, namespace: "default", name: "a", tier: "etcd", timeout: "20s"}
			gone := q
			gone.version, gone.expect = latest, "delete"
			g.want(t, gone, mismatch())
			g.want(t, q, observed())
		})
	}
}
