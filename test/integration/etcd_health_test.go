package integration

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

// wantStatus waits for status to exit with that code and end in such a line, with and without the service.
func (g gate) wantStatus(t *testing.T, code int, says string) {
	t.Helper()
	for _, flags := range [][]string{g.flags, g.viaService().flags} {
		sandboxtest.Eventually(t, func() error {
			r := harness.Run(t, append([]string{"status"}, flags...)...)
			lines := strings.Split(strings.TrimSpace(r.Stdout), "\n")
			if r.Exit != code || !strings.Contains(lines[len(lines)-1], says) || strings.Contains(r.Stdout, "warning") {
				return fmt.Errorf("want %d, no warning, and %q in the last line: %v", code, says, r)
			}
			return nil
		})
	}
}

func TestAlarms(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Auth: true})
	g := newGate(t, endpoints(c), "--quorum=1", "--watch-prefix", sandbox.LimitedPrefix,
		"--user", c.Limited.Name, "--password", c.Limited.Password)
	wantMetric := func(t *testing.T, alarm string, want float64) {
		g.service.WaitMetric(t, "rvobserver_etcd_alarm", harness.Labels{"alarm": alarm}, func(n float64) bool { return n == want })
	}
	disarm := func(t *testing.T, alarm string) {
		sandboxtest.Must(t, c.DisarmAlarms(t.Context()))
		g.wantStatus(t, 0, "healthy")
		wantMetric(t, alarm, 0)
	}
	g.wantStatus(t, 0, "healthy")

	t.Run("NOSPACE is unhealthy, and leaves the data sound", func(t *testing.T) {
		sandboxtest.Must(t, c.RaiseAlarm(t.Context(), c.Member(0), sandbox.NoSpace))
		defer disarm(t, "NOSPACE")
		g.wantStatus(t, 1, "the alarm NOSPACE is raised")
		wantMetric(t, "NOSPACE", 1)
		g.want(t, question{version: latest}, observed())
	})
	t.Run("CORRUPT fails latest too", func(t *testing.T) {
		sandboxtest.Must(t, c.RaiseAlarm(t.Context(), c.Member(0), sandbox.Corrupt))
		g.wantStatus(t, 1, "the alarm CORRUPT is raised")
		wantMetric(t, "CORRUPT", 1)
		g.want(t, question{version: latest}, unavailable("CORRUPT"))
		disarm(t, "CORRUPT")
	})
}

func TestAMemberThatWasNotAwaitedIsNotBlamed(t *testing.T) {
	c, g := startEtcd(t, sandbox.Options{})
	g.wantServed(t, question{version: latest}, observed()) // Its first comparison would wait for a member that fails during it.
	frozen := sandboxtest.Follower(t, c)
	frozen.Freeze()
	write := at(sandboxtest.Put(t, c, "/app/flag", "on"))
	for _, version := range []string{latest, write} {
		g.want(t, question{version: version}, behind(frozen.Name))
		early := answer{verdict: observer.VerdictObserved, members: states{frozen.Name: observer.StatePending}}
		g.want(t, question{version: version, quorum: "majority"}, early)
	}
}

func TestAnEndpointThatIsNoMember(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Size: 1})
	t.Run("one that does not answer is named in the verdict", func(t *testing.T) {
		silent, err := link.New(c.Member(0).Addr)
		sandboxtest.Must(t, err)
		t.Cleanup(func() { silent.Close() })
		silent.Hold()
		g := newGate(t, endpoints(c)+","+silent.Addr())
		for way, r := range g.want(t, question{version: latest}, observed(silent.Addr()+" is not counted")) {
			if len(r.Warnings) > 0 {
				t.Errorf("%s warns: %q", way, r.Warnings)
			}
		}
		g.wantStatus(t, 0, silent.Addr()+" is not counted")
	})
	t.Run("one that serves reads is a no", func(t *testing.T) {
		proxy, err := c.GRPCProxy(c.Member(0))
		sandboxtest.Must(t, err)
		g := newGate(t, endpoints(c)+","+proxy)
		g.wantStatus(t, 1, "grpc-proxy")
		g.wantServed(t, question{version: latest}, unavailable("grpc-proxy"))
	})
}

func TestAFindingLastsUntilItsMemberIsRepaired(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	leader := sandboxtest.Leader(t, c)
	path := filepath.Join(t.TempDir(), "config.yaml")
	configure := func(endpoints string) {
		sandboxtest.Must(t, os.WriteFile(path+".new", []byte("endpoints: "+endpoints+"\n"), 0o600))
		sandboxtest.Must(t, os.Rename(path+".new", path))
	}
	configure(leader.Addr)

	// The revision has too many keys for the service to read them again, so only a comparison can show the repair.
	var puts []clientv3.Op
	for i := range 40 {
		puts = append(puts, clientv3.OpPut(fmt.Sprint("/app/", i), "on"))
	}
	written, err := leader.Client().Txn(t.Context()).Then(puts...).Commit()
	sandboxtest.Must(t, err)
	altered := alterValue(t, c, "/app/7", "no")
	sandboxtest.Put(t, c, "/app/later", "x")

	// The member gets two addresses, either of which can be taken away.
	routes := map[string]*link.Link{}
	var urls []string
	for range 2 {
		route, err := link.New(altered.Addr)
		sandboxtest.Must(t, err)
		t.Cleanup(func() { route.Close() })
		routes[route.URL()], urls = route, append(urls, route.URL())
	}
	altered.Advertise(urls...)
	sandboxtest.Must(t, altered.Restart(t.Context()))

	g := newGate(t, "--config", path)
	g.wantStatus(t, 1, altered.Name+" has diverged")
	g.wantServed(t, question{version: at(written.Header.Revision), key: "/app/7"}, diverged(altered.Name))
	// awaitEndpoint returns where the service reaches the member, once that is not at old.
	awaitEndpoint := func(old string) (endpoint string) {
		sandboxtest.Eventually(t, func() error {
			members := g.service.Status(t).Tiers[0].Members
			i := slices.IndexFunc(members, func(m health.MemberStatus) bool { return m.Name == altered.Name && m.Up })
			if i < 0 || members[i].Endpoint == old {
				return fmt.Errorf("the service knows %+v", members)
			}
			endpoint = members[i].Endpoint
			return nil
		})
		return endpoint
	}
	stands := func(t *testing.T) {
		g.wantServed(t, question{version: latest}, diverged(altered.Name, "as found earlier"))
	}
	t.Run("over a restart", func(t *testing.T) {
		sandboxtest.Must(t, altered.Restart(t.Context()))
		stands(t)
	})
	t.Run("at its second URL", func(t *testing.T) {
		first := awaitEndpoint("")
		routes[first].Close()
		awaitEndpoint(first)
		stands(t)
	})
	t.Run("over a reload", func(t *testing.T) {
		before := awaitEndpoint("")
		configure(leader.Addr + "," + altered.Addr)
		awaitEndpoint(before)
		stands(t)
	})

	sandboxtest.Damage(t, altered, func() error { return altered.AlterValue("/app/7", "on") })
	sandboxtest.Eventually(t, func() error { return g.service.Observe(t, url.Values{"resourceVersion": {latest}}).Err() })
}
