package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/port"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
)

// closedPort returns an address that refuses connections until the test ends.
func closedPort(t *testing.T) string {
	t.Helper()
	closed, err := port.Reserve()
	sandboxtest.Must(t, err)
	t.Cleanup(closed.Release)
	return closed.Addr
}

func TestMembersThatAdvertiseAServiceToo(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	service := newLink(t, c.Member(0).Addr)
	for _, m := range c.Members() {
		m.Advertise(service.URL(), m.ClientURL)
		sandboxtest.Must(t, m.Restart(t.Context()))
	}
	g := newGate(t, "--endpoints", service.URL())
	g.want(t, question{version: latest, timeout: "20s"}, observed("3 of 3"))

	// The Service moves on from a member that stops, and the cause is that member's own.
	service.Retarget(c.Member(1).Addr)
	c.Member(0).Stop()
	g.want(t, question{version: latest}, timeout("m0", observer.StateUnreachable, "2 of 3", c.Member(0).Addr))
	sandboxtest.Must(t, c.Member(0).Start(t.Context()))
	g.want(t, question{version: at(sandboxtest.Put(t, c, "/app/flag", "on"))}, observed("3 of 3"))
}

func TestAMemberIsReachedByAnyOfItsURLs(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	stranger := sandboxtest.Start(t, sandbox.Options{Size: 1}).Member(0)
	kine, stop, err := sandbox.StartKine()
	sandboxtest.Must(t, err)
	t.Cleanup(stop)
	m := c.Member(2)
	// etcd sorts the URLs, so the fault goes to whichever link comes first.
	for name, fault := range map[string]func(*link.Link){
		"hangs up":          func(l *link.Link) { l.Retarget(closedPort(t)) },
		"is silent":         (*link.Link).Hold,
		"is another member": func(l *link.Link) { l.Retarget(c.Member(1).Addr) },
		"is of another one": func(l *link.Link) { l.Retarget(stranger.Addr) },
		"is no etcd":        func(l *link.Link) { l.Retarget(strings.TrimPrefix(kine, "http://")) },
	} {
		t.Run("the first "+name, func(t *testing.T) {
			links := []*link.Link{newLink(t, m.Addr), newLink(t, m.Addr)}
			slices.SortFunc(links, func(a, b *link.Link) int { return strings.Compare(a.URL(), b.URL()) })
			fault(links[0])
			m.Advertise(links[0].URL(), links[1].URL())
			sandboxtest.Must(t, m.Restart(t.Context()))
			sandboxtest.Must(t, c.WaitHealthy(t.Context()))
			newGate(t, "--endpoints", c.Member(0).ClientURL).want(t, question{version: latest, timeout: "20s"}, observed("3 of 3"))
		})
	}
}
