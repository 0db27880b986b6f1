package integration

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/port"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/test/harness"
)

const isACopy = "without --initial-cluster"

// wantTotal waits until check, serve, both kinds of status and diff count that many etcd members.
func (g gate) wantTotal(t *testing.T, want int) {
	t.Helper()
	var timeout time.Duration
	sandboxtest.Eventually(t, func() error {
		// A question may take all of its timeout, and on a busy machine a short one ends before the members are known.
		timeout += 500 * time.Millisecond
		totals := map[string]int{"serve's status": g.service.Status(t).Tiers[0].Total}
		q := question{version: "1", expect: "reached", waitAll: true, timeout: timeout.String()}
		for way, r := range g.begin(t, q).reports(t) {
			totals[way] = r.Tiers[0].Total
		}
		var status health.Status
		printed := harness.Run(t, append([]string{"status", "-o", "json", "--timeout", timeout.String()}, g.flags...)...).Stdout
		sandboxtest.Must(t, json.Unmarshal([]byte(printed), &status))
		totals["status"] = status.Tiers[0].Total
		diff := harness.Diff(t, append([]string{"--timeout", (4 * timeout).String()}, g.flags...)...)
		for way, total := range totals {
			if total != want || !strings.Contains(diff.Message, fmt.Sprintf(" of %d members", want)) {
				return fmt.Errorf("want %d from %s: %v, and diff says %q", want, way, totals, diff.Message)
			}
		}
		return nil
	})
}

func TestCopiesOfOneSnapshot(t *testing.T) {
	program := tools.Need(t, "etcd")
	t.Parallel()
	const oneURL = "http://127.0.0.1:1"
	ownURL := func(*sandbox.Member) {}
	// In each case, one thing alone tells them apart. Embedded members are all of one process.
	for name, test := range map[string]struct {
		binary  string
		prepare func(*sandbox.Member)
		write   bool
	}{
		"by their member lists": {"", ownURL, false},
		"by their revisions":    {"", func(m *sandbox.Member) { m.Advertise(oneURL) }, true},
		"by their processes":    {program, func(m *sandbox.Member) { m.Advertise(oneURL) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			c := sandboxtest.Start(t, sandbox.Options{Size: 1, Binaries: []string{test.binary}})
			m := c.Member(0)
			sandboxtest.Put(t, c, "/app/flag", "on")
			test.prepare(m)
			copies, err := m.Copies(t.Context(), 2)
			sandboxtest.Must(t, err)
			written := question{version: "2"}
			if test.write {
				written.version = at(sandboxtest.Put(t, c, "/app/flag", "off"))
			}
			all := "--endpoints=" + m.ClientURL + "," + copies[0].ClientURL + "," + copies[1].ClientURL
			g := wantEverywhere(t, written, split(isACopy), all)
			g.want(t, question{version: latest, stopping: m.Name}, split(isACopy))
			wantCheck(t, split(isACopy), written.version, all, "--discover=false")

			twoNames := "--endpoints=" + m.ClientURL + "," + newLink(t, m.Addr).URL()
			wantEverywhere(t, written, observed("1 of 1"), twoNames)
		})
	}
}

func TestTwoNamesOfABusyMember(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Size: 1})
	far := newLink(t, c.Member(0).Addr)
	far.Delay(5 * time.Millisecond)
	var writing sync.WaitGroup
	t.Cleanup(writing.Wait)
	writing.Go(func() {
		for async.Pause(t.Context(), time.Millisecond) {
			_, _ = c.Put(t.Context(), "/app/flag", "on") // Only the test's end fails it.
		}
	})
	for range 5 {
		wantCheck(t, observed("1 of 1"), "1", "--expect=reached", endpoints(c)+","+far.URL())
	}
}

func TestALearnerThatIsListedAsAVoter(t *testing.T) {
	program := tools.Need(t, "etcd")
	if releaseOf(t, program).Minor() != 4 {
		t.Skip("later releases may keep a learner over an update")
	}
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Size: 2, Binaries: []string{program}, TLS: true})
	add := func() *sandbox.Member {
		m, err := c.AddLearner(t.Context())
		sandboxtest.Must(t, err)
		sandboxtest.Must(t, m.Start(t.Context()))
		return m
	}
	g := newGate(t, endpoints(c), "--cacert", c.CA.File, "--cert", c.Root.Cert.CertFile, "--key", c.Root.Cert.KeyFile)
	learner := add()
	g.waitForMembers(t, 2, 1)
	sandboxtest.Must(t, c.Update(t.Context(), learner))
	stop := question{version: latest, stopping: "m0"}
	g.want(t, stop, unavailable("do not stop"))
	g.wantTotal(t, 2)

	// A learner that was promoted is a voter, also once it has replayed its log.
	voter := add()
	sandboxtest.Must(t, c.Promote(t.Context(), voter))
	sandboxtest.Must(t, voter.Restart(t.Context()))
	g.wantTotal(t, 3)
	g.want(t, stop, observed("safe to stop"))
}

func TestOneTotalEverywhere(t *testing.T) {
	tools.Long(t)
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	g := newGate(t, "--endpoints="+c.Member(0).ClientURL+","+newLink(t, c.Member(0).Addr).URL())
	t.Run("with a learner", func(t *testing.T) {
		learner, err := c.AddLearner(t.Context())
		sandboxtest.Must(t, err)
		sandboxtest.Must(t, learner.Start(t.Context()))
		g.wantTotal(t, 3)
	})
	t.Run("with two members that advertise one URL", func(t *testing.T) {
		c.Member(2).Advertise(c.Member(1).ClientURL)
		sandboxtest.Must(t, c.Member(2).Restart(t.Context()))
		g.wantTotal(t, 3)
		sandboxtest.Eventually(t, func() error {
			if tier := g.service.Status(t).Tiers[0]; tier.Current != 2 {
				return fmt.Errorf("want the URL's owner current, and the other not: %+v", tier)
			}
			return nil
		})
	})
	t.Run("with an endpoint that is not counted", func(t *testing.T) {
		other := sandboxtest.Start(t, sandbox.Options{Size: 1})
		wantParts(t, harness.Diff(t, endpoints(other)+","+closedPort(t)).Message, "1 of 1", "is not counted")
	})
}

// hostname is etcd.test, with an address for each target. Only the commands that it runs know it.
type hostname struct {
	flag, hosts string
	under       []string
}

func newName(t *testing.T, targets ...string) *hostname {
	t.Helper()
	reserved, err := port.Reserve()
	sandboxtest.Must(t, err)
	t.Cleanup(reserved.Release)
	_, number, _ := net.SplitHostPort(reserved.Addr)
	n := &hostname{flag: "--endpoints=etcd.test:" + number, hosts: filepath.Join(t.TempDir(), "hosts")}
	for i, target := range targets {
		l, err := link.Listen(fmt.Sprintf("127.0.0.%d:%s", i+2, number), target)
		sandboxtest.Must(t, err)
		t.Cleanup(l.Close)
	}
	n.resolveTo(t, len(targets))
	mount := tools.Need(t, "mount") + ` --bind "$0" /etc/hosts && exec "$@"`
	n.under = []string{tools.Need(t, "unshare"), "--map-root-user", "--mount", "/bin/sh", "-c", mount, n.hosts}
	return n
}

// resolveTo gives the name the addresses of the first so many targets.
func (n *hostname) resolveTo(t *testing.T, targets int) {
	var lines []byte
	for i := range targets {
		lines = fmt.Appendf(lines, "127.0.0.%d etcd.test\n", i+2)
	}
	sandboxtest.Must(t, os.WriteFile(n.hosts, lines, 0o600))
}

func (n *hostname) command(args ...string) harness.Command {
	return harness.Command{Args: append(args, n.flag), Under: n.under}
}

func TestANameStandsForAllItsAddresses(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	addresses := []string{c.Member(0).Addr, c.Member(1).Addr, c.Member(2).Addr}
	stranger := sandboxtest.Start(t, sandbox.Options{Names: []string{"stranger"}}).Member(0)

	t.Run("without discovery", func(t *testing.T) {
		n := newName(t, append(addresses, addresses[0])...)
		wantExit(t, n.command("check", latest, "--discover=false").Run(t), 0, "3 of 3")
		wantExit(t, n.command("status", "--discover=false").Run(t), 0, "3 of 3")
		wantExit(t, n.command("diff", "--discover=false").Run(t), 0, "3 of 3")
	})
	t.Run("one leads to another cluster", func(t *testing.T) {
		n := newName(t, append(addresses, stranger.Addr)...)
		wantExit(t, n.command("check", latest).Run(t), 5, "it is of cluster")
		wantExit(t, n.command("diff").Run(t), 5, "it is of cluster")

		n.resolveTo(t, 3)
		wantExit(t, n.command("check", latest).Run(t), 0, "3 of 3")
		listen := closedPort(t)
		service := gate{service: n.command("serve", "--listen", listen).Start(t).Service(t, listen, "", nil)}.viaService()
		service.want(t, question{version: latest}, observed("3 of 3"))
		n.resolveTo(t, 4)
		sandboxtest.Eventually(t, func() error {
			return service.begin(t, question{version: latest, waitAll: true}).reports(t).judge(split("it is of cluster"))
		})
	})
}
