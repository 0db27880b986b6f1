package integration

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

// startSplit starts three members, and restarts one as a cluster of its own with the same ids and revision.
func startSplit(t *testing.T, options sandbox.Options) (c *sandbox.Cluster, alone, leader *sandbox.Member) {
	t.Helper()
	program := tools.Need(t, "etcd")
	t.Parallel()
	forced := filepath.Join(t.TempDir(), "etcd")
	sandboxtest.Must(t, os.WriteFile(forced, fmt.Appendf(nil, "#!/bin/sh\nexec %q \"$@\" --force-new-cluster\n", program), 0o700))
	options.Binaries = []string{program}
	c = sandboxtest.Start(t, options)
	sandboxtest.Put(t, c, "/app/flag", "on")
	alone, leader = sandboxtest.Follower(t, c), sandboxtest.Leader(t, c)
	alone.Stop()
	alone.Hold() // it would tell the others that they were removed, and they would exit
	alone.SetBinary(forced)
	sandboxtest.Must(t, alone.Start(t.Context()))
	return c, alone, leader
}

// wantOnlyDiverged waits until the answers blame that member and no other.
func wantOnlyDiverged(t *testing.T, name string, args ...string) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		r := wantCheck(t, answer{verdict: observer.VerdictDiverged}, args...)
		for _, m := range members(r) {
			if (m.State == observer.StateDiverged) != (m.Name == name) {
				return fmt.Errorf("want only %s blamed: %s", name, r.Message)
			}
		}
		return nil
	})
}

func TestASplitClusterThatNobodyWritesTo(t *testing.T) {
	c, alone, leader := startSplit(t, sandbox.Options{})
	want := diverged(alone.Name, "lists other members")
	for name, flags := range map[string][]string{
		"every endpoint":    {endpoints(c)},
		"one endpoint":      {"--endpoints", leader.ClientURL},
		"without discovery": {endpoints(c), "--discover=false"},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGate(t, flags...)
			g.want(t, question{version: latest, stopping: leader.Name}, want)
			g.want(t, question{version: latest}, diverged(alone.Name))
			g.want(t, question{version: latest, stopping: alone.Name}, observed("safe to stop"))
		})
	}
}

func TestASplitClusterAndAUserWhoMayReadOneKey(t *testing.T) {
	c, alone, _ := startSplit(t, sandbox.Options{Auth: true})
	wantOnlyDiverged(t, alone.Name, latest, "--etcd-key=/app/flag", endpoints(c), "--user", c.Limited.Name, "--password", c.Limited.Password)
}

func TestTheSplitOffMemberIsBlamedThoughItIsAhead(t *testing.T) {
	c, alone, _ := startSplit(t, sandbox.Options{})
	_, err := alone.Client().Put(t.Context(), "/app/flag", "off")
	sandboxtest.Must(t, err)
	wantOnlyDiverged(t, alone.Name, latest, endpoints(c))
	wantCheck(t, observed("safe to stop"), latest, "--stopping="+alone.Name, endpoints(c))
}

func TestEndpointsOfTwoClusters(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	stranger := sandboxtest.Start(t, sandbox.Options{Names: []string{"stranger"}}).Member(0)
	// through returns the flag for the stranger's endpoint, and then the cluster's with a fault.
	through := func(t *testing.T, fault func(*link.Link)) (flag string, links []*link.Link) {
		flag = "--endpoints=" + stranger.ClientURL
		for _, m := range c.Members() {
			l := newLink(t, m.Addr)
			fault(l)
			flag, links = flag+","+l.URL(), append(links, l)
		}
		return flag, links
	}
	blamesTheStranger := func(s health.Status) error {
		blamed := slices.DeleteFunc(slices.Clone(s.Tiers[0].Members), func(m health.MemberStatus) bool { return m.State != observer.StateDiverged })
		if len(blamed) != 1 || blamed[0].Endpoint != stranger.ClientURL {
			return fmt.Errorf("want only the stranger blamed: %+v", s.Tiers[0].Members)
		}
		return nil
	}

	for _, delay := range []time.Duration{10 * time.Millisecond, 150 * time.Millisecond} {
		t.Run(fmt.Sprint("status, with the larger cluster away by ", delay), func(t *testing.T) {
			flag, _ := through(t, func(l *link.Link) { l.Delay(delay) })
			var status health.Status
			result := harness.Run(t, "status", "-o", "json", "--timeout", longTimeout.String(), flag)
			sandboxtest.Must(t, json.Unmarshal([]byte(result.Stdout), &status))
			sandboxtest.Must(t, blamesTheStranger(status))
		})
	}
	t.Run("a service that started while the larger cluster was away", func(t *testing.T) {
		flag, links := through(t, func(l *link.Link) { l.Retarget(closedPort(t)) })
		service := harness.Serve(t, flag)
		sandboxtest.Eventually(t, func() error { return service.Observe(t, url.Values{"resourceVersion": {latest}}).Err() })
		for i, l := range links {
			l.Retarget(c.Member(i).Addr)
		}
		sandboxtest.Eventually(t, func() error { return blamesTheStranger(service.Status(t)) })
	})
}
